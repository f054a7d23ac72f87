import pRetry from "p-retry";
import type { Clock } from "./clock.ts";
import { FatalError, messageOf, UsageError } from "./errors.ts";
import { type Logger, quietWarnings } from "./log.ts";

interface Backoff {
  firstMs: number;
  capMs: number;
}

/** The delay after this many failures in a row. It is spread over its upper half, at the cap too. */
export function backoffMs(failures: number, { firstMs, capMs }: Backoff, random: () => number): number {
  const ceilingMs = Math.min(capMs, firstMs * 2 ** Math.max(0, failures - 1));
  return (ceilingMs * (1 + random())) / 2;
}

/** Tries a start-up step until it works, saying why it waits. Only an abort, FatalError or UsageError ends it. */
export function keepTrying<T>(
  what: string,
  { clock, log, signal }: { clock: Clock; log: Logger; signal: AbortSignal },
  step: () => Promise<T>,
): Promise<T> {
  const warn = quietWarnings(log, clock);
  return pRetry(step, {
    retries: Number.POSITIVE_INFINITY,
    minTimeout: 200,
    maxTimeout: 5000,
    randomize: true,
    signal,
    shouldRetry: ({ error }) => {
      if (error instanceof FatalError || error instanceof UsageError) return false;
      if (!signal.aborted) warn({ cause: messageOf(error) }, `waiting to ${what}`);
      return true;
    },
  });
}
