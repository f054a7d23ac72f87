/** A Job runs once for each content, though it may be cleaned up the moment that it ends. */
import { changesSince, type Obstacle } from "../changes.ts";
import { healthOf } from "../health.ts";
import { type Fields, fieldsOf, metadataOf, type ObjectRef } from "../manifest.ts";
import type { Api } from "./api.ts";
import { groupKindOf } from "./keys.ts";
import { valueAt } from "./left-alone.ts";
import type { Sighting } from "./memory.ts";
import type { InventoryEntry } from "./ports.ts";
import { Setback } from "./setback.ts";

/** A busy server's watches lag behind its reads, so a second look is longer. */
const HISTORY_SECONDS = [1, 5];

export type Run = NonNullable<InventoryEntry["run"]>;

export function isJob(ref: Pick<ObjectRef, "apiVersion" | "kind">): boolean {
  return groupKindOf(ref) === "batch/Job";
}

export function endOf(job: Fields): "Complete" | "Failed" | undefined {
  // Without its metadata, so that being deleted does not count as failing.
  const { state, message } = healthOf({ apiVersion: "batch/v1", kind: "Job", status: job.status });
  if (state === "failed") return "Failed";
  return state === "healthy" && message === undefined ? "Complete" : undefined;
}

/** The record of the run that this Job is. */
export function runOf(job: Fields, digest: string, before: Run | undefined): Run {
  const { uid, resourceVersion } = metadataOf(job);
  const version = before && before.uid === uid ? before.version : String(resourceVersion);
  return { uid: String(uid), digest, version, end: endOf(job) };
}

/** How a Job that is gone had ended. Undefined if someone deleted it before it did. */
export async function lastEndOf(
  run: Run,
  job: { json: string; ref: ObjectRef; sighting: Sighting | undefined },
  api: Api,
  signal: AbortSignal,
): Promise<Run["end"]> {
  if (run.end) return run.end;
  if (job.sighting?.ended?.uid === run.uid) return job.sighting.ended.end;
  const collection = { path: `/apis/batch/v1/namespaces/${job.ref.namespace}/jobs`, name: job.ref.name };
  let obstacle: Obstacle | undefined;
  for (const seconds of HISTORY_SECONDS) {
    const history = await changesSince(api, collection, { version: BigInt(run.version), seconds, signal });
    const last = history.changes.find(({ type, object }) => type === "DELETED" && metadataOf(object).uid === run.uid);
    if (last) return endOf(last.object);
    obstacle = history.obstacle;
    if (obstacle === "expired" || obstacle === "refused") break;
  }
  if (obstacle === "broken" || obstacle === "unanswered") throw new Setback("Unreachable", "cannot read how it ended");
  const cleansUp = valueAt(fieldsOf(job.json), ["spec", "ttlSecondsAfterFinished"]) !== undefined;
  return cleansUp ? "Unknown" : undefined;
}
