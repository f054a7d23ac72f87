/** From the states of a delivery's objects to what its origin is told. */
import type { ObjectState, Remainder } from "../../apply/converge/ports.ts";
import { MAX_MESSAGE_CHARS, type Report } from "../order.ts";

const NAMED = 3;
const PASSING: ReadonlySet<string | undefined> = new Set(["Unreachable", "Terminating", "Busy"]);

/** Whether a failure for this reason is likely to pass by itself. */
export function isPassing(reason: string): boolean {
  return PASSING.has(reason);
}

/** `isMoving`: another delivery may be about to give up an object that this one cannot have yet. */
export function verdictOf(findings: readonly ObjectState[], { isMoving }: { isMoving: boolean }): Report {
  const refused = findings.filter(({ outcome }) => outcome === "Failed");
  const lasting = refused.filter(({ reason }) => !PASSING.has(reason) && !(reason === "Owned" && isMoving));
  if (lasting.length > 0) return about(lasting, "Failed", lasting[0]?.reason ?? "Refused");
  const failed = findings.filter(({ health }) => health === "failed");
  if (failed.length > 0) return about(failed, "Failed", "Unhealthy");
  if (refused.length > 0) return about(refused, "Progressing", refused[0]?.reason ?? "Refused");
  const progressing = findings.filter(({ health }) => health === "progressing");
  if (progressing.length > 0) return about(progressing, "Progressing", "NotReady");
  const waiting = findings.filter(({ outcome }) => outcome === "Waiting");
  if (waiting.length > 0) return about(waiting, "Progressing", "NotReady");
  return { state: "Ready" };
}

/** With `isRepairing`, what has drifted is what another writer keeps changing back. */
export function withDrift(report: Report, findings: readonly ObjectState[], isRepairing: boolean): Report {
  const drifted = findings.filter(({ outcome }) => outcome === "Drifted");
  if (drifted.length === 0) return report;
  const texts = drifted.map((object) => {
    const writers = object.writers?.join(" and ");
    if (isRepairing) return `${describe(object)} (${writers || "another writer"} keeps undoing the repair)`;
    return writers ? `${describe(object)} (by ${writers})` : describe(object);
  });
  return { ...report, drifted: true, message: report.message ?? someOf(texts) };
}

/** Undefined once nothing remains. */
export function remainderReport({ deleting, failures }: Remainder, reason: "Pruning" | "Removing"): Report | undefined {
  const lasting = failures.filter((failure) => !isPassing(failure.reason));
  if (lasting.length > 0) return { state: "Failed", reason: "NotRemoved", message: someOf(lasting.map(describe)) };
  if (failures.length > 0) return { state: "Progressing", reason, message: someOf(failures.map(describe)) };
  if (deleting.length === 0) return undefined;
  return { state: "Progressing", reason, message: `waiting for these to go: ${someOf(deleting)}` };
}

export function timedOut(report: Report, timeoutSeconds: number): Report {
  const message = `not Ready within ${timeoutSeconds} s${report.message ? `: ${report.message}` : ""}`;
  return { ...report, state: "Failed", reason: "Timeout", message };
}

/** An origin would not read a report that is over its limits. */
export function withinLimits(report: Report): Report {
  const { reason, message } = report;
  return { ...report, ...(reason && { reason: reason.slice(0, 64) }), ...(message && { message: clipped(message) }) };
}

export function someOf(texts: readonly string[]): string {
  const more = texts.length > NAMED ? `; and ${texts.length - NAMED} more` : "";
  return clipped(texts.slice(0, NAMED).join("; "), MAX_MESSAGE_CHARS - more.length) + more;
}

function about(objects: readonly ObjectState[], state: Report["state"], reason: string): Report {
  return { state, reason, message: someOf(objects.map(describe)) };
}

function describe({ label, message }: { label: string; message?: string | undefined }): string {
  return message ? `${label}: ${message}` : label;
}

function clipped(text: string, maxChars = MAX_MESSAGE_CHARS): string {
  return text.length <= maxChars ? text : `${text.slice(0, maxChars - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}
