import type { ObjectKey, ObjectState } from "../../apply/converge/ports.ts";
import type { Clock } from "../../runtime/clock.ts";

/** A repair that lasts this long has held. */
export const HELD_AFTER_MS = 60_000;
/** So many repairs in a row are made at once, since a person may well try an edit again. */
export const PROMPT_REPAIRS = 5;
export const CONTEST_BACKOFF = { firstMs: 1000, capMs: 300_000 };

interface Contest {
  repairs: number;
  repairedAtMs: number;
  isUndone: boolean;
}

/** Slows the repairs of an object that another writer keeps changing back, so that the two do not flood the API. */
export class Contests {
  readonly #clock: Clock;
  readonly #contests = new Map<ObjectKey, Contest>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Asked about an object that has drifted. */
  readonly mayRepair = (key: ObjectKey): boolean => {
    const contest = this.#current(key);
    if (!contest) return true;
    contest.isUndone = true;
    return this.#clock.monotonicMs() >= dueMsOf(contest);
  };

  note({ key, outcome }: ObjectState): void {
    const contest = this.#current(key);
    if (outcome === "Repaired") {
      const repairs = (contest?.repairs ?? 0) + 1;
      this.#contests.set(key, { repairs, repairedAtMs: this.#clock.monotonicMs(), isUndone: false });
    } else if (contest) {
      contest.isUndone = outcome === "Drifted";
    }
  }

  /** When each repair that was put off is due. */
  postponed(): [key: ObjectKey, dueMs: number][] {
    return [...this.#contests].filter(([, { isUndone }]) => isUndone).map(([key, contest]) => [key, dueMsOf(contest)]);
  }

  clear(): void {
    this.#contests.clear();
  }

  #current(key: ObjectKey): Contest | undefined {
    const contest = this.#contests.get(key);
    if (!contest || contest.isUndone || this.#clock.monotonicMs() - contest.repairedAtMs < HELD_AFTER_MS) {
      return contest;
    }
    this.#contests.delete(key);
    return undefined;
  }
}

function dueMsOf({ repairs, repairedAtMs }: Contest): number {
  const { firstMs, capMs } = CONTEST_BACKOFF;
  return repairedAtMs + (repairs < PROMPT_REPAIRS ? 0 : Math.min(capMs, firstMs * 2 ** (repairs - PROMPT_REPAIRS)));
}
