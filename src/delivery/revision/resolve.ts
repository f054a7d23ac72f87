import { secretBytes } from "../../api/core.ts";
import { DELIVERY_DEFAULTS, type DeliverySpec } from "../../api/delivery-spec.ts";
import { decodeText, EncodingError } from "../../runtime/text.ts";
import { InvalidSource } from "./errors.ts";
import { readOutlines } from "./identity.ts";
import { checkObjects, objectsInFiles, objectsInSpec, type Placed } from "./objects.ts";
import { gunzipped, readPack } from "./pack.ts";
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

type Found = Omit<Resolved, "revision"> & { objects: Iterable<Placed> };

/** What a Delivery's source is now. Any error but an InvalidSource is worth another try. */
export async function resolveSource(
  { spec }: { spec: Pick<DeliverySpec, "source" | "namespace" | "variants"> },
  secrets: SourceSecrets,
  signal?: AbortSignal,
): Promise<Resolved> {
  const { secretRef, manifests = [] } = spec.source;
  const { objects, ...origin }: Found = secretRef
    ? await inSecret(secretRef, secrets)
    : { objects: objectsInSpec(manifests), source: "spec.source.manifests" };
  const namespace = spec.namespace ?? DELIVERY_DEFAULTS.namespace;
  const checked = await checkObjects(objects, { namespace, source: origin.source, signal });
  const revision: Revision = {
    version: REVISION_FORMAT,
    namespace,
    manifests: checked.map(({ json }) => json),
    variants: spec.variants ?? [],
  };
  await readOutlines(revision);
  const problem = variantsProblem(revision);
  if (problem) throw new InvalidSource(problem, "BadVariant");
  return { revision, ...origin };
}

async function inSecret({ name, key }: { name: string; key: string }, secrets: SourceSecrets): Promise<Found> {
  const secret = await readSecret(secrets, name);
  const observedSource = secret.metadata.resourceVersion;
  const bytes = secretBytes(secret, key);
  if (!bytes) throw new InvalidSource(`the Secret ${name} has no key ${key}`, "MissingSecret");
  const pack = await readPack(secret, bytes, secrets);
  if (pack) return { ...pack, observedSource };

  const source = `${key} in the Secret ${name}`;
  const isGzipped = bytes[0] === 0x1f && bytes[1] === 0x8b;
  try {
    const text = decodeText(isGzipped ? await gunzipped(bytes, source) : bytes);
    return { objects: objectsInFiles([{ path: source, text }]), source, observedSource };
  } catch (error) {
    throw error instanceof EncodingError ? new InvalidSource(`${source}, ${error.message}`) : error;
  }
}
