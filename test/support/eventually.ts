import { vi } from "vitest";

/** Calls `check` until it stops throwing, and gives what it returned. After the time-out, its last error is thrown. */
export function eventually<T>(check: () => T | Promise<T>, { timeoutMs = 30_000 } = {}): Promise<T> {
  return vi.waitFor(check, { timeout: timeoutMs, interval: 50 });
}
