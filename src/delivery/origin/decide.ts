import { DELIVERY_DEFAULTS } from "../../api/delivery-spec.ts";
import { prunesTooMany } from "../mass-removal.ts";
import { exodusOf, hasDelivery, isStillStopped, tiesAfter } from "./departures.ts";
import { fleetAhead, forgottenTimes, type Halt, isPassed, massRemoval, type Removals } from "./halts.ts";
import type { Memory, Tie } from "./memory.ts";
import { type Delay, type Rolling, roll, zoneProblemOf } from "./rolling.ts";
import { isClear, type Sighting } from "./sighting.ts";
import type { Situation } from "./situation.ts";

/** Stay: nothing is sent, and the cluster goes on with what it has. */
export type Step =
  | { action: "Run"; revision: number; prune: boolean; allowedRemoval?: string | undefined }
  | { action: "Hold" | "Keep" | "Remove" }
  | { action: "Stay"; why: "Invalid" | "Suspended" | "Halted" | "LabelsLost" | "Ending" | "WarmingUp" | "Fetching" }
  | { action: "Stay"; why: "BadTimeZone"; message: string };

/** A cluster that is selected or has the delivery. */
export interface Part {
  step: Step;
  isSelected: boolean;
  delay?: Delay | undefined;
}

export interface Decision {
  /** It must be stored before any step is taken. */
  memory: Memory;
  parts: Map<string, Part>;
  halt?: Halt | undefined;
  /** The halt that a person has just passed. */
  passed?: Halt | undefined;
  rolling?: Rolling | undefined;
}

type Draft = Omit<Memory, "ties"> & { ties: Map<string, Tie> };

export function decide(situation: Situation): Decision {
  const { delivery, sightings, isValid, isWarmingUp, newest, nowMs } = situation;
  const ties = tiesAfter(situation.memory.ties, sightings, { nowMs, isWhole: !isWarmingUp });
  const memory: Draft = { ...situation.memory, ties };
  const selected = new Set(
    sightings.filter((sighting) => isFor(sighting, situation, memory)).map(({ listing }) => listing.name),
  );

  const ahead = fleetAhead(delivery, memory, newest?.number);
  const promoted = ahead && isValid && isPassed(delivery, ahead) ? ahead : undefined;
  if (promoted) promote(memory, situation);
  const isAhead = memory.aheadAtMs !== undefined || forgottenTimes(memory, sightings).length > 0;
  const mayMove = isValid && !delivery.spec.suspend && !isAhead;
  const moved: Pick<Decision, "halt" | "passed"> = mayMove
    ? move(memory, selected, situation)
    : { halt: promoted ? undefined : ahead };
  const chosen = sightings.filter(({ listing }) => selected.has(listing.name));
  const rolling = roll(memory, chosen, !mayMove ? "Still" : moved.halt ? "Held" : "Moving", situation);
  memory.rollout = rolling?.position;
  if (rolling?.passed) memory.passes++;

  const parts = new Map<string, Part>();
  for (const sighting of sightings) {
    const { name } = sighting.listing;
    const isSelected = selected.has(name);
    if (!isSelected && !hasDelivery(ties.get(name))) continue;
    const step = stepFor(sighting, { isSelected, isAhead, given: rolling?.revisionFor(name) }, memory, situation);
    parts.set(name, { isSelected, step, delay: rolling?.delays.get(name) });
  }
  return {
    halt: moved.halt ?? rolling?.halt,
    passed: moved.passed ?? promoted ?? rolling?.passed,
    memory,
    parts,
    rolling,
  };
}

/** Where nobody can tell, a cluster that has the delivery counts as selected. */
function isFor({ listing }: Sighting, { selector }: Situation, { ties }: Draft): boolean {
  if (selector?.matches(listing)) return true;
  const is = ties.get(listing.name)?.is;
  return (!selector || listing.labelsLost === true) && (is === "Holding" || is === "Stopped");
}

function promote(memory: Draft, { sightings, nowMs }: Situation): void {
  const signedAtMs = [memory.aheadAtMs ?? 0, ...forgottenTimes(memory, sightings)];
  memory.overridesUntilMs = signedAtMs.reduce((latest, atMs) => Math.max(latest, atMs + 1), nowMs);
  memory.aheadAtMs = undefined;
  memory.passes++;
}

/** Passes the newest revision, and lets clusters go, as far as that needs no person or one has allowed it. */
function move(memory: Draft, selected: Set<string>, situation: Situation): Pick<Decision, "halt" | "passed"> {
  const { delivery, newest, nowMs } = situation;
  const { prune = DELIVERY_DEFAULTS.prune, onDelete = DELIVERY_DEFAULTS.onDelete } = delivery.spec;
  const { ties } = memory;
  const isStopped = isStillStopped(ties, selected);
  for (const [name, tie] of ties) {
    if (selected.has(name) && tie.is !== "Holding" && hasDelivery(tie)) ties.set(name, { is: "Holding" });
    else if (tie.is === "Removing" && onDelete === "Keep") ties.set(name, { is: "Keeping" });
  }
  const leavers = leaversOf(memory, selected, situation);
  const removals: Removals = {
    pruning: prune ? pruningOf(memory, situation) : undefined,
    exodus: onDelete === "Remove" ? exodusOf(leavers, ties, { nowMs, isStopped }) : undefined,
    tokens: tokensOf(memory, selected, situation),
  };
  const halt = massRemoval(delivery, memory, removals);
  const isAllowed = halt !== undefined && isPassed(delivery, halt);

  if (newest && (isAllowed || !removals.pruning)) {
    memory.passed = newest.number;
    if (prune || !memory.weighed) memory.weighed = { number: newest.number, fingerprint: newest.fingerprint };
  }
  if (isAllowed && removals.exodus) {
    // What a person has allowed does not count against the next.
    for (const [name, tie] of ties) if (tie.leftAtMs !== undefined) ties.set(name, { is: tie.is });
  }
  for (const name of leavers) {
    if (onDelete === "Keep") ties.set(name, { is: "Keeping" });
    else if (!removals.exodus) ties.set(name, { is: "Removing", leftAtMs: nowMs });
    else ties.set(name, { is: isAllowed ? "Removing" : "Stopped" });
  }
  if (!isAllowed) return { halt };
  for (const [name, allowedRemoval] of removals.tokens) ties.set(name, { is: "Holding", allowedRemoval });
  memory.passes++;
  return { passed: halt };
}

function leaversOf({ ties }: Draft, selected: Set<string>, { sightings, isWarmingUp }: Situation): string[] {
  // One that has yet to be heard may show that this origin was restored, and that its selector is out of date.
  const mayHearMore =
    isWarmingUp && sightings.some(({ contact, listing }) => contact === "Unheard" && listing.phase === "Online");
  const names = sightings.map(({ listing }) => listing.name).filter((name) => !selected.has(name));
  return names.filter((name) => {
    const is = ties.get(name)?.is;
    return is === "Stopped" || (is === "Holding" && !mayHearMore);
  });
}

function pruningOf({ ties, weighed }: Draft, { newest, isWarmingUp }: Situation): Removals["pruning"] {
  if (!newest || !weighed || weighed.fingerprint === newest.fingerprint) return undefined;
  if (!isWarmingUp && ![...ties.values()].some(hasDelivery)) return undefined;
  const { number: revision, weight } = newest;
  return weight === "Unknown" || prunesTooMany(weight.dropped, weight.of) ? { revision, weight } : undefined;
}

function tokensOf({ ties }: Draft, selected: Set<string>, { sightings }: Situation): Map<string, string> {
  const tokens = new Map<string, string>();
  for (const { listing, isCurrent, report } of sightings) {
    const token = isCurrent && selected.has(listing.name) ? report?.removal : undefined;
    if (token !== undefined && token !== ties.get(listing.name)?.allowedRemoval) tokens.set(listing.name, token);
  }
  return tokens;
}

function stepFor(
  sighting: Sighting,
  { isSelected, isAhead, given }: { isSelected: boolean; isAhead: boolean; given: number | undefined },
  memory: Draft,
  situation: Situation,
): Step {
  const { spec } = situation.delivery;
  const { listing, retired, forgottenAtMs } = sighting;
  const tie = memory.ties.get(listing.name);
  if (tie?.is === "Keeping" && !isAhead) return { action: "Keep" };
  if (spec.suspend) return hasDelivery(tie) ? { action: "Hold" } : { action: "Stay", why: "Suspended" };
  if (!situation.isValid) return { action: "Stay", why: "Invalid" };
  if (!isSelected) {
    if (isAhead || tie?.is === "Stopped") return { action: "Stay", why: "Halted" };
    return tie?.is === "Removing" ? { action: "Remove" } : { action: "Stay", why: "WarmingUp" };
  }
  if (listing.labelsLost) return { action: "Stay", why: "LabelsLost" };
  if (situation.isFetching && !hasDelivery(tie)) return { action: "Stay", why: "Fetching" };
  const zoneProblem = zoneProblemOf(sighting, situation);
  if (zoneProblem) return { action: "Stay", why: "BadTimeZone", message: zoneProblem };
  const revision = situation.sendable.find((number) => number === given);
  // What is forgotten is never replaced unasked. Saying the order again shows whether it differs at all.
  if (revision === undefined || (isAhead && forgottenAtMs === undefined)) return { action: "Stay", why: "Halted" };
  // An earlier Delivery of this name promised to keep its objects, which this one would prune.
  if (retired === "Keep" && !hasDelivery(tie) && !isClear(sighting) && forgottenAtMs === undefined) {
    return { action: "Stay", why: "Ending" };
  }
  // What was dropped while pruning was off has yet to be weighed.
  const prune = (spec.prune ?? DELIVERY_DEFAULTS.prune) && memory.passed === memory.weighed?.number;
  return { action: "Run", revision, prune, allowedRemoval: tie?.allowedRemoval };
}
