import { ROOT } from "../../src/api/cluster.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";
import type { Arena } from "./arena.ts";
import type { Dice } from "./dice.ts";
import { NAMES, REMOTE, ROOT_MORTAL_FRACTION, SPARED, TILLS } from "./layout.ts";
import type { Line } from "./line.ts";

export const API_SERVER = "the API server";

const GAP_MS = [1000, 5000] as const;
/** From less than a heartbeat to many, and always under a request's time-out. */
const OUTAGE_MS = [200, 12_000] as const;
/** A target is left alone for this long after an outage. */
const RESPITE_MS = 3000;
const AMBUSH_PATIENCE_MS = 2000;
const THIN = { bytesPerSecond: 8000, flapMs: 5000 };
/** The clusters that have a line, by the name of that line as a target. */
const LINES = new Map([ROOT, ...REMOTE].map((name) => [`the line of ${name}`, name]));
const STRUCK_TWICE_AS_OFTEN = [API_SERVER, ...LINES.keys(), ...TILLS.map(({ name }) => name)];
const TARGETS = [...NAMES, ROOT, ROOT, ...STRUCK_TWICE_AS_OFTEN, ...STRUCK_TWICE_AS_OFTEN];

interface Fault {
  /** From the start of the run. */
  atMs: number;
  target: string;
  /**
   * An ambush is a kill that waits for the moment when the cluster's shim holds a write unanswered. A cut keeps the
   * root from its API server, which users still reach. A thin line is slow, and is reset again and again.
   */
  kind: "kill" | "ambush" | "freeze" | "cut" | "thin";
  forMs: number;
}

/** A fault as it happened, by the wall clock. */
export interface Outage extends Pick<Fault, "target" | "kind"> {
  fromMs: number;
}

/** Outages overlap, but never on one target. */
export function planFaults(dice: Dice, durationMs: number): Fault[] {
  const faults: Fault[] = [];
  const freeAtMs = new Map<string, number>();
  for (let atMs = dice.between(...GAP_MS); atMs < durationMs; atMs += dice.between(...GAP_MS)) {
    const target = dice.pick(TARGETS.filter((name) => (freeAtMs.get(name) ?? 0) <= atMs));
    const forMs = Math.min(dice.between(...OUTAGE_MS), durationMs - atMs);
    const freeMs = atMs + forMs + RESPITE_MS;
    const isSpared = SPARED.includes(target) || (target === ROOT && freeMs > durationMs * ROOT_MORTAL_FRACTION);
    const deaths: Fault["kind"][] = target === API_SERVER ? ["kill"] : ["kill", "ambush"];
    const ofProcess = isSpared ? "freeze" : dice.pick([...deaths, "freeze" as const]);
    const ofLine = LINES.get(target) === ROOT ? "cut" : "thin";
    faults.push({ atMs, target, kind: LINES.has(target) ? ofLine : ofProcess, forMs });
    freeAtMs.set(target, freeMs);
  }
  return faults;
}

/** Plays the plan, and resolves once every fault is undone. */
export async function inflict(arena: Arena, plan: readonly Fault[], signal: AbortSignal): Promise<Outage[]> {
  const startMs = systemClock.monotonicMs();
  const outages: Outage[] = [];
  const play = async (target: string): Promise<void> => {
    for (const fault of plan.filter((planned) => planned.target === target)) {
      await sleep(systemClock, Math.max(0, startMs + fault.atMs - systemClock.monotonicMs()), signal);
      if (fault.kind === "ambush") await arena.shims.get(target)?.nextArrival(AMBUSH_PATIENCE_MS);
      signal.throwIfAborted();
      outages.push({ target, kind: fault.kind, fromMs: systemClock.wallMs() });
      const undo = await strike(arena, fault);
      await sleep(systemClock, fault.forMs, signal);
      signal.throwIfAborted();
      await undo();
    }
  };
  await Promise.all([...new Set(TARGETS)].map(play));
  return outages;
}

/** Gives the way to undo it. */
async function strike({ plane, fleet, lines }: Arena, { target, kind }: Fault): Promise<() => unknown> {
  const line = lines.get(LINES.get(target) ?? "");
  if (line) return kind === "cut" ? cut(line) : thin(line);
  const daemon = target === API_SERVER ? undefined : fleet.daemon(target);
  if (daemon?.exit) throw new Error(`the daemon of ${target} ended by itself; see ${daemon.logFile}`);
  if (kind === "freeze") {
    const { pid } = daemon ?? plane;
    process.kill(pid, "SIGSTOP");
    return () => process.kill(pid, "SIGCONT");
  }
  await (daemon ? daemon.stop("SIGKILL") : plane.stop());
  return () => (daemon ? daemon.spawn() : plane.start());
}

function cut(line: Line): () => void {
  line.isCut = true;
  line.reset();
  return () => {
    line.isCut = false;
  };
}

function thin(line: Line): () => void {
  line.bytesPerSecond = THIN.bytesPerSecond;
  const flapping = setInterval(() => line.reset(), THIN.flapMs).unref();
  return () => {
    clearInterval(flapping);
    line.bytesPerSecond = undefined;
  };
}
