/** Whoever can read a command can read its content. What is secret or large travels in a Secret of its own: a carrier. */
import { gzipSync } from "node:zlib";
import {
  CARRIER_KEYS,
  CARRIER_LABEL,
  type ClusterController,
  type CommandSpec,
  clusterControllers,
  MAX_MANIFESTS,
} from "../api/cluster-controller.ts";
import { type Secret, secrets } from "../api/core.ts";
import { hasLongNumber, type Manifest, manifestJson } from "../api/manifests.ts";
import { decodeFully, withoutQuery } from "../api/request-url.ts";
import { holdsSecret } from "../apply/secret.ts";
import { type Command, commandProblem } from "../commands/command.ts";
import { MAX_MANIFEST_TEXT_BYTES } from "../commands/origin/content.ts";
import { commandOf, type Filling } from "../commands/origin/plan.ts";
import { sizeProblem } from "../commands/origin/size.ts";
import { ApiError, isNotFound, isTransient } from "../kube/errors.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import type { Context } from "./context.ts";
import { MIB } from "./input.ts";
import { randomName } from "./naming.ts";
import { note } from "./terminal.ts";

/** More would crowd the results out of the object, and be written again with each change of its status. */
const MAX_INLINE_BYTES = 256 * 1024;
/** Kubernetes' own limit. */
const MAX_SECRET_BYTES = MIB;

const SECRET_PATH = /\/(secrets|tokenreviews)(\/|$)/i;

export interface Packed {
  command: ClusterController;
  carrier?: Secret;
}

export function withManifests({ metadata, spec }: ClusterController, manifests: Manifest[], namespace: string): Packed {
  const text = manifests.map(manifestJson).join("\n");
  const bytes = Buffer.byteLength(text);
  if (manifests.length > MAX_MANIFESTS) {
    throw new UsageError(
      `there are ${manifests.length} objects, and the limit is ${MAX_MANIFESTS}; apply them in parts`,
    );
  }
  if (bytes > MAX_MANIFEST_TEXT_BYTES) throw tooLarge(bytes, "as JSON", MAX_MANIFEST_TEXT_BYTES);
  const inline = { metadata, spec: { ...spec, manifests } };
  // It is judged as if it had a carrier, which it gets if it needs one.
  refuseUnsendable(
    { ...commandOf({ ...spec, manifests: [] }), confidential: true },
    { manifests: manifests.map(manifestJson) },
  );
  // A long number would be rounded by whoever reads the command.
  if (bytes <= MAX_INLINE_BYTES && !holdsSecret(text) && !hasLongNumber(text) && !sizeProblem(inline)) {
    return { command: inline };
  }

  const packed = gzipSync(text, { level: 9 });
  if (packed.length > MAX_SECRET_BYTES) throw tooLarge(packed.length, "gzipped", MAX_SECRET_BYTES);
  const { carrier, source } = carrierOf("manifests", packed, namespace);
  return { command: { metadata, spec: { ...spec, manifestsFrom: source } }, carrier };
}

/** A cluster keeps back its answer to a body from a Secret, so a large one stays in the command for as long as it fits. */
export function withBody({ metadata, spec }: ClusterController, body: string | undefined, namespace: string): Packed {
  const inline = { metadata, spec: { ...spec, body } };
  refuseUnsendable(commandOf(inline.spec));
  if (!body || !(writesSecret(spec) || holdsSecret(body) || sizeProblem(inline))) return { command: inline };
  const { carrier, source } = carrierOf("body", Buffer.from(body), namespace);
  return { command: { metadata, spec: { ...spec, bodyFrom: source } }, carrier };
}

/** The origin would refuse it too, but a carrier cannot be mended. */
function refuseUnsendable(command: Command, filling?: Filling): void {
  const problem = commandProblem({ ...command, ...filling });
  if (problem) throw new UsageError(problem);
}

/** A patch names no kind, and an API server does not ask for one in a new object either. */
function writesSecret({ method, url = "" }: CommandSpec): boolean {
  const path = decodeFully(withoutQuery(url)).replace(/\/namespaces\/+[^/]+/, "");
  return method !== "DELETE" && SECRET_PATH.test(path);
}

function carrierOf(
  content: keyof typeof CARRIER_KEYS,
  bytes: Buffer,
  namespace: string,
): { carrier: Secret; source: CommandSpec["bodyFrom"] } {
  const [name, key] = [randomName(content), CARRIER_KEYS[content]];
  const metadata = { name, namespace, labels: { [CARRIER_LABEL]: "true" } };
  const carrier = { metadata, immutable: true, data: { [key]: bytes.toString("base64") } };
  return { carrier, source: { secretKeyRef: { name, key } } };
}

function tooLarge(bytes: number, form: string, limitBytes: number): UsageError {
  const [size, limit] = [bytes, limitBytes].map((amount) => Math.ceil(amount / 1024));
  return new UsageError(`the manifests take ${size} KiB ${form}, and the limit is ${limit} KiB; apply them in parts`);
}

/** The carrier comes first, so that the daemon never sees the command without it. The daemon deletes one that is left. */
export async function createWithCarrier(
  { client }: Context,
  carrier: Secret,
  create: () => Promise<ClusterController>,
): Promise<ClusterController> {
  const { name, namespace } = carrier.metadata;
  const store = client.resource(secrets, namespace);
  await store.create(carrier).catch((error: unknown) => {
    if (!(error instanceof ApiError) || error.status === 401) throw error;
    const cure =
      error.status === 404 ? "; check --context, or name the daemon's namespace with --daemon-namespace" : "";
    throw new Error(`this content must travel in a Secret, which could not be created: ${error.message}${cure}`);
  });
  const created = await create().catch(async (error: unknown) => {
    // Without a clear refusal, the command may exist and need its Secret.
    if (!isTransient(error)) await store.delete(name).catch(() => false);
    throw error;
  });
  const { apiVersion, kind } = clusterControllers;
  const owner = { apiVersion, kind, name: created.metadata.name, uid: created.metadata.uid };
  await store.patch(name, { metadata: { ownerReferences: [owner] } }).catch((error: unknown) => {
    // A quick command has finished by now, and its carrier is gone.
    if (!isNotFound(error)) note(`warning: ${owner.name} could not be made the owner of ${name}: ${messageOf(error)}`);
  });
  return created;
}
