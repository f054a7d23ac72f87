import { formatDuration } from "../../runtime/duration.ts";
import { SKEW_TOLERANCE_MS } from "../../tree/announcer.ts";
import { type Finding, fail, ok, skipped } from "./finding.ts";

/** `aheadMs` is this machine's time less the other's, and undefined if the other did not tell its time. */
export function checkClock(aheadMs: number | undefined, whose: string): Finding {
  if (aheadMs === undefined || Number.isNaN(aheadMs)) return skipped("clock", `the answer did not tell ${whose} time`);
  const seconds = Math.round(Math.abs(aheadMs) / 1000);
  const skew = formatDuration(seconds * 1000);
  if (Math.abs(aheadMs) <= SKEW_TOLERANCE_MS) {
    return ok("clock", `within ${formatDuration(Math.max(1, seconds) * 1000)} of ${whose}`);
  }
  return fail(
    "clock",
    `this machine's clock is ${skew} ${aheadMs > 0 ? "ahead of" : "behind"} ${whose}`,
    "turn on NTP on whichever is wrong; links bear it, but TLS certificates and Kubernetes tokens do not",
  );
}
