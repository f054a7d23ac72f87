import { secretBytes } from "../../api/core.ts";
import { DELIVERY_DEFAULTS, type DeliverySpec } from "../../api/delivery-spec.ts";
import { decodeText, EncodingError } from "../../runtime/text.ts";
import { isGzipped, isTar } from "../chart/archive.ts";
import { type ChartDelivery, packedChartRevision, refuseHelmFields } from "../chart/compose.ts";
import { InvalidSource } from "./errors.ts";
import { readOutlines } from "./identity.ts";
import { checkObjects, objectsInFiles, objectsInSpec, type Placed } from "./objects.ts";
import { gunzipped, objectsInPack, readPack } from "./pack.ts";
import { REVISION_FORMAT, type Revision } from "./revision.ts";
import { readSecret, type SourceSecrets } from "./source-secrets.ts";
import { variantsProblem } from "./variants.ts";

export { InvalidSource };

export interface Resolved {
  revision: Revision;
  /** Where it came from, for the history. */
  source: string;
  /** The resourceVersion of the Secret that `secretRef` names. */
  observedSource?: string | undefined;
}

export type SourceDelivery = ChartDelivery & { spec: Pick<DeliverySpec, "source"> };

/** All of a spec that goes into a revision. */
export function sourceInputsOf({ source, namespace, variants, helm }: SourceDelivery["spec"]): unknown[] {
  return [source, namespace, variants, helm];
}

type Found = Omit<Resolved, "revision"> & ({ objects: Iterable<Placed> } | { tar: Buffer });

/** What a source that is not remote is now. Any error but an InvalidSource is worth another try. */
export async function resolveSource(
  delivery: SourceDelivery,
  secrets: SourceSecrets,
  signal?: AbortSignal,
): Promise<Resolved> {
  const { spec } = delivery;
  const { secretRef, manifests = [] } = spec.source;
  const found: Found = secretRef
    ? await inSecret(secretRef, secrets)
    : { objects: objectsInSpec(manifests), source: "spec.source.manifests" };
  if ("tar" in found) {
    return { ...(await packedChartRevision(delivery, found, secrets)), observedSource: found.observedSource };
  }
  refuseHelmFields(spec);
  const { objects, ...origin } = found;
  const namespace = spec.namespace ?? DELIVERY_DEFAULTS.namespace;
  const checked = await checkObjects(objects, { namespace, source: origin.source, signal });
  return { revision: await manifestRevision(spec, { manifests: checked.map(({ json }) => json) }), ...origin };
}

/** Of objects that have been checked. */
export async function manifestRevision(
  { namespace = DELIVERY_DEFAULTS.namespace, variants = [] }: SourceDelivery["spec"],
  content: Pick<Revision, "manifests" | "layouts">,
): Promise<Revision> {
  const revision: Revision = { version: REVISION_FORMAT, namespace, variants, ...content };
  await readOutlines(revision);
  const problem = variantsProblem(revision);
  if (problem) throw new InvalidSource(problem, "BadVariant");
  return revision;
}

async function inSecret({ name, key }: { name: string; key: string }, secrets: SourceSecrets): Promise<Found> {
  const secret = await readSecret(secrets, name);
  const observedSource = secret.metadata.resourceVersion;
  const bytes = secretBytes(secret, key);
  if (!bytes) throw new InvalidSource(`the Secret ${name} has no key ${key}`, "MissingSecret");
  const pack = await readPack(secret, bytes, secrets);
  const source = pack?.source ?? `${key} in the Secret ${name}`;
  const plain = pack?.plain ?? (isGzipped(bytes) ? await gunzipped(bytes, source) : bytes);
  if (isTar(plain)) return { tar: plain, source, observedSource };
  if (pack) return { objects: objectsInPack(plain), source, observedSource };
  try {
    const text = decodeText(plain);
    return { objects: objectsInFiles([{ path: source, text }]), source, observedSource };
  } catch (error) {
    throw error instanceof EncodingError ? new InvalidSource(`${source}, ${error.message}`) : error;
  }
}
