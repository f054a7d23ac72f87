/** When a cluster may begin a change. Nothing here does I/O. */
import { Cron } from "croner";
import type { Window } from "../../api/delivery-rollout.ts";
import { messageOf } from "../../runtime/errors.ts";

export const DEFAULT_TIME_ZONE = "UTC";

export interface Schedule {
  windows: readonly Window[];
  timeZone: string;
}

/** Open until `changesAtMs`, or shut until then. Overlapping windows may keep it open for longer. */
export interface Opening {
  isOpen: boolean;
  changesAtMs: number;
}

/**
 * A window lasts its duration in real time. One that would open in the hour that clocks skip opens as that hour ends,
 * and one in the hour that they repeat opens the first time.
 */
export function openingAt({ windows, timeZone }: Schedule, nowMs: number): Opening {
  let opensAtMs = Number.POSITIVE_INFINITY;
  for (const { cron, durationSeconds } of windows) {
    const durationMs = durationSeconds * 1000;
    const startMs = cronOf(cron, timeZone)
      .nextRun(new Date(nowMs - durationMs))
      ?.getTime();
    if (startMs === undefined) continue;
    if (startMs <= nowMs) return { isOpen: true, changesAtMs: startMs + durationMs };
    opensAtMs = Math.min(opensAtMs, startMs);
  }
  return { isOpen: false, changesAtMs: opensAtMs };
}

/** For a cluster that waits. Clusters of one zone say the same. */
export function describeOpening(opensAtMs: number, timeZone: string): string {
  // Swedish writes a time as 2030-01-31 02:00.
  const local = new Date(opensAtMs).toLocaleString("sv-SE", { timeZone, dateStyle: "short", timeStyle: "short" });
  return `its window opens at ${local} ${timeZone}`;
}

export function cronProblem(cron: string): string | undefined {
  const quoted = JSON.stringify(cron);
  // With a colon it would be taken for a date.
  if (!/^\s*([^\s:]+\s+){4}[^\s:]+\s*$/.test(cron)) return `${quoted} is not five fields, as in "0 2 * * 1-5"`;
  try {
    return cronOf(cron, DEFAULT_TIME_ZONE).nextRun(new Date(0)) ? undefined : `${quoted} names no day that exists`;
  } catch (error) {
    return `${quoted} is no cron expression: ${messageOf(error).replace(/^CronPattern: /, "")}`;
  }
}

/** A look-up is slow, and each cluster is asked about often. */
const knownZones = new Set<string>();

export function timeZoneProblem(timeZone: string): string | undefined {
  try {
    if (!knownZones.has(timeZone.toLowerCase())) new Intl.DateTimeFormat("en", { timeZone });
    knownZones.add(timeZone.toLowerCase());
    return undefined;
  } catch {
    return `its timeZone ${JSON.stringify(timeZone)} is no zone such as Europe/Paris`;
  }
}

function cronOf(pattern: string, timezone: string): Cron {
  return new Cron(pattern, { timezone, mode: "5-part", fixedTimeRule: "no-wildcard" });
}
