/** The user gave a wrong flag or argument. The process exits 2 with the message, which names the cure. */
export class UsageError extends Error {}

/** Trying again cannot help. The process exits 1 with the message, which names the cure. */
export class FatalError extends Error {}

/** One line that says what went wrong, whatever was thrown. */
export function messageOf(error: unknown): string {
  // Node reports a host whose addresses all failed as an AggregateError with no message of its own.
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join("; ");
  return error instanceof Error ? error.message : String(error);
}

/** The code of a system error, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
