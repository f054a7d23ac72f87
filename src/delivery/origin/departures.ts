/** Clusters that have a delivery and are no longer selected. Nothing here does I/O. */
import { leavesTooMany, REMOVAL_WINDOW_MS } from "../mass-removal.ts";
import type { Tie } from "./memory.ts";
import { isClear, type Sighting } from "./sighting.ts";

type Ties = ReadonlyMap<string, Tie>;

export function hasDelivery(tie: Tie | undefined): boolean {
  return tie !== undefined && tie.is !== "Kept" && tie.is !== "Removed";
}

/** The ties, in the light of what clusters have said. With `isWhole`, a cluster that is not sighted is gone. */
export function tiesAfter(
  before: Ties,
  sightings: readonly Sighting[],
  { nowMs, isWhole }: { nowMs: number; isWhole: boolean },
): Map<string, Tie> {
  const ties = new Map(isWhole ? [] : before);
  for (const sighting of sightings) {
    const { name } = sighting.listing;
    const tie = tieAfter(before.get(name), sighting, nowMs);
    if (tie) ties.set(name, tie);
    else ties.delete(name);
  }
  return ties;
}

function tieAfter(tie: Tie | undefined, sighting: Sighting, nowMs: number): Tie | undefined {
  const { holds, retired, isCurrent, report } = sighting;
  if (!tie || !hasDelivery(tie)) {
    if (holds && !retired) return { is: "Holding" };
    return tie?.is === "Kept" || counts(tie, nowMs) ? tie : undefined;
  }
  if (isClear(sighting)) {
    if (tie.is === "Keeping") return { is: "Kept" };
    return counts(tie, nowMs) ? { is: "Removed", leftAtMs: tie.leftAtMs } : undefined;
  }
  // What was allowed has been done, and the same again needs a person again.
  return tie.allowedRemoval && isCurrent && report?.state === "Ready" ? { is: tie.is } : tie;
}

export interface Exodus {
  leavers: string[];
  /** How many others it was removed from within the window. */
  earlier: number;
  of: number;
}

/** Time alone passes no halt. Once one of its clusters is selected again, the rest are weighed anew. */
export function isStillStopped(ties: Ties, selected: ReadonlySet<string>): boolean {
  const stopped = [...ties].filter(([, { is }]) => is === "Stopped");
  return stopped.length > 0 && !stopped.some(([name]) => selected.has(name));
}

/** Undefined if the delivery may be removed from these clusters unasked. */
export function exodusOf(
  leavers: readonly string[],
  ties: Ties,
  { nowMs, isStopped }: { nowMs: number; isStopped: boolean },
): Exodus | undefined {
  if (leavers.length === 0) return undefined;
  const all = [...ties.values()];
  const earlier = all.filter((tie) => counts(tie, nowMs)).length;
  const of = all.filter(({ is }) => is === "Holding" || is === "Stopped").length + earlier;
  const isTooMany = isStopped || leavesTooMany(leavers.length + earlier, of);
  return isTooMany ? { leavers: leavers.toSorted(), earlier, of } : undefined;
}

function counts(tie: Tie | undefined, nowMs: number): boolean {
  return tie?.leftAtMs !== undefined && nowMs - tie.leftAtMs < REMOVAL_WINDOW_MS;
}
