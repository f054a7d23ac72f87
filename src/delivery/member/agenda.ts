import type { ObjectKey, ObjectState } from "../../apply/converge/ports.ts";
import { backoffMs } from "../../runtime/retry.ts";
import type { Runtime } from "../../runtime/runtime.ts";

/** Every object is looked at again within this time, in case a watch missed something. */
export const SWEEP_MS = 300_000;
/** A sweep takes so many objects at a time, so that a repair does not wait for the whole of it. */
const SWEEP_SLICE = 100;
/** For health that no event on the object itself announces. */
const HEALTH_POLL = { firstMs: 2000, capMs: 15_000 };
export const FAILURE_BACKOFF = { firstMs: 1000, capMs: 120_000 };
const OUTAGE_BACKOFF = { firstMs: 500, capMs: 5000 };
const NEVER = Number.POSITIVE_INFINITY;

/** What is known of one order's objects, and which to look at next. */
export class Agenda {
  readonly #runtime: Runtime;
  /** Only objects that are not as they should be, so a sound delivery keeps nothing here. */
  readonly #findings = new Map<ObjectKey, ObjectState>();
  /** A pass takes out those that it looks at. */
  readonly changed = new Set<ObjectKey>();
  #unswept: ObjectKey[] = [];
  #isAllDue = true;
  #failures = 0;
  #polls = 0;
  #retryAtMs = NEVER;
  #pollAtMs = NEVER;
  #sweepAtMs = NEVER;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Sorted, so that clusters in the same state say the same. */
  get findings(): ObjectState[] {
    return [...this.#findings.values()].sort((a, b) => (a.key < b.key ? -1 : 1));
  }

  get dueMs(): number {
    if (this.#isAllDue || this.changed.size > 0 || this.#unswept.length > 0) return 0;
    return Math.min(this.#retryAtMs, this.#pollAtMs, this.#sweepAtMs);
  }

  /** Without a key, anything may have changed. */
  noteChange(key?: ObjectKey): void {
    if (key === undefined) this.#isAllDue = true;
    else this.changed.add(key);
  }

  forgetFailures(): void {
    this.#failures = 0;
    this.#retryAtMs = NEVER;
  }

  /** `isApplied`: every step has been reached. Until then, only a pass over all keeps to their order. */
  take(keys: ReadonlySet<ObjectKey>, isApplied: boolean): "all" | Set<ObjectKey> {
    const nowMs = this.#runtime.clock.monotonicMs();
    const isRetryDue = nowMs >= this.#retryAtMs;
    const isSweepDue = nowMs >= this.#sweepAtMs;
    const isAll = this.#isAllDue || (!isApplied && (isRetryDue || isSweepDue));
    this.#isAllDue = false;
    if (isAll || isSweepDue) {
      this.#sweepAtMs = nowMs + SWEEP_MS * (0.8 + 0.2 * this.#runtime.random());
      this.#unswept = isAll ? [] : [...keys];
    }
    const isPollDue = nowMs >= this.#pollAtMs;
    if (isPollDue) this.#pollAtMs = NEVER;
    if (isRetryDue) this.#retryAtMs = NEVER;
    if (isAll) return "all";

    const due = new Set(this.changed);
    this.changed.clear();
    for (const { key, outcome, health } of this.#findings.values()) {
      if (outcome === "Failed" ? isRetryDue : isPollDue && health === "progressing") due.add(key);
    }
    for (const key of this.#unswept.splice(0, SWEEP_SLICE)) due.add(key);
    return new Set([...due].filter((key) => keys.has(key) && (isApplied || this.#isReached(key))));
  }

  note(objects: readonly ObjectState[], looked: "all" | ReadonlySet<ObjectKey>): void {
    const { clock, random } = this.#runtime;
    const wasBlocked = this.#isBlocked();
    if (looked === "all") this.#findings.clear();
    for (const object of objects) {
      if (isSound(object)) this.#findings.delete(object.key);
      else this.#findings.set(object.key, object);
    }
    const findings = [...this.#findings.values()];
    const isNextStepDue = wasBlocked && !this.#isBlocked() && findings.some(({ outcome }) => outcome === "Waiting");
    if (isNextStepDue && looked !== "all") this.#isAllDue = true;

    const nowMs = clock.monotonicMs();
    const failed = findings.filter(({ outcome }) => outcome === "Failed");
    if (failed.length === 0) this.forgetFailures();
    else if (this.#retryAtMs === NEVER) {
      const backoff = failed.every(({ reason }) => reason === "Unreachable") ? OUTAGE_BACKOFF : FAILURE_BACKOFF;
      this.#retryAtMs = nowMs + backoffMs(++this.#failures, backoff, random);
    }
    if (!findings.some(({ health }) => health === "progressing")) {
      this.#polls = 0;
      this.#pollAtMs = NEVER;
    } else if (this.#pollAtMs === NEVER) this.#pollAtMs = nowMs + backoffMs(++this.#polls, HEALTH_POLL, random);
  }

  #isBlocked(): boolean {
    return [...this.#findings.values()].some(
      ({ outcome, health = "healthy" }) => outcome === "Failed" || (outcome !== "Waiting" && health !== "healthy"),
    );
  }

  #isReached(key: ObjectKey): boolean {
    const finding = this.#findings.get(key);
    return finding?.outcome !== "Waiting" && finding?.reason !== "Unreachable";
  }
}

function isSound({ outcome, health = "healthy" }: ObjectState): boolean {
  return health === "healthy" && (outcome === "Unchanged" || outcome === "Applied" || outcome === "Repaired");
}
