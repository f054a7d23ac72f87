import type { Cancel, Clock } from "../../runtime/clock.ts";

/** Resolves at the first event, after the delay if there is one, or when the signal aborts. It never rejects. */
export function nextEvent(
  { clock, signal }: { clock: Clock; signal: AbortSignal },
  events: readonly { add(listener: () => void): Cancel }[],
  delayMs?: number,
): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = (): void => {
      for (const cancel of cancels) cancel();
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const cancels = events.map((event) => event.add(wake));
    if (delayMs !== undefined) cancels.push(clock.after(Math.ceil(delayMs), wake));
    signal.addEventListener("abort", wake);
  });
}
