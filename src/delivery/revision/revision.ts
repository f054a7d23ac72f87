import * as z from "zod";
import { variantSchema } from "../../api/delivery-spec.ts";
import { digestOf } from "../../runtime/digest.ts";
import { isRecord, jsonOrUndefined, MalformedInput, parseValue } from "../../runtime/parse.ts";

export const REVISION_FORMAT = 1;

export const MIB = 1024 * 1024;
/** Of the objects as JSON, both before and after they are made one cluster's own. */
export const MAX_REVISION_BYTES = 64 * MIB;
export const MAX_OBJECTS = 10_000;
/** An API server takes no larger request. */
export const MAX_OBJECT_BYTES = 3 * MIB;

/** What a source resolved to. It has no number, so a rollback has the very content that it brings back. */
export const revisionSchema = z.object({
  version: z.literal(REVISION_FORMAT),
  namespace: z.string(),
  /** Each as JSON text, with its placeholders. */
  manifests: z.array(z.string()),
  variants: z.array(variantSchema),
});
export type Revision = z.infer<typeof revisionSchema>;

const headSchema = revisionSchema.omit({ manifests: true }).strict();

/** A line for all but the manifests, and then a line for each. Equal revisions give equal bytes. */
export function encodeRevision({ version, namespace, variants, manifests }: Revision): Buffer {
  const head = JSON.stringify(withSortedKeys({ version, namespace, variants }));
  // In JSON a line break can only be white space.
  return Buffer.from([head, ...manifests.map((manifest) => manifest.replaceAll("\n", " "))].join("\n"));
}

export function decodeRevision(bytes: Buffer): Revision {
  const [first = "", ...manifests] = bytes.toString().split("\n");
  const head = jsonOrUndefined(first);
  if (isRecord(head) && typeof head.version === "number" && head.version > REVISION_FORMAT) {
    throw new MalformedInput(`the revision has format ${head.version}, which needs a newer clustercontroller`);
  }
  return { ...parseValue(headSchema, head, "the revision"), manifests };
}

/** Equal for equal content. It would confirm a guess at a Secret's value, so it is kept only in Secrets. */
export function fingerprintOf(revision: Revision): string {
  return digestOf(encodeRevision(revision));
}

/** So that the order in which someone wrote the fields makes no new revision. */
export function withSortedKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withSortedKeys);
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.keys(value)
      .sort()
      .map((key) => [key, withSortedKeys(value[key])]),
  );
}
