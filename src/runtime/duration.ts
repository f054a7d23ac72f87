import { UsageError } from "./errors.ts";

/** Largest first. */
const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;
const PART = /(\d+(?:\.\d+)?|\.\d+)(ms|s|m|h|d)/gy;

/** A hundred years, so that any time plus a duration is still a valid date. */
const LONGEST_MS = 36_500 * UNIT_MS.d;

/** Milliseconds from a duration as Go writes it (`500ms`, `1h30m`, `1.5h`, `0`), with `d` for 24 hours too. */
export function parseDuration(text: string): number {
  if (text === "0") return 0;
  let totalMs = 0;
  let read = 0;
  for (const [part, count, unit] of text.matchAll(PART)) {
    totalMs += Number(count) * UNIT_MS[unit as keyof typeof UNIT_MS];
    read += part.length;
  }
  if (read === 0 || read < text.length) {
    const cure = /^\d+$/.test(text) ? `add a unit, as in ${text}s` : "write one like 500ms, 30s, 1h30m or 7d";
    throw new UsageError(`${JSON.stringify(text)} is not a duration; ${cure}`);
  }
  if (totalMs > LONGEST_MS) throw new UsageError(`the duration ${text} is too long; the limit is 36500d`);
  // Zero often means "never", so a tiny duration must not round to it.
  return totalMs > 0 ? Math.max(1, Math.round(totalMs)) : 0;
}

/** For a person: the largest unit and the one after it, such as `1h30m` or `45s`. Anything finer is dropped. */
export function formatDuration(durationMs: number): string {
  if (!(durationMs >= 1)) return "0s";
  if (durationMs < UNIT_MS.s) return `${Math.floor(durationMs)}ms`;
  const units = Object.entries(UNIT_MS).filter(([unit, unitMs]) => unit !== "ms" && unitMs <= durationMs);
  let restMs = durationMs;
  let text = "";
  for (const [unit, unitMs] of units.slice(0, 2)) {
    if (restMs >= unitMs) text += `${Math.floor(restMs / unitMs)}${unit}`;
    restMs %= unitMs;
  }
  return text;
}
