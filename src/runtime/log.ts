import type { Logger } from "pino";
import type { Clock } from "./clock.ts";
import { entry } from "./collections.ts";

export type { Logger };

export const REPEAT_AFTER_MS = 5 * 60_000;
export const VARIANTS_PER_MESSAGE = 10;

export type Warn = (fields: Record<string, unknown>, message: string) => void;

/**
 * Warnings for a retry loop or a noisy peer. In five minutes the same one is logged once, and one message with ten
 * sets of fields at most, so that a thousand failing objects cannot crowd out another message. The rest go to `debug`.
 */
export function quietWarnings(log: Logger, clock: Clock): Warn {
  const byMessage = new Map<string, Map<string, number>>();
  return (fields, message) => {
    const nowMs = clock.monotonicMs();
    const loggedAtMs = entry(byMessage, message, () => new Map<string, number>());
    for (const [key, atMs] of loggedAtMs) {
      if (nowMs - atMs < REPEAT_AFTER_MS) break;
      loggedAtMs.delete(key);
    }
    // A port or a resource version in the cause differs at each try, and makes it no other error.
    const key = JSON.stringify({ ...fields, cause: String(fields.cause).replace(/\b\d{4,}\b/g, "") });
    if (loggedAtMs.has(key) || loggedAtMs.size >= VARIANTS_PER_MESSAGE) {
      log.debug(fields, message);
      return;
    }
    loggedAtMs.set(key, nowMs);
    log.warn(fields, message);
  };
}
