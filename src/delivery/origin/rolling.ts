/** Joins a Delivery's rollout to what its origin sees and says. Nothing here does I/O. */
import { RETRY_ANNOTATION } from "../../api/cluster-controller.ts";
import type { RolloutStatus } from "../../api/delivery-rollout.ts";
import { entry } from "../../runtime/collections.ts";
import { type Advance, advance, sitesByStage } from "../rollout/advance.ts";
import { type Plan, REST } from "../rollout/plan.ts";
import { isComplete, type Position, stableOf } from "../rollout/position.ts";
import type { Site } from "../rollout/site.ts";
import { isOpen } from "../rollout/stage.ts";
import { DEFAULT_TIME_ZONE, describeOpening, openingAt, timeZoneProblem } from "../rollout/windows.ts";
import { gateHalt, type Halt, isPassed } from "./halts.ts";
import type { Memory } from "./memory.ts";
import type { Sighting } from "./sighting.ts";
import type { Situation } from "./situation.ts";

/** Why a cluster is not given the revision that is being rolled out. */
export interface Delay {
  reason: "Stage" | "Window" | "Halted" | "RolledBack";
  message: string;
}

export interface Rolling extends Pick<Advance, "position" | "wait" | "dueAtMs"> {
  halt?: Halt | undefined;
  passed?: Halt | undefined;
  status?: RolloutStatus | undefined;
  delays: ReadonlyMap<string, Delay>;
  /** Undefined for a cluster that is to stay as it is, since no revision has passed yet. */
  revisionFor(cluster: string): number | undefined;
}

type Memories = Pick<Memory, "rollout" | "passed" | "passes">;

/** `Still`: it is only described. Undefined while no revision has been let out. */
export function roll(
  memory: Memories,
  selected: readonly Sighting[],
  pace: "Moving" | "Held" | "Still",
  situation: Situation,
): Rolling | undefined {
  const { delivery, plan, newest, nowMs } = situation;
  const { rollout: before, passed: number } = memory;
  const isAtRest = before !== undefined && before.target === number && isComplete(before);
  const sites = sitesOf(selected, situation, { withWindows: !isAtRest });
  const moved: Partial<Advance> =
    pace === "Still" || number === undefined
      ? { position: before }
      : advance(before, {
          plan,
          target: { number, rollbackOf: newest?.number === number ? newest.rollbackOf : undefined },
          sites,
          retry: delivery.metadata.annotations?.[RETRY_ANNOTATION],
          isHeld: pace === "Held",
          isPassed: (gate) => pace === "Moving" && isPassed(delivery, gateHalt(delivery, memory, gate)),
          nowMs,
        });
  const { position, gate, passed, wait, dueAtMs } = moved;
  if (!position) return undefined;
  const marks = new Map(position.marks);
  return {
    position,
    wait,
    dueAtMs,
    halt: gate && gateHalt(delivery, { passes: memory.passes + (passed ? 1 : 0) }, gate),
    passed: passed && gateHalt(delivery, memory, passed),
    status: plan && statusOf(position, plan, sites),
    delays: delaysOf(position, plan, sites),
    revisionFor: (cluster) => marks.get(cluster)?.revision ?? stableOf(position),
  };
}

/** Without its zone nobody knows when its windows are. */
export function zoneProblemOf({ listing }: Sighting, { plan }: Situation): string | undefined {
  return plan?.windows?.length && listing.timeZone !== undefined ? timeZoneProblem(listing.timeZone) : undefined;
}

function sitesOf(selected: readonly Sighting[], situation: Situation, use: { withWindows: boolean }): Site[] {
  const { plan, isWarmingUp, isRetrying, nowMs } = situation;
  const windows = (use.withWindows && plan?.windows) || [];
  const openings = new Map<string, Site["opening"]>();
  return selected
    .filter((one) => one.contact !== "Unsupported" && !one.listing.labelsLost && !zoneProblemOf(one, situation))
    .map(({ listing, contact, isCurrent, report }) => {
      const { name, path, labels, timeZone = DEFAULT_TIME_ZONE } = listing;
      const isDialling = isWarmingUp && listing.phase === "Online";
      return {
        name,
        path,
        labels,
        timeZone,
        reach: contact === "InTouch" ? "InTouch" : isDialling ? "Dialling" : "Offline",
        reported: report?.revision,
        report: isCurrent && !isRetrying?.(name) ? report : undefined,
        opening: entry(openings, timeZone, () =>
          windows.length ? openingAt({ windows, timeZone }, nowMs) : undefined,
        ),
      };
    });
}

function delaysOf(position: Position, plan: Plan | undefined, sites: readonly Site[]): Map<string, Delay> {
  const delays = new Map<string, Delay>();
  if (isComplete(position)) return delays;
  const { target, stop, passed } = position;
  const marks = new Map(position.marks);
  const active = plan?.stages.find(({ name }) => !passed.includes(name));
  const described = new Map<string, string>();
  for (const [stage, members] of plan ? sitesByStage(plan, sites) : [[undefined, sites] as const]) {
    const isReached = stage !== undefined && (stage === active || passed.includes(stage.name));
    for (const site of members) {
      const { name, opening, timeZone } = site;
      if (marks.get(name)?.revision === target) continue;
      if (stop?.isRolledBack) delays.set(name, { reason: "RolledBack", message: `revision ${target} was taken back` });
      else if (stop) delays.set(name, { reason: "Halted", message: "the delivery is halted" });
      else if (isReached && opening && !isOpen(site)) {
        const message = entry(described, timeZone, () => describeOpening(opening.changesAtMs, timeZone));
        delays.set(name, { reason: "Window", message });
      } else delays.set(name, { reason: "Stage", message: `its turn comes in stage ${stage?.name}` });
    }
  }
  return delays;
}

function statusOf(position: Position, plan: Plan, sites: readonly Site[]): RolloutStatus {
  const { target, passed, stop } = position;
  const isOver = isComplete(position);
  const updated = new Set(position.marks.flatMap(([name, { outcome }]) => (outcome === "Ready" ? name : [])));
  const active = plan.stages.find(({ name }) => !passed.includes(name));
  const byStage = sitesByStage(plan, sites);
  const stages = plan.stages.flatMap((stage): RolloutStatus["stages"] => {
    const { name } = stage;
    const members = byStage.get(stage) ?? [];
    if (name === REST && members.length === 0) return [];
    if (isOver) return [{ name, state: "Passed", clusters: members.length }];
    const state = passed.includes(name) ? "Passed" : stage !== active ? "Pending" : stop ? "Stopped" : "Active";
    return [
      { name, state, clusters: members.length, updated: members.filter((site) => updated.has(site.name)).length },
    ];
  });
  return { revision: target, stable: stableOf(position), stages };
}
