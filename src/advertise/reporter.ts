import type { Figures } from "../api/resources.ts";
import { Alarm } from "../runtime/alarm.ts";
import { Listeners } from "../runtime/listeners.ts";
import { quietWarnings, type Warn } from "../runtime/log.ts";
import { backoffMs } from "../runtime/retry.ts";
import type { Tree } from "../tree/tree.ts";
import { LIMITS } from "../tunnel/protocol.ts";
import type { Receipt, ReportRelay } from "./report-relay.ts";
import { changesBetween, flatten, type Values } from "./values.ts";

/** A root that is at its budget of writes answers late. Waiting for it is what slows a busy fleet's reports down. */
const RESEND = { firstMs: 4000, capMs: 60_000 };

/** Where the agent gives its figures. */
export interface Outlet {
  publish(figures: Figures): void;
  /** The root has stored the latest. */
  readonly published: boolean;
  readonly onReceipt: Listeners;
}

interface Sent {
  serial: number;
  values: Values;
}

/** Tells the root what has changed since its last receipt, one report at a time, until it has stored the latest. */
export class Reporter implements Outlet {
  readonly onReceipt = new Listeners();
  readonly #tree: Tree;
  readonly #relay: ReportRelay;
  readonly #alarm: Alarm;
  readonly #warn: Warn;
  #latest: Values | undefined;
  #stored: Sent | undefined;
  #unanswered: Sent | undefined;
  /** The root's term when it gave the receipt. A root that has restarted may have been restored, and is told all again. */
  #term = 0;
  #serial: number;
  #attempts = 0;

  constructor(tree: Tree, relay: ReportRelay) {
    this.#tree = tree;
    this.#relay = relay;
    this.#warn = quietWarnings(tree.log, tree.clock);
    this.#serial = Math.floor(tree.random() * 2 ** 40);
    this.#alarm = new Alarm(tree.clock, tree.signal, () => this.#send());
    relay.onReceipt.add((receipt) => this.#take(receipt));
    tree.router.onParent.add(() => this.#alarm.within(0));
    let reachedRoot = 0;
    tree.beacons.onBeacon.add(() => {
      if (tree.beacons.term === reachedRoot) return;
      reachedRoot = tree.beacons.term;
      this.#attempts = 0;
      this.#alarm.within(0);
    });
  }

  get published(): boolean {
    return !!this.#latest && !!this.#stored && changesBetween(this.#stored.values, this.#latest).length === 0;
  }

  publish(figures: Figures): void {
    const values = flatten(figures);
    if (values.size > LIMITS.valuesPerReport / 2) {
      this.#warn(
        { values: values.size, limit: LIMITS.valuesPerReport / 2 },
        "this cluster has too many kinds of resource to report",
      );
      this.#latest = undefined;
      return;
    }
    this.#latest = values;
    if (!this.#unanswered) this.#alarm.within(0);
  }

  #send(): void {
    const { beacons, identity, random } = this.#tree;
    const base = this.#term === beacons.term ? this.#stored : undefined;
    if (!this.#latest || (base && this.published && !this.#unanswered)) return;
    this.#unanswered = { serial: ++this.#serial, values: this.#latest };
    this.#alarm.within(backoffMs(++this.#attempts, RESEND, random));
    const changes = changesBetween(base?.values ?? new Map(), this.#latest);
    this.#relay.report({ name: identity.name, serial: this.#serial, base: base?.serial, changes });
  }

  #take({ serial, stored }: Receipt): void {
    if (serial !== this.#unanswered?.serial) return;
    this.#stored = stored ? this.#unanswered : undefined;
    this.#term = this.#tree.beacons.term;
    this.#unanswered = undefined;
    this.#attempts = 0;
    this.#alarm.within(0);
    this.onReceipt.emit();
  }
}
