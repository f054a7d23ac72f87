import { Alarm } from "../../runtime/alarm.ts";
import { INTERVALS, type TreeContext } from "../context.ts";

const SHORTEST_MS = 5000;
/** As shares of the usual wait: how long it goes on after a cluster has come back, and how long at most. */
const SHARES = { lull: 1 / 3, longest: 10 };

/** The time that a root which has just started gives its members. It lasts while they are still coming back. */
export class Reassembly {
  readonly #context: Pick<TreeContext, "clock">;
  readonly #lullMs: number;
  readonly #latestEndMs: number;
  #endMs: number;
  #isOver = false;

  constructor(context: Pick<TreeContext, "clock" | "signal" | "heartbeatMs">, onOver: () => void) {
    const { clock, signal, heartbeatMs } = context;
    const usualMs = Math.max(SHORTEST_MS, heartbeatMs * INTERVALS.reassembly);
    this.#context = context;
    this.#lullMs = usualMs * SHARES.lull;
    this.#latestEndMs = clock.monotonicMs() + usualMs * SHARES.longest;
    this.#endMs = clock.monotonicMs() + usualMs;
    const alarm = new Alarm(clock, signal, () => {
      const leftMs = this.#endMs - clock.monotonicMs();
      this.#isOver = leftMs <= 0;
      if (this.#isOver) onOver();
      else alarm.within(Math.ceil(leftMs));
    });
    alarm.within(usualMs);
  }

  get isOver(): boolean {
    return this.#isOver;
  }

  /** A cluster has been seen for the first time since the start. */
  noteReturn(): void {
    const wantedMs = this.#context.clock.monotonicMs() + this.#lullMs;
    this.#endMs = Math.min(Math.max(this.#endMs, wantedMs), this.#latestEndMs);
  }
}
