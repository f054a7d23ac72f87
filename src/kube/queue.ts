import { Alarm } from "../runtime/alarm.ts";
import type { Cancel, Clock } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { type Logger, quietWarnings, type Warn } from "../runtime/log.ts";
import type { Meter } from "../runtime/meter.ts";
import { backoffMs } from "../runtime/retry.ts";
import { isConflict } from "./errors.ts";

const FAILURE_BACKOFF = { firstMs: 200, capMs: 10_000 };
/** A conflict means only that a cache was a moment behind. */
const CONFLICT_BACKOFF = { firstMs: 10, capMs: 2000 };

export interface WorkQueueOptions {
  name: string;
  clock: Clock;
  log: Logger;
  signal: AbortSignal;
  /** How many keys may run at once. One, unless set. */
  concurrency?: number;
  /** The keys of one lane take only so many of those places, so that a peer which hangs cannot take them all. */
  lanes?: { of(key: string): string; concurrency: number | ((lane: string) => number) };
  /** Limits how often reconciles start, over all keys. */
  rate?: { perSecond: number; burst: number };
  random: () => number;
  meter?: Meter | undefined;
  /** Brings one key to its desired state. If it throws, the key is tried again, later each time, until it works. */
  reconcile: (key: string) => Promise<void>;
}

/** Keys that need work, first in, first out. A key waits at most once, and never runs twice at the same time. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #warn: Warn;
  readonly #alarm: Alarm;
  readonly #waiting = new Set<string>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #runningByLane = new Map<string, number>();
  readonly #delayed = new Map<string, { dueMs: number; cancel: Cancel }>();
  readonly #failures = new Map<string, number>();
  /** When the rate's bucket will be full again. */
  #refilledAtMs = Number.NEGATIVE_INFINITY;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
    this.#warn = quietWarnings(options.log, options.clock);
    this.#alarm = new Alarm(options.clock, options.signal, () => this.#startWaiting());
    options.signal.addEventListener("abort", () => this.#forgetAll(), { once: true });
    options.meter?.sample("queue_depth", options.signal, () => [[{ queue: options.name }, this.depth]]);
  }

  /** The keys that are due and have not started. */
  get depth(): number {
    return this.#waiting.size;
  }

  /** Never reconciles within the call, so a burst of changes to one key costs one run. */
  add(key: string): void {
    if (this.#options.signal.aborted) return;
    this.#waiting.add(key);
    this.#alarm.within(0);
  }

  /** Of several delays for one key, the earliest wins, so a reconcile should ask again for any that it still needs. */
  addAfter(key: string, delayMs: number): void {
    const { clock, signal } = this.#options;
    const dueMs = clock.monotonicMs() + delayMs;
    const pending = this.#delayed.get(key);
    if (signal.aborted || dueMs >= (pending?.dueMs ?? Number.POSITIVE_INFINITY)) return;
    pending?.cancel();
    const cancel = clock.after(Math.max(0, delayMs), () => {
      this.#delayed.delete(key);
      this.add(key);
    });
    this.#delayed.set(key, { dueMs, cancel });
  }

  /** Resolves when the reconciles now running have ended. After the abort, no other follows them. */
  async settled(): Promise<void> {
    await Promise.all(this.#running.values());
  }

  #startWaiting(): void {
    const { concurrency = 1, lanes } = this.#options;
    for (const key of this.#waiting) {
      if (this.#running.size >= concurrency) return;
      if (this.#running.has(key)) continue;
      const lane = lanes?.of(key) ?? "";
      const places = typeof lanes?.concurrency === "function" ? lanes.concurrency(lane) : lanes?.concurrency;
      if (places !== undefined && (this.#runningByLane.get(lane) ?? 0) >= places) continue;
      const waitMs = this.#takeToken();
      if (waitMs > 0) {
        this.#alarm.within(waitMs);
        return;
      }
      this.#waiting.delete(key);
      this.#countRunning(lane, 1);
      const run = this.#reconcile(key).finally(() => {
        this.#running.delete(key);
        this.#countRunning(lane, -1);
        if (this.#waiting.size > 0) this.#alarm.within(0);
      });
      this.#running.set(key, run);
    }
  }

  #countRunning(lane: string, change: 1 | -1): void {
    const count = (this.#runningByLane.get(lane) ?? 0) + change;
    if (count === 0) this.#runningByLane.delete(lane);
    else this.#runningByLane.set(lane, count);
  }

  /** Returns 0 if it took one, or else how long until there is one. */
  #takeToken(): number {
    const { rate, clock } = this.#options;
    if (!rate) return 0;
    const nowMs = clock.monotonicMs();
    const intervalMs = 1000 / rate.perSecond;
    const waitMs = this.#refilledAtMs - (rate.burst - 1) * intervalMs - nowMs;
    if (waitMs > 0) return Math.ceil(waitMs);
    this.#refilledAtMs = Math.max(this.#refilledAtMs, nowMs) + intervalMs;
    return 0;
  }

  async #reconcile(key: string): Promise<void> {
    const { name, log, meter, signal, reconcile, random } = this.#options;
    try {
      await reconcile(key);
      this.#failures.delete(key);
    } catch (error) {
      if (signal.aborted) return;
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      const fields = { queue: name, key, cause: messageOf(error) };
      if (isConflict(error)) {
        log.debug(fields, "another writer came first; trying again");
      } else {
        this.#warn(fields, "cannot reconcile; trying again");
        meter?.count("reconcile_errors_total", { queue: name });
      }
      this.addAfter(key, backoffMs(failures, isConflict(error) ? CONFLICT_BACKOFF : FAILURE_BACKOFF, random));
    }
  }

  #forgetAll(): void {
    for (const { cancel } of this.#delayed.values()) cancel();
    this.#delayed.clear();
    this.#waiting.clear();
  }
}
