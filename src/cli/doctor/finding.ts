import { Scope, unlessAborted } from "../../kube/scope.ts";
import type { Clock } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";

export type Status = "ok" | "warn" | "fail" | "skipped";

/** What one check found. The message and the cure may quote a peer. */
export interface Finding {
  check: string;
  status: Status;
  message: string;
  cure?: string | undefined;
}

/** The findings about one thing, such as one address of the parent. */
export interface Section {
  subject: string;
  findings: Finding[];
}

export interface Patience {
  clock: Clock;
  /** For each step. */
  timeoutMs: number;
}

export function ok(check: string, message: string): Finding {
  return { check, status: "ok", message };
}

export function skipped(check: string, message: string): Finding {
  return { check, status: "skipped", message };
}

export function warn(check: string, message: string, cure: string): Finding {
  return { check, status: "warn", message, cure };
}

export function fail(check: string, message: string, cure?: string): Finding {
  return { check, status: "fail", message, cure };
}

/** The daemon's own errors read "cause; cure". One that names no cure gets the one given. */
export function failWith(check: string, error: unknown, fallbackCure?: string): Finding {
  const [cause = "", ...cure] = messageOf(error).split("; ");
  return fail(check, cause, cure.join("; ") || fallbackCure);
}

/** Rejects at the deadline, even if the work ignores its signal. The signal aborts when the work is over. */
export async function inTime<T>({ clock, timeoutMs }: Patience, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const scope = new Scope();
  scope.setDeadline(clock, timeoutMs);
  try {
    return await unlessAborted(work(scope.signal), scope.signal);
  } finally {
    scope.abort();
  }
}
