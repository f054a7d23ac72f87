import { type ClusterController, RUN_ANNOTATION } from "../../api/cluster-controller.ts";
import { findCondition } from "../../api/meta.ts";
import { type Result, storedResults } from "../../api/result.ts";
import { groupBy } from "../../runtime/collections.ts";
import { digestOf } from "../../runtime/digest.ts";
import { InvalidCommand, type Plan, requestDigestOf } from "./plan.ts";
import type { CommandStore } from "./ports.ts";
import { decodeRecord, MAX_EXTENSION_MS, type RunRecord } from "./record.ts";
import { Results } from "./results.ts";
import { isForced, retryOf } from "./retry.ts";
import { Run } from "./run.ts";
import { resolveAgain } from "./selection.ts";
import { sizeProblem } from "./size.ts";
import { neverRan } from "./verdict.ts";
import type { World } from "./world.ts";

export function annotationOf(object: ClusterController, key: string): string | undefined {
  return object.metadata.annotations?.[key];
}

/** True if the status answers the object as it is now, and nothing is pending. */
export function isSettled(object: ClusterController): boolean {
  const { metadata, status } = object;
  if (!status || status.observedGeneration !== metadata.generation) return false;
  if (findCondition(status.conditions, "Complete")?.status !== "True") return false;
  if (status.phase === "Invalid") return true;
  const retry = retryOf(object);
  if (retry !== undefined && retry !== status.run?.retry) return false;
  // A retry that has begun goes on, even if its annotation is taken away before the status tells of it.
  return (presentRecordOf(object)?.attempt ?? 0) <= (status.run?.attempt ?? 0);
}

/** The object's own record. One that was copied from an object of another name does not count. */
function recordOf(object: ClusterController): RunRecord | undefined {
  const text = annotationOf(object, RUN_ANNOTATION);
  const record = text === undefined ? undefined : decodeRecord(text);
  return record?.name === object.metadata.name ? record : undefined;
}

/** The run of an object: resumed from what is stored, or new if the request is. */
export async function openRun(
  object: ClusterController,
  plan: Plan,
  { store, world, nextSeq }: { store: CommandStore; world: () => World; nextSeq: () => number },
): Promise<Run> {
  const { metadata, status } = object;
  const record = recordOf(object);
  const last = record ?? status?.run;
  if (last?.digest !== plan.requestDigest) {
    const problem = sizeProblem(object);
    if (problem) throw new InvalidCommand("TooLarge", problem);
    // Not random: a root restored from before it wrote the record must come to the same ID, for ledgers to know it.
    // An edit counts its version too, so that making the same edit anew after such a restore does run it.
    const edit = last ? `${last.id}/${metadata.resourceVersion}` : "";
    const id = digestOf(`${metadata.uid}/${plan.requestDigest}/${edit}`).slice(0, 32);
    const retry = retryOf(object);
    const start = { seq: nextSeq(), startedAtMs: world().nowMs, selector: "", attempt: 0, retry, batches: [] };
    return new Run({ id, name: metadata.name, digest: plan.requestDigest, ...start }, plan, new Results());
  }
  const slices = await store.slices(last.id);
  const results = storedResults(status?.run?.id === last.id ? status.results : undefined, slices);
  const resumed = record ?? recordFromStatus(object, plan, results, world(), status?.run?.seq ?? nextSeq());
  return new Run(resumed, plan, new Results(results, slices));
}

/**
 * For a write that a starting origin finds never taken up. If it is older than ledgers remember, it may be back from a
 * backup, and have run since. To run it now would also put it after every write that was made in the meantime.
 */
export function refuseIfStale(object: ClusterController, plan: Plan, nowMs: number): void {
  const { generation, creationTimestamp = "" } = object.metadata;
  if (!plan.writes || generation !== 1 || object.status || annotationOf(object, RUN_ANNOTATION)) return;
  if (!(nowMs > Date.parse(creationTimestamp) + plan.deadlineMs + 2 * MAX_EXTENSION_MS)) return;
  const message =
    `no daemon took it up until over a day after its deadline, and if it is from a backup it may have run already; ` +
    "to run it now, create it anew";
  throw new InvalidCommand("Stale", message);
}

/** For a read that finished without a record, and for a run whose annotation `kubectl replace` dropped. */
function recordFromStatus(
  { metadata, status }: ClusterController,
  plan: Plan,
  results: ReadonlyMap<string, Result>,
  { fleet }: World,
  seq: number,
): RunRecord {
  const { id = "", digest = "", deadline = "", attempt = 0, retry, content } = status?.run ?? {};
  const startedAtMs = Date.parse(deadline) - plan.deadlineMs;
  const release = { joinedByMs: startedAtMs, cutoffMs: Date.parse(deadline) + MAX_EXTENSION_MS };
  // Any of them may have been granted it. Attempt 0 is safe, since a ledger answers that from any later attempt.
  const unanswered = status?.pending
    ? [...resolveAgain(plan.selector, fleet)].filter((name) => !results.has(name))
    : [];
  const byAttempt = groupBy([...results.keys(), ...unanswered], (name) => results.get(name)?.attempt ?? 0);
  // Without a release they can be deselected, as when a misspelt name is mended.
  const unreleased = new Set([...results].filter(([, result]) => neverRan(result)).map(([name]) => name));
  // In a rollout they must wait for their wave again. The ledger still answers for any that did run it.
  if (plan.rollout) for (const name of unanswered) unreleased.add(name);
  const batches = [...byAttempt].flatMap(([attempt, names]) => [
    { attempt, release, clusters: names.filter((name) => !unreleased.has(name)) },
    { attempt, clusters: names.filter((name) => unreleased.has(name)) },
  ]);
  const selector = status?.run?.selector ?? "";
  return {
    id,
    name: metadata.name,
    digest,
    seq,
    startedAtMs,
    selector,
    attempt,
    retry,
    content,
    wave: status?.rollout?.wave,
    batches,
  };
}

/** The object's record, if that can be read and is for its present request. */
function presentRecordOf(object: ClusterController): RunRecord | undefined {
  try {
    const record = recordOf(object);
    return record && record.digest === requestDigestOf(object.spec) ? record : undefined;
  } catch {
    return undefined;
  }
}

export function recordedSeq(object: ClusterController): number | undefined {
  return presentRecordOf(object)?.seq;
}

/** Whether it has a forced retry that its record does not show yet. */
export function asksForForce(object: ClusterController): boolean {
  const retry = retryOf(object);
  return isForced(retry) && retry !== presentRecordOf(object)?.retry;
}
