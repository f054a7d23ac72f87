import { isConflict, isNotFound, isTransient } from "../../src/kube/errors.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";

const RETRY_MS = 250;
/** Longer than any freeze. A request that was given up could land after a later one. */
export const REQUEST_TIMEOUT_MS = 120_000;

/** Waits out the API server's outages. A conflict means that an earlier try has landed. */
export async function insist<T>(request: () => Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  for (;;) {
    signal.throwIfAborted();
    try {
      return await request();
    } catch (error) {
      if (isConflict(error)) return undefined;
      // A server that has just started does not know its custom resources yet.
      if (!isTransient(error) && !isNotFound(error)) throw error;
    }
    await sleep(systemClock, RETRY_MS, signal);
  }
}
