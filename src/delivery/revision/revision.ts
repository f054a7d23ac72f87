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

const editionSchema = z.object({
  name: z.string(),
  version: z.string(),
  /** The values files that the Delivery names, each as JSON text. */
  files: z.array(z.object({ path: z.string(), json: z.string() })),
  /** The variants that ask for this one. */
  chosenBy: z.array(z.string()),
});

const chartSchema = z.object({
  releaseName: z.string(),
  /** The first is for a cluster whose variants ask for no other. */
  editions: z.array(editionSchema.extend({ tar: z.custom<Buffer>() })),
  valuesFiles: z.array(z.string()),
  /** Laid over the files in order, each as JSON text. */
  values: z.array(z.string()),
});
export type ChartContent = z.infer<typeof chartSchema>;

/** What a source resolved to. It has no number, so a rollback has the very content that it brings back. */
export const revisionSchema = z.object({
  version: z.literal(REVISION_FORMAT),
  namespace: z.string(),
  /** Each as JSON text, with its placeholders. */
  manifests: z.array(z.string()),
  variants: z.array(variantSchema),
  /** Which manifests go together, if variants have paths. The first is for a cluster whose variants have none. */
  layouts: z.array(z.object({ chosenBy: z.array(z.string()), places: z.array(z.int().min(0)) })).optional(),
  /** With it, there are no manifests. */
  chart: chartSchema.optional(),
});
export type Revision = z.infer<typeof revisionSchema>;

const headSchema = revisionSchema
  .omit({ manifests: true })
  .extend({
    chart: chartSchema.extend({ editions: z.array(editionSchema.extend({ tar: z.int().min(0) })) }).optional(),
  })
  .strict();

/** A line for all but the manifests, and then a line for each, or a chart's archives. Equal revisions give equal bytes. */
export function encodeRevision({ version, namespace, variants, manifests, layouts, chart }: Revision): Buffer {
  if (chart) {
    const editions = chart.editions.map((edition) => ({ ...edition, tar: edition.tar.length }));
    const head = JSON.stringify(withSortedKeys({ version, namespace, variants, chart: { ...chart, editions } }));
    return Buffer.concat([Buffer.from(`${head}\n`), ...chart.editions.map(({ tar }) => tar)]);
  }
  const head = JSON.stringify(withSortedKeys({ version, namespace, variants, layouts }));
  // In JSON a line break can only be white space.
  return Buffer.from([head, ...manifests.map((manifest) => manifest.replaceAll("\n", " "))].join("\n"));
}

export function decodeRevision(bytes: Buffer): Revision {
  const headEnd = bytes.indexOf("\n");
  const head = jsonOrUndefined(bytes.toString("utf8", 0, headEnd < 0 ? bytes.length : headEnd));
  if (isRecord(head) && typeof head.version === "number" && head.version > REVISION_FORMAT) {
    throw new MalformedInput(`the revision has format ${head.version}, which needs a newer clustercontroller`);
  }
  const { chart, ...rest } = parseValue(headSchema, head, "the revision");
  if (!chart) return { ...rest, manifests: headEnd < 0 ? [] : bytes.toString("utf8", headEnd + 1).split("\n") };
  let end = headEnd + 1;
  const editions = chart.editions.map((edition) => {
    end += edition.tar;
    return { ...edition, tar: bytes.subarray(end - edition.tar, end) };
  });
  if (end !== bytes.length) throw new MalformedInput("the revision's charts are not as long as it says");
  return { ...rest, manifests: [], chart: { ...chart, editions } };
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
