/** Where a rollout stands. It is stored, so that a restart neither repeats nor skips a stage. */
import * as z from "zod";

/** The most revisions that a history can have. */
const PROVEN_KEPT = 100;

const markSchema = z.object({
  revision: z.int(),
  /** Ready stays while the cluster is only busy again. Excused: it failed, and a person let the rollout go on. */
  outcome: z.enum(["Ready", "Failed", "Excused"]).optional(),
});
export type Mark = z.infer<typeof markSchema>;

export const positionSchema = z.object({
  /** The revision that is, or was last, rolled out. */
  target: z.int(),
  /** The revisions that passed every stage, oldest first. Clusters without a mark are given the last. */
  proven: z.array(z.int()),
  /** By name, the clusters that have been given a later one. */
  marks: z.array(z.tuple([z.string(), markSchema])),
  /** The names of stages, for the target. */
  passed: z.array(z.string()),
  approved: z.array(z.string()),
  soak: z.object({ stage: z.string(), sinceMs: z.number() }).optional(),
  /** Too many clusters failed the target. */
  stop: z.object({ isRolledBack: z.boolean(), cause: z.string() }).optional(),
  /** The last request to try again that was seen. */
  retry: z.string().optional(),
});
export type Position = z.infer<typeof positionSchema>;

export function stableOf({ proven }: Position): number | undefined {
  return proven.at(-1);
}

export function isComplete(position: Position): boolean {
  return stableOf(position) === position.target;
}

/** At the first stage. Clusters that the revision before had reached keep that until their turn. */
export function begun(target: number, before: Position | undefined, retry: string | undefined): Position {
  const marks = (before?.marks ?? []).map(([name, { revision }]): [string, Mark] => [name, { revision }]);
  return { target, proven: before?.proven ?? [], marks, passed: [], approved: [], retry };
}

export function completed({ target, proven, retry }: Position): Position {
  return { target, proven: [...proven, target].slice(-PROVEN_KEPT), marks: [], passed: [], approved: [], retry };
}

/** Every revision that some cluster is, or may be, given. */
export function revisionsOf(position: Position | undefined): number[] {
  if (!position) return [];
  const given = position.marks.map(([, { revision }]) => revision);
  return [...new Set([...position.proven.slice(-1), ...given, position.target])];
}
