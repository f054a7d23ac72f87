import type { ClusterController, CommandStatus } from "../../api/cluster-controller.ts";
import { findCondition } from "../../api/meta.ts";
import { sourceOf } from "./plan.ts";
import { isSettled, recordedSeq } from "./resume.ts";

/** All that an origin remembers of a finished command. An edit or a retry brings the whole object again. */
export interface Outline {
  name: string;
  uid: string;
  resourceVersion: string;
  phase: CommandStatus["phase"];
  runId: string | undefined;
  seq: number | undefined;
  hasSlices: boolean;
  /** The Secret that it reads, and whether a retry could still need that. */
  secret: { name: string; isNeeded: boolean } | undefined;
  deleteAtMs: number | undefined;
  /** Absent once it has finished. */
  unfinished?: ClusterController;
}

export function outlineOf(object: ClusterController): Outline {
  const { metadata, spec, status } = object;
  const isFinished = isSettled(object);
  const finishedAt = isFinished && findCondition(status?.conditions, "Complete")?.lastTransitionTime;
  const ttlSeconds = spec.ttlSecondsAfterFinished;
  const source = sourceOf(spec);
  const ranEverywhere = status?.phase === "Succeeded" && !status.skipped;
  const isSpent = isFinished && (ranEverywhere || !status?.selected || spec.dryRun === true);
  return {
    name: metadata.name,
    uid: metadata.uid ?? "",
    resourceVersion: metadata.resourceVersion ?? "",
    phase: status?.phase,
    runId: status?.run?.id,
    seq: recordedSeq(object) ?? status?.run?.seq,
    hasSlices: Boolean(status?.run?.slices),
    secret: source && { name: source.name, isNeeded: !isSpent },
    // The stored time is rounded down to a second.
    deleteAtMs: finishedAt && ttlSeconds !== undefined ? Date.parse(finishedAt) + (ttlSeconds + 1) * 1000 : undefined,
    ...(!isFinished && !metadata.deletionTimestamp && { unfinished: object }),
  };
}
