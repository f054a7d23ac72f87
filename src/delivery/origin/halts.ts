/** What waits for a person, and the id by which they pass it. */
import {
  ALLOW_REMOVAL_ANNOTATION,
  type Delivery,
  type DeliveryStatus,
  PROMOTE_ANNOTATION,
} from "../../api/delivery.ts";
import { firstUidOf } from "../../api/meta.ts";
import { digestOf } from "../../runtime/digest.ts";
import type { Gate } from "../rollout/advance.ts";
import { someNames } from "../wording.ts";
import type { Exodus } from "./departures.ts";
import type { Memory } from "./memory.ts";
import type { Sighting } from "./sighting.ts";

export type Halt = NonNullable<DeliveryStatus["halt"]>;

/** What the newest revision drops of the one that was last weighed. "Unknown" if that one is lost. */
export type Weight = { dropped: number; of: number } | "Unknown";

export interface Removals {
  pruning?: { revision: number; weight: Weight } | undefined;
  exodus?: Exodus | undefined;
  /** By cluster, the token for what a change of its own labels or values would prune. */
  tokens: ReadonlyMap<string, string>;
}

/** One halt stands for all that would be removed, so that whoever passes it has seen it all. */
export function massRemoval(delivery: Delivery, memory: Memory, removals: Removals): Halt | undefined {
  const { pruning, exodus, tokens } = removals;
  const parts: string[] = [];
  if (pruning) parts.push(describePruning(pruning.revision, pruning.weight));
  if (exodus) {
    const { leavers, earlier, of } = exodus;
    const besides = earlier > 0 ? `, after ${earlier} within the last day` : "";
    parts.push(`it would be removed from ${leavers.length} of its ${of} clusters (${someNames(leavers)})${besides}`);
  }
  if (tokens.size > 0) {
    parts.push(`most of its objects would be pruned in ${someNames([...tokens.keys()])}`);
  }
  if (parts.length === 0) return undefined;
  const id = idOf(delivery, memory, [pruning?.revision, exodus?.leavers, [...tokens].sort()]);
  return { reason: "MassRemoval", message: parts.join("; "), id };
}

function describePruning(revision: number, weight: Weight): string {
  return weight === "Unknown"
    ? `revision ${revision} may prune any number of objects, since the revision that clusters have is lost`
    : `revision ${revision} would prune ${weight.dropped} of ${weight.of} objects`;
}

/** The id has the revision, so a promotion sends only what its author saw. */
export function fleetAhead(delivery: Delivery, memory: Memory, revision: number | undefined): Halt | undefined {
  if (memory.aheadAtMs === undefined) return undefined;
  const message =
    "clusters have a later state of this delivery than this origin remembers, as after a restore from a backup; " +
    "bring the Delivery up to date first, since promoting it replaces what they have, and prunes what it lacks";
  return { reason: "FleetAhead", message, id: idOf(delivery, memory, [memory.aheadAtMs, revision]) };
}

/** Its message names the revision, so a promotion holds for that one alone. */
export function gateHalt(delivery: Delivery, memory: Pick<Memory, "passes">, gate: Gate): Halt {
  return { ...gate, id: idOf(delivery, memory, gate) };
}

/** When each assignment was signed that this origin has forgotten, and may not replace. */
export function forgottenTimes({ overridesUntilMs = 0 }: Memory, sightings: readonly Sighting[]): number[] {
  return sightings.flatMap(({ forgottenAtMs: atMs }) => (atMs !== undefined && atMs >= overridesUntilMs ? [atMs] : []));
}

export function isPassed({ metadata: { annotations = {} } }: Delivery, { reason, id }: Halt): boolean {
  if (annotations[ALLOW_REMOVAL_ANNOTATION] === id) return true;
  return reason !== "MassRemoval" && annotations[PROMOTE_ANNOTATION] === id;
}

function idOf(delivery: Delivery, { passes }: Pick<Memory, "passes">, subject: unknown): string {
  return digestOf(JSON.stringify([firstUidOf(delivery), passes, subject])).slice(0, 16);
}
