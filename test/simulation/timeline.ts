import type { Cancel, Clock } from "../../src/runtime/clock.ts";

/** The true time at which every simulation starts. */
export const START_MS = Date.UTC(2030, 0, 1);

interface Event {
  atMs: number;
  run: (() => void) | undefined;
}

/** Virtual time. Events run one at a time, and those due at the same moment in the order they were asked for. */
export class Timeline {
  nowMs = 0;
  /** The next to run is last. */
  readonly #events: Event[] = [];

  after(delayMs: number, run: () => void): Cancel {
    const event: Event = { atMs: this.nowMs + Math.max(0, Math.ceil(delayMs)), run };
    this.#events.splice(this.#events.findLastIndex(({ atMs }) => atMs > event.atMs) + 1, 0, event);
    return () => {
      event.run = undefined;
    };
  }

  async advance(durationMs: number): Promise<void> {
    const untilMs = this.nowMs + durationMs;
    for (;;) {
      // A tick that is asked for from a promise's continuation runs only once no other continuation is left.
      await new Promise((resolve) => process.nextTick(resolve));
      while (this.#events.length > 0 && !this.#events.at(-1).run) this.#events.pop();
      if (!(this.#events.at(-1)?.atMs <= untilMs)) break;
      const { atMs, run } = this.#events.pop();
      this.nowMs = atMs;
      run();
    }
    this.nowMs = untilMs;
  }
}

/** One life of a daemon. Its events wait while it is frozen, and never come once it is dead. */
export class Process implements Clock {
  state: "running" | "frozen" | "dead" = "running";
  runningSinceMs: number;
  readonly #timeline: Timeline;
  readonly #machine: { skewMs: number };
  readonly #startedAtMs: number;
  readonly #overdue: (() => void)[] = [];

  constructor(timeline: Timeline, machine: { skewMs: number }) {
    this.#timeline = timeline;
    this.#machine = machine;
    this.#startedAtMs = this.runningSinceMs = timeline.nowMs;
  }

  wallMs(): number {
    return START_MS + this.#timeline.nowMs + this.#machine.skewMs;
  }

  monotonicMs(): number {
    return this.#timeline.nowMs - this.#startedAtMs;
  }

  after(delayMs: number, callback: () => void): Cancel {
    let cancelled = false;
    const fire = () => {
      if (cancelled || this.state === "dead") return;
      if (this.state === "frozen") this.#overdue.push(fire);
      else callback();
    };
    const cancel = this.#timeline.after(delayMs, fire);
    return () => {
      cancelled = true;
      cancel();
    };
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  thaw(): void {
    if (this.state !== "frozen") return;
    this.state = "running";
    this.runningSinceMs = this.#timeline.nowMs;
    for (const fire of this.#overdue.splice(0)) this.#timeline.after(0, fire);
  }
}
