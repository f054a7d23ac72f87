import { setMaxListeners } from "node:events";
import type { Cancel, Clock } from "../runtime/clock.ts";

/** The reason with which a Scope's signal aborts when its time is up. */
export class DeadlineExceeded extends Error {}

/**
 * A signal for one piece of work, which aborts with any of its parents or at a deadline.
 * Unlike AbortSignal.any on Node 20, it leaves nothing behind on a long-lived parent once it is closed.
 */
export class Scope {
  readonly #controller = new AbortController();
  readonly #parents: AbortSignal[];
  #cancelDeadline: Cancel | undefined;

  constructor(...parents: (AbortSignal | undefined)[]) {
    this.#parents = parents.filter((parent) => parent !== undefined);
    for (const parent of this.#parents) {
      // Many requests at once under one signal are normal, and no sign of a leak.
      setMaxListeners(0, parent);
      parent.addEventListener("abort", this.#follow);
    }
    if (this.#parents.some((parent) => parent.aborted)) this.#follow();
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Replaces any earlier deadline. */
  setDeadline(clock: Clock, delayMs: number, message = `no answer within ${delayMs / 1000} s`): void {
    this.clearDeadline();
    if (this.signal.aborted) return;
    this.#cancelDeadline = clock.after(delayMs, () => this.abort(new DeadlineExceeded(message)));
  }

  clearDeadline(): void {
    this.#cancelDeadline?.();
  }

  abort(reason?: unknown): void {
    this.close();
    this.#controller.abort(reason);
  }

  /** Lets go of the parents and the deadline, without aborting. */
  close(): void {
    this.clearDeadline();
    for (const parent of this.#parents) parent.removeEventListener("abort", this.#follow);
  }

  readonly #follow = (): void => this.abort(this.#parents.find((parent) => parent.aborted)?.reason);
}

/** Stops waiting when the signal aborts. For work that is shared, and so cannot itself be cancelled. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    if (signal.aborted) abort();
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
