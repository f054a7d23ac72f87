/**
 * A write does not run in a cluster where a later one has had its way with any of the same objects. The cluster
 * decides that, and says so in its answer's message, which is all that crosses a relay of any release.
 */
import type { Result } from "../api/result.ts";

const PATTERN = /^superseded by ([a-z0-9][-a-z0-9.]*)(?: of [a-z0-9][-a-z0-9]*)?, /;

/** `origin` is given where the later write came from another origin. `subject` is an object or path that both touch. */
export function supersededMessage(later: { name: string; origin?: string }, subject: string): string {
  return `superseded by ${later.name}${later.origin ? ` of ${later.origin}` : ""}, a later write to ${subject}; not run`;
}

/** The name of the later command, if that is why this one did not run. */
export function supersederOf({
  state,
  code,
  message = "",
}: Pick<Result, "state" | "code" | "message">): string | undefined {
  return state === "Failed" && code === undefined ? PATTERN.exec(message)?.[1] : undefined;
}
