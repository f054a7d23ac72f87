import type { LimitFunction } from "p-limit";

/** The signal ends the wait at once. Work that has begun must heed the signal itself. */
export function afterTurn<T>(inTurn: LimitFunction, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(signal.reason);
    signal.addEventListener("abort", giveUp);
    inTurn(() => {
      signal.removeEventListener("abort", giveUp);
      signal.throwIfAborted();
      return work();
    }).then(resolve, reject);
  });
}
