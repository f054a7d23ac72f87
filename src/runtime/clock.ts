export type Cancel = () => void;

/** Time, passed in so that the simulation can run the real logic on a virtual one. */
export interface Clock {
  /** Milliseconds since 1970. It may be wrong and it may jump, so it never decides liveness. */
  wallMs(): number;
  /** Milliseconds since an arbitrary start. It never jumps. */
  monotonicMs(): number;
  /** Calls back once. A delay of 0 means after the I/O that is ready now, which lets work gather into a batch. */
  after(delayMs: number, callback: () => void): Cancel;
}

/** Node fires a longer timer at once. Callers re-read their state on waking, so an early call is harmless. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  wallMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  after(delayMs, callback) {
    if (delayMs <= 0) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const timer = setTimeout(callback, Math.min(delayMs, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Resolves after the delay, or as soon as the signal aborts. It never rejects. */
export function sleep(clock: Clock, delayMs: number, signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = (): void => {
      cancel();
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const cancel = clock.after(delayMs, wake);
    signal.addEventListener("abort", wake);
  });
}

/** Resolves once the signal aborts. */
export function aborted(signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => signal.addEventListener("abort", () => resolve(), { once: true }));
}

/** A time as Kubernetes writes it: RFC 3339, in whole seconds. */
export function timestamp(timeMs: number): string {
  return new Date(timeMs).toISOString().replace(/\.\d+Z$/, "Z");
}
