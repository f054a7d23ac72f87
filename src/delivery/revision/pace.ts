import { setImmediate } from "node:timers/promises";

/** About a tenth of a second of parsing. */
export const STRIDE_CHARS = 128 * 1024;

/** Call it with the length of each text that was worked on. Now and then it lets the links be served. */
export function pacer(signal?: AbortSignal): (chars: number) => Promise<void> {
  let sincePause = 0;
  return async (chars) => {
    sincePause += chars;
    if (sincePause < STRIDE_CHARS) return;
    sincePause = 0;
    await setImmediate(undefined, { signal });
  };
}
