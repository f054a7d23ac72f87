import type { Logger } from "pino";
import type { Clock } from "./clock.ts";

export type { Logger };

const REPEAT_AFTER_MS = 5 * 60_000;
const REMEMBERED_WARNINGS = 100;

export type Warn = (fields: Record<string, unknown>, message: string) => void;

/** Warnings for a retry loop or a noisy peer: the same one is logged at most once in five minutes. */
export function quietWarnings(log: Logger, clock: Clock): Warn {
  const loggedAtMs = new Map<string, number>();
  return (fields, message) => {
    const nowMs = clock.monotonicMs();
    for (const [key, atMs] of loggedAtMs) {
      if (nowMs - atMs < REPEAT_AFTER_MS) break;
      loggedAtMs.delete(key);
    }
    const key = message + JSON.stringify(fields);
    if (loggedAtMs.has(key) || loggedAtMs.size >= REMEMBERED_WARNINGS) {
      log.debug(fields, message);
      return;
    }
    loggedAtMs.set(key, nowMs);
    log.warn(fields, message);
  };
}
