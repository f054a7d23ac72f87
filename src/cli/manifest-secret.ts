import { gzipSync } from "node:zlib";
import { CARRIER_LABEL, type ClusterController, clusterControllers, MAX_MANIFESTS } from "../api/cluster-controller.ts";
import { type Secret, secrets } from "../api/core.ts";
import { hasLongNumber, type Manifest, manifestJson } from "../api/manifests.ts";
import { MAX_MANIFEST_TEXT_BYTES } from "../commands/origin/content.ts";
import { ApiError, TransportError } from "../kube/errors.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import type { Context } from "./context.ts";
import { MIB } from "./input.ts";
import { createCommand, randomName, type Submission } from "./submit.ts";
import { note } from "./terminal.ts";

/** More would crowd the results out of the object, and be written again with each change of its status. */
const MAX_INLINE_BYTES = 256 * 1024;
/** Kubernetes' own limit. */
const MAX_SECRET_BYTES = MIB;
const KEY = "manifests.json.gz";

/** Puts the manifests in the command, or where they are secret or large, in a Secret that the command owns. */
export function withManifests(
  { metadata, spec }: ClusterController,
  manifests: Manifest[],
  daemonNamespace: string,
): Submission {
  const text = manifests.map(manifestJson).join("\n");
  const bytes = Buffer.byteLength(text);
  if (manifests.length > MAX_MANIFESTS) {
    throw new UsageError(
      `there are ${manifests.length} objects, and the limit is ${MAX_MANIFESTS}; apply them in parts`,
    );
  }
  if (bytes > MAX_MANIFEST_TEXT_BYTES) throw tooLarge(bytes, "as JSON", MAX_MANIFEST_TEXT_BYTES);
  // This finds a Secret inside another object too. A long number would be rounded by whoever reads the command.
  if (bytes <= MAX_INLINE_BYTES && !text.includes('"kind":"Secret"') && !hasLongNumber(text)) {
    return { command: { metadata, spec: { ...spec, manifests } } };
  }

  const packed = gzipSync(text, { level: 9 });
  if (packed.length > MAX_SECRET_BYTES) throw tooLarge(packed.length, "gzipped", MAX_SECRET_BYTES);
  const name = randomName("manifests");
  const secret = {
    metadata: { name, namespace: daemonNamespace, labels: { [CARRIER_LABEL]: "true" } },
    immutable: true,
    data: { [KEY]: packed.toString("base64") },
  };
  return {
    command: { metadata, spec: { ...spec, manifestsFrom: { secretKeyRef: { name, key: KEY } } } },
    create: (context, command) => createBoth(context, command, secret),
  };
}

function tooLarge(bytes: number, form: string, limitBytes: number): UsageError {
  const [size, limit] = [bytes, limitBytes].map((amount) => Math.ceil(amount / 1024));
  return new UsageError(`the manifests take ${size} KiB ${form}, and the limit is ${limit} KiB; apply them in parts`);
}

/** The Secret comes first, so that the daemon never sees the command without it. */
async function createBoth(context: Context, command: ClusterController, secret: Secret): Promise<ClusterController> {
  const { name, namespace } = secret.metadata;
  const store = context.client.resource(secrets, namespace);
  const leave = (why: unknown): void =>
    note(
      `warning: the Secret ${name} holds the manifests, and no command owns it (${messageOf(why)})`,
      `  delete it:  ${context.hint(`kubectl delete secret -n ${namespace} ${name}`)}`,
    );

  await store.create(secret).catch((error: unknown) => {
    if (!(error instanceof ApiError) || error.status === 401) throw error;
    const cure =
      error.status === 404 ? "; check --context, or name the daemon's namespace with --daemon-namespace" : "";
    throw new Error(`these manifests must travel in a Secret, which could not be created: ${error.message}${cure}`);
  });
  const created = await createCommand(context, command).catch(async (error: unknown) => {
    // Without a clear refusal, the command may exist and need its Secret.
    if (error instanceof TransportError || (error instanceof ApiError && error.status >= 500)) leave(error);
    else await store.delete(name).catch(leave);
    throw error;
  });
  const { apiVersion, kind } = clusterControllers;
  const owner = { apiVersion, kind, name: created.metadata.name, uid: created.metadata.uid };
  await store.patch(name, { metadata: { ownerReferences: [owner] } }).catch(leave);
  return created;
}
