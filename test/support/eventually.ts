import { expect, vi } from "vitest";

/** Calls `check` until it stops throwing, and gives what it returned. After the time-out, its last error is thrown. */
export function eventually<T>(check: () => T | Promise<T>, { timeoutMs = 30_000 } = {}): Promise<T> {
  return vi.waitFor(check, { timeout: timeoutMs, interval: 50 });
}

/**
 * Repeats a request until it fails with an error that mentions `cause`. Polling with `rejects` will not do: vitest charges
 * an attempt that is still under way to whichever concurrent test ends meanwhile.
 */
export function untilRefused(request: () => Promise<unknown>, cause: string): Promise<void> {
  return eventually(async () => expect(await request().then(() => "it was allowed", String)).toContain(cause));
}
