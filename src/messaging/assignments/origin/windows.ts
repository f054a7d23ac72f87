import type { Clock } from "../../../runtime/clock.ts";

/** Calls under way behind one link. */
export const WINDOW = { least: 4, most: 32 };
/** A call fails after 20 s. */
const SLOW_MS = 10_000;
const BRISK_MS = 4000;

/**
 * How many calls each link is given at once. On a thin link with many clusters behind it, calls would otherwise wait
 * behind each other until they failed, and their repeats would keep it so.
 */
export class Windows {
  readonly #clock: Clock;
  readonly #narrowed = new Map<string, { size: number; atMs: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  sizeOf(link: string): number {
    return this.#narrowed.get(link)?.size ?? WINDOW.most;
  }

  /** A call has ended. One that follows a failure is small and passes the queue, so it shows nothing by being brisk. */
  note(link: string, beganAtMs: number, isTelling: boolean): void {
    const nowMs = this.#clock.monotonicMs();
    const window = this.#narrowed.get(link);
    if (window && beganAtMs < window.atMs) return;
    if (nowMs - beganAtMs >= SLOW_MS) {
      this.#narrowed.set(link, { size: Math.max(WINDOW.least, Math.floor(this.sizeOf(link) / 2)), atMs: nowMs });
    } else if (window && isTelling && nowMs - beganAtMs < BRISK_MS && ++window.size >= WINDOW.most) {
      this.#narrowed.delete(link);
    }
  }
}
