import type { Cancel, Clock } from "./clock.ts";

/** A timer that many callers may ask for. It rings once, at the earliest time asked, and never after the signal. */
export class Alarm {
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  readonly #ring: () => void;
  #pending: { dueMs: number; cancel: Cancel } | undefined;

  constructor(clock: Clock, signal: AbortSignal, ring: () => void) {
    this.#clock = clock;
    this.#signal = signal;
    this.#ring = ring;
  }

  within(delayMs: number): void {
    if (this.#signal.aborted || delayMs === Number.POSITIVE_INFINITY) return;
    const dueMs = this.#clock.monotonicMs() + delayMs;
    if (this.#pending && this.#pending.dueMs <= dueMs) return;
    this.cancel();
    const cancel = this.#clock.after(delayMs, () => {
      this.cancel();
      this.#ring();
    });
    this.#pending = { dueMs, cancel };
    this.#signal.addEventListener("abort", this.cancel);
  }

  readonly cancel = (): void => {
    if (!this.#pending) return;
    this.#pending.cancel();
    this.#pending = undefined;
    this.#signal.removeEventListener("abort", this.cancel);
  };
}
