import type { Report, RunOrder } from "../order.ts";
import { Dials } from "./confirm-dials.ts";
import { objectsOf, reversalReport } from "./confirm-state.ts";
import { type Context, NEIGHBOURS_POLL_MS } from "./context.ts";
import type { MemberPorts } from "./ports.ts";

/** An answer shows for this long that a parent can be dialled. */
const FRESH_MS = 10_000;
/** The wait after an outage is the time to confirm, and doubles each time, up to this. */
export const LONGEST_POSTPONEMENT_MS = 3_600_000;
const NO_LINK: Report = { state: "Waiting", reason: "NoLink", message: "it begins once a parent can be dialled" };

/** Undefined if the order needs no confirmation here. */
export function confirmSecondsOf(order: RunOrder, origin: string, { lifeline }: MemberPorts): number | undefined {
  return lifeline.leadsTo(origin) ? order.confirmSeconds : undefined;
}

/** Holds back one order with other objects, until the link could show what they do to it. */
export class Gate {
  readonly #order: RunOrder;
  readonly #origin: string;
  #objects: string | undefined;
  #dials: Dials | undefined;
  #postponedAtMs: number | undefined;

  constructor(order: RunOrder, origin: string) {
    this.#order = order;
    this.#origin = origin;
  }

  /** "Dialling": there is nothing to tell yet. */
  obstacle({ ports, neighbours, wake }: Context): Report | "Dialling" | undefined {
    if (confirmSecondsOf(this.#order, this.#origin, ports) === undefined) return undefined;
    const rival = neighbours.onTrial;
    if (rival !== undefined || !ports.lifeline.isUp()) {
      wake(NEIGHBOURS_POLL_MS);
      return rival === undefined ? NO_LINK : turnReport(rival);
    }
    this.#dials ??= new Dials(ports, wake);
    const { answered, silentMs } = this.#dials;
    if (answered && ports.runtime.clock.monotonicMs() - answered.untilMs < FRESH_MS) return undefined;
    this.#dials.soon();
    return silentMs === undefined ? "Dialling" : NO_LINK;
  }

  close(): void {
    this.#dials?.close();
  }

  /** What there is to tell, if these are the objects that were taken back and may not be tried now. */
  bar({ ports, record, wake }: Context): Report | undefined {
    const { reversal } = record.standing;
    if (!reversal) return undefined;
    this.#objects ??= objectsOf(this.#order);
    if (reversal.objects !== this.#objects) return undefined;
    if (reversal.finding === "Outage") {
      const nowMs = ports.runtime.clock.monotonicMs();
      this.#postponedAtMs ??= nowMs;
      const waitMs = Math.min(LONGEST_POSTPONEMENT_MS, reversal.confirmSeconds * 1000 * 2 ** (reversal.count - 1));
      if (nowMs >= this.#postponedAtMs + waitMs) return undefined;
      wake(this.#postponedAtMs + waitMs - nowMs);
    }
    return reversalReport(reversal, this.#order);
  }
}

/** Of two changes at once, both would get the blame for what one did. */
export function turnReport(rival: string): Report {
  return { state: "Waiting", reason: "AwaitingTurn", message: `${rival} has a change to confirm first` };
}
