/** A rollout is a pure function of its plan, its stored position, the clusters' reports and the time. */
import { failureBudget } from "../../api/rollout.ts";
import { timestamp } from "../../runtime/clock.ts";
import { groupBy } from "../../runtime/collections.ts";
import { someNames } from "../wording.ts";
import type { Plan, Stage } from "./plan.ts";
import { begun, completed, isComplete, type Mark, type Position, stableOf } from "./position.ts";
import type { Site } from "./site.ts";
import { type Field, isOpen, isSteady, nextStep, type Wait } from "./stage.ts";

/** What waits for a person. */
export interface Gate {
  reason: "Approval" | "TooManyFailures";
  message: string;
}

export interface Circumstances {
  /** Undefined if the spec has no rollout. */
  plan: Plan | undefined;
  /** The revision that clusters are to have. */
  target: { number: number; rollbackOf?: number | undefined };
  sites: readonly Site[];
  /** A new one ends a stop. */
  retry: string | undefined;
  /** Failures still count, but the revision goes no further. */
  isHeld: boolean;
  isPassed(gate: Gate): boolean;
  nowMs: number;
}

export interface Advance {
  position: Position;
  gate?: Gate | undefined;
  /** The gate that a person has just passed. */
  passed?: Gate | undefined;
  wait?: Wait | undefined;
  /** When time alone will change something. */
  dueAtMs?: number | undefined;
}

export function advance(before: Position | undefined, circumstances: Circumstances): Advance {
  const { plan, target, retry } = circumstances;
  let position = before?.target === target.number ? before : begun(target.number, before, retry);
  if (isComplete(position)) return { position };
  if (position.retry !== retry) position = retried(position, retry);
  // Taking the rollout out of the spec must not send a revision that has failed to every cluster.
  const isProven = target.rollbackOf !== undefined && position.proven.includes(target.rollbackOf);
  if (!position.stop && (!plan || isProven)) return { position: completed(position) };
  return new Turn(position, circumstances).take();
}

function retried(position: Position, retry: string | undefined): Position {
  if (retry === undefined) return { ...position, retry };
  if (position.stop?.isRolledBack) return begun(position.target, position, retry);
  const marks = position.marks.map(([name, mark]): [string, Mark] => [
    name,
    mark.outcome === "Failed" ? { revision: mark.revision } : mark,
  ]);
  return { ...position, marks, stop: undefined, soak: position.stop ? undefined : position.soak, retry };
}

/** The clusters of each stage. */
export function sitesByStage({ stages }: Plan, sites: readonly Site[]): Map<Stage | undefined, Site[]> {
  return groupBy(sites, (site) => stages.find((stage) => stage.matches(site)) ?? stages.at(-1));
}

/** One look at a rollout that is under way. */
class Turn {
  readonly #circumstances: Circumstances;
  readonly #position: Position;
  readonly #marks: Map<string, Mark>;
  #passed: Gate | undefined;

  constructor(position: Position, circumstances: Circumstances) {
    this.#circumstances = circumstances;
    this.#position = { ...position, passed: [...position.passed], approved: [...position.approved] };
    this.#marks = new Map(position.marks);
  }

  take(): Advance {
    const outcome = this.#stopped() ?? this.#goOn();
    const position = { ...this.#position, marks: [...this.#marks].sort(([a], [b]) => (a < b ? -1 : 1)) };
    if (outcome === "Complete") return { position: completed(position), passed: this.#passed };
    return { ...outcome, position, passed: this.#passed };
  }

  /** Undefined if the rollout may go on. */
  #stopped(): Pick<Advance, "gate"> | undefined {
    if (this.#position.stop?.isRolledBack) return {};
    this.#noteOutcomes();
    if (!this.#position.stop) this.#stopIfFailed();
    const { stop } = this.#position;
    if (!stop) return undefined;
    if (stop.isRolledBack) return {};
    const gate: Gate = { reason: "TooManyFailures", message: stop.cause };
    if (!this.#passes(gate)) return { gate };
    this.#position.stop = undefined;
    for (const [name, mark] of this.#marks) {
      if (mark.outcome === "Failed") this.#marks.set(name, { ...mark, outcome: "Excused" });
    }
    return undefined;
  }

  #noteOutcomes(): void {
    const { target } = this.#position;
    for (const site of this.#circumstances.sites) {
      const mark = this.#markOf(site);
      const state = site.report?.revision === target ? site.report.state : undefined;
      if (!mark || mark.outcome === "Excused" || (state !== "Ready" && state !== "Failed")) continue;
      this.#marks.set(site.name, { revision: target, outcome: state });
    }
  }

  #stopIfFailed(): void {
    const { plan, sites } = this.#circumstances;
    const { target } = this.#position;
    const failed = sites.filter((site) => this.#markOf(site)?.outcome === "Failed");
    if (failed.length <= failureBudget(plan ?? {}, sites.length)) return;
    const told = failed.toSorted((a, b) => (a.name < b.name ? -1 : 1)).find(({ report }) => report?.state === "Failed");
    const why = told?.report?.message && `; ${failed.length > 1 ? `${told.name}: ` : ""}${told.report.message}`;
    const cause = `revision ${target} failed in ${someNames(failed.map(({ name }) => name))}${why ?? ""}`;
    // To take a first revision back would be to remove the app.
    const isRolledBack = plan?.onFailure === "Rollback" && stableOf(this.#position) !== undefined;
    this.#position.stop = { isRolledBack, cause };
    if (isRolledBack) this.#marks.clear();
    // One that has yet to begin it is spared.
    const begun = new Set(sites.filter((site) => hasBegun(site, target)).map(({ name }) => name));
    for (const [name, { revision, outcome }] of this.#marks) {
      if (revision === target && !outcome && !begun.has(name)) this.#marks.delete(name);
    }
  }

  #goOn(): Omit<Advance, "position"> | "Complete" {
    const { plan, sites, isHeld } = this.#circumstances;
    if (!plan) return "Complete";
    if (isHeld || sites.length === 0) return {};
    const byStage = sitesByStage(plan, sites);
    const { passed } = this.#position;
    const lastUsed = plan.stages.findLastIndex((stage) => byStage.has(stage));
    let halted: Omit<Advance, "position"> | undefined;
    for (const [index, stage] of plan.stages.entries()) {
      const members = byStage.get(stage) ?? [];
      // Whoever joins or returns late gets what their stage has passed.
      if (passed.includes(stage.name))
        this.#release(members.filter((site) => site.reach === "InTouch" && isOpen(site)));
      else if (index > lastUsed && passed.length > 0) break;
      else halted = this.#through(stage, members, index === lastUsed && passed.length > 0);
      if (halted)
        return { ...halted, dueAtMs: Math.min(halted.dueAtMs ?? Number.POSITIVE_INFINITY, this.#nextOpening()) };
    }
    return "Complete";
  }

  /** Undefined once the stage has passed. */
  #through(stage: Stage, sites: readonly Site[], isLast: boolean): Omit<Advance, "position"> | undefined {
    const { target, approved, passed } = this.#position;
    if (stage.approval === "Manual" && !approved.includes(stage.name)) {
      const gate: Gate = {
        reason: "Approval",
        message: `stage ${stage.name} waits for approval of revision ${target}`,
      };
      if (!this.#passes(gate)) return { gate };
      approved.push(stage.name);
    }
    const field: Field = { sites, markOf: (site) => this.#markOf(site), isLast };
    const next = nextStep(stage, field);
    if (next.step === "wait") return { wait: next.wait };
    if (next.step === "release") {
      for (const name of next.clusters) this.#marks.set(name, { revision: target });
      return { wait: { reason: "Updating", message: `stage ${stage.name} is under way` } };
    }
    const soaking = this.#soak(stage, field);
    if (!soaking) passed.push(stage.name);
    return soaking;
  }

  #soak({ name, soakSeconds = 0 }: Stage, field: Field): Omit<Advance, "position"> | undefined {
    const { nowMs } = this.#circumstances;
    if (soakSeconds === 0) return undefined;
    if (this.#position.soak?.stage !== name) this.#position.soak = { stage: name, sinceMs: nowMs };
    const untilMs = this.#position.soak.sinceMs + soakSeconds * 1000;
    if (nowMs >= untilMs && isSteady(field)) return undefined;
    const wait: Wait = { reason: "Soaking", message: `stage ${name} soaks until ${timestamp(untilMs)}` };
    return { wait, dueAtMs: nowMs < untilMs ? untilMs : undefined };
  }

  #release(sites: readonly Site[]): void {
    for (const site of sites) if (!this.#markOf(site)) this.#marks.set(site.name, { revision: this.#position.target });
  }

  /** An annotation passes one gate, so the next is not asked about in the same turn. */
  #passes(gate: Gate): boolean {
    if (this.#passed || !this.#circumstances.isPassed(gate)) return false;
    this.#passed = gate;
    return true;
  }

  #nextOpening(): number {
    const times = this.#circumstances.sites.map(({ opening }) => opening?.changesAtMs ?? Number.POSITIVE_INFINITY);
    return times.reduce((first, atMs) => Math.min(first, atMs), Number.POSITIVE_INFINITY);
  }

  #markOf({ name }: Site): Mark | undefined {
    const mark = this.#marks.get(name);
    return mark?.revision === this.#position.target ? mark : undefined;
  }
}

/** A cluster that is Waiting has the order, and still runs what it had. */
function hasBegun({ reported, report }: Site, target: number): boolean {
  return reported === target && report?.state !== "Waiting";
}
