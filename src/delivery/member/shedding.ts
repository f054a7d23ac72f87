import type { InventoryEntry, Ownership, Remainder } from "../../apply/converge/ports.ts";
import { backoffMs } from "../../runtime/retry.ts";
import type { Report } from "../order.ts";
import { type Context, GRACE_MS, NEIGHBOURS_POLL_MS, ownershipOf } from "./context.ts";
import { remainderReport } from "./verdict.ts";

const LOOK_BACKOFF = { firstMs: 250, capMs: 30_000 };

/** A prune or a removal: it waits while an object might be moving, and ends when every delete is confirmed. */
export class Shedding {
  readonly #reason: "Pruning" | "Removing";
  #looks = 0;
  #last: { report: Report; nextAtMs: number } | undefined;

  constructor(reason: "Pruning" | "Removing") {
    this.#reason = reason;
  }

  /** Cuts a back-off short. */
  hurry(): void {
    this.#last = undefined;
  }

  /**
   * What it still waits for, or undefined once it is done. `doomed` is what `shed` may delete, and `shed` gives
   * undefined if it cannot be tried yet.
   */
  async advance(
    context: Context,
    doomed: readonly InventoryEntry[],
    shed: (ownership: Ownership) => Promise<Remainder> | undefined,
  ): Promise<Report | undefined> {
    const { clock, random } = context.ports.runtime;
    const hold = doomed.length > 0 ? this.#holdOf(doomed, context) : undefined;
    if (hold) return hold;
    if (!this.#last || clock.monotonicMs() >= this.#last.nextAtMs) {
      const remainder = await shed(ownershipOf(context));
      if (!remainder) return this.#last?.report ?? { state: "Progressing", reason: this.#reason };
      const report = remainderReport(remainder, this.#reason);
      if (!report) return undefined;
      this.#last = { report, nextAtMs: clock.monotonicMs() + backoffMs(++this.#looks, LOOK_BACKOFF, random) };
    }
    context.wake(this.#last.nextAtMs - clock.monotonicMs());
    return this.#last.report;
  }

  #holdOf(doomed: readonly InventoryEntry[], { neighbours, wake }: Context): Report | undefined {
    // Another's assignment counts too: it may be passing on an object that it has yet to take from this delivery.
    const graceLeftMs = GRACE_MS - neighbours.quietMs();
    if (graceLeftMs > 0) {
      wake(graceLeftMs);
      return { state: "Progressing", reason: this.#reason };
    }
    const cause = neighbours.holdOn(doomed);
    if (cause === undefined) return undefined;
    wake(NEIGHBOURS_POLL_MS);
    return { state: "Waiting", reason: "RemovalHeld", message: `nothing is deleted yet: ${cause}` };
  }
}
