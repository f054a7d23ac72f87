import { failureBudget, type Rollout, waveSize } from "../../api/rollout.ts";

/** Where the clusters of a run stand, as far as its waves care. */
interface Field {
  selected: number;
  /** Failures of clusters that were sent it, since the last retry. */
  failures: number;
  /** Those that were released, have not answered, and are not offline. */
  inFlight: number;
  /** Those that were released, and went offline without an answer. The change may be what cut them off. */
  silent: number;
  answered: number;
  /** Those that wait for a wave and are not offline, in any order. */
  waiting: readonly string[];
  isReachable(cluster: string): boolean;
  /** When the last wave was seen to end. Undefined before the first. */
  endedAtMs: number | undefined;
  nowMs: number;
}

export type WaveStep =
  | { step: "halt" }
  | { step: "hold" }
  | { step: "wait" }
  | { step: "pause"; untilMs: number }
  | { step: "release"; clusters: string[] };

/** What a rollout does next. Waves go by name, and an offline cluster takes no slot in one. */
export function nextWave(rollout: Rollout, field: Field): WaveStep {
  const budget = failureBudget(rollout, field.selected);
  if (field.failures > budget) return { step: "halt" };
  if (field.inFlight > 0 || field.waiting.length === 0) return { step: "wait" };
  // Sites go dark all the time, and one that does blocks nothing. When most of them do, the change is the likely cause.
  if (field.silent > Math.max(1, budget, field.answered)) return { step: "hold" };
  const untilMs = (field.endedAtMs ?? Number.NEGATIVE_INFINITY) + (rollout.pauseSeconds ?? 0) * 1000;
  if (field.nowMs < untilMs) return { step: "pause", untilMs };
  const clusters = field.waiting.toSorted().slice(0, waveSize(rollout, field.selected));
  // One that is between parents, or not yet back after our own restart, keeps its turn until it counts as offline.
  return clusters.every(field.isReachable) ? { step: "release", clusters } : { step: "wait" };
}
