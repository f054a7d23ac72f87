import type { Clock } from "./clock.ts";

export interface Trouble {
  /** What cannot be done, and why. */
  text: string;
  /** The API server as a whole is out of reach or out of order. */
  isOutage?: boolean;
}

/** What keeps a daemon from its job at present. Each part reports its own, and clears it. */
export class Troubles {
  readonly #clock: Clock;
  readonly #open = new Map<object, Trouble & { sinceMs: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A part that is in trouble already keeps the time at which that began. */
  report(part: object, trouble: Trouble): void {
    this.#open.set(part, { ...trouble, sinceMs: this.#open.get(part)?.sinceMs ?? this.#clock.monotonicMs() });
  }

  clear(part: object): void {
    this.#open.delete(part);
  }

  lasting(forMs: number): Trouble[] {
    return [...this.#open.values()].filter(({ sinceMs }) => this.#clock.monotonicMs() - sinceMs >= forMs);
  }
}
