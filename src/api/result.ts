import * as z from "zod";
import { GROUP, type Kind } from "./kind.ts";
import { type KubeObject, time } from "./meta.ts";

export const RESULT_STATES = ["Succeeded", "Failed", "Unknown", "Expired", "Skipped"] as const;
export type ResultState = (typeof RESULT_STATES)[number];

/** Unknown is not among them: that write may have happened. */
export const RETRIED_BY_DEFAULT: readonly ResultState[] = ["Failed", "Expired", "Skipped"];

const OBJECT_OUTCOMES = ["Created", "Configured", "Unchanged", "Failed", "Skipped", "Unknown"] as const;

/** It holds no UID, version or time, so that clusters where the same happened give equal results. */
export const objectResultSchema = z.object({
  apiVersion: z.string().describe("The manifest's apiVersion."),
  kind: z.string().describe("The manifest's kind."),
  namespace: z.string().optional().describe("The object's namespace, if it has one."),
  name: z.string().describe("The object's name."),
  outcome: z
    .enum(OBJECT_OUTCOMES)
    .describe("What happened, or in a dry run what would. Skipped was not sent. Unknown may have been applied."),
  code: z.int().min(100).max(999).optional().describe("The HTTP status of a refusal."),
  message: z
    .string()
    .optional()
    .describe("What went wrong, what a dry run could not check, and the API server's warnings."),
});
export type ObjectResult = z.infer<typeof objectResultSchema>;

export const resultSchema = z.object({
  state: z
    .enum(RESULT_STATES)
    .describe("Unknown means that a write may or may not have happened. Expired and Skipped surely did not run."),
  code: z.int().min(100).max(999).optional().describe("The HTTP status of the answer."),
  body: z.string().optional().describe("The answer, without Secret data or tokens."),
  objects: z
    .array(objectResultSchema)
    .optional()
    .describe("What became of each manifest, in the order of applying. If they do not all fit, failures are kept."),
  truncated: z
    .boolean()
    .optional()
    .describe("True if the body or the list of objects was cut or withheld, or the body is not UTF-8."),
  message: z.string().optional().describe("What went wrong, where there is no answer to show."),
  supersededBy: z
    .string()
    .optional()
    .describe("It did not run, because this later command had already written to the same object or path there."),
  attempt: z.int().min(0).optional().describe("The retry that gave this result. Absent for the first try."),
  wave: z.int().optional().describe("In a rollout, the wave during which the result came."),
  timestamp: time.describe("When the result came about."),
});
export type Result = z.infer<typeof resultSchema>;

const groupSchema = z.object({
  clusters: z.array(z.string()).describe("The clusters that gave this result."),
  result: resultSchema.describe("Their result."),
});
export type ResultGroup = z.infer<typeof groupSchema>;

/** On a ResultSlice: the `status.run.id` of the command that it belongs to. */
export const RUN_LABEL = `${GROUP}/run`;

const schema = z
  .object({
    command: z.string().describe("The name of the ClusterController."),
    index: z.int().describe("The place of this slice. Where two slices name a cluster, the later one counts."),
    groups: z.array(groupSchema).describe("The results, with equal ones stored once."),
  })
  .describe("Results that outgrew the status of a ClusterController. `clustercontroller results` reads them.");

export type ResultSlice = KubeObject & z.infer<typeof schema>;

export const resultSlices: Kind<ResultSlice> = {
  apiVersion: `${GROUP}/v1alpha1`,
  kind: "ResultSlice",
  plural: "resultslices",
  namespaced: false,
  schema,
  columns: [
    { name: "Command", type: "string", jsonPath: ".command" },
    { name: "Index", type: "integer", jsonPath: ".index" },
  ],
};

/** Every stored result of a run, by cluster. Slices are written before the status, so they are never behind it. */
export function storedResults(
  inStatus: Record<string, Result> | undefined,
  slices: readonly ResultSlice[],
): Map<string, Result> {
  const results = new Map(Object.entries(inStatus ?? {}));
  for (const slice of slices.toSorted((a, b) => a.index - b.index)) {
    for (const group of slice.groups) {
      for (const cluster of group.clusters) results.set(cluster, group.result);
    }
  }
  return results;
}

export const SKIPPED_HOOK = {
  outcome: "Skipped",
  message: "Helm's delete, rollback and test hooks are never applied",
} as const;

/** Whether it keeps its cluster from succeeding. */
export function isTroubled(object: ObjectResult): boolean {
  return !isApplied(object) && !(object.outcome === SKIPPED_HOOK.outcome && object.message === SKIPPED_HOOK.message);
}

export function isApplied({ outcome }: ObjectResult): boolean {
  return outcome === "Created" || outcome === "Configured" || outcome === "Unchanged";
}
