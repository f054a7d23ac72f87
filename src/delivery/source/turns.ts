import pLimit from "p-limit";
import { sleep } from "../../runtime/clock.ts";
import type { Runtime } from "../../runtime/runtime.ts";

const AT_ONCE = 4;
const TURN_MS = 2000;

export type Turns = <T>(work: () => Promise<T>) => Promise<T>;

/** Lets a few sources be asked at once. One that is slow goes on out of turn, so that it holds up no other. */
export function takingTurns({ clock }: Runtime): Turns {
  const limit = pLimit(AT_ONCE);
  return (work) =>
    new Promise((resolve, reject) => {
      void limit(async () => {
        const done = new AbortController();
        void work()
          .then(resolve, reject)
          .finally(() => done.abort());
        await sleep(clock, TURN_MS, done.signal);
      });
    });
}
