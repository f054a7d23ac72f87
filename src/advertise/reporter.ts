import type { Figures } from "../api/resources.ts";
import type { Receipt, ReportRelay } from "../messaging/report-relay.ts";
import { Alarm } from "../runtime/alarm.ts";
import { Listeners } from "../runtime/listeners.ts";
import { quietWarnings, type Warn } from "../runtime/log.ts";
import { backoffMs } from "../runtime/retry.ts";
import type { Tree } from "../tree/tree.ts";
import { reportKey } from "../tunnel/protocol.ts";
import { changesBetween, flatten, MAX_VALUES, type Values } from "./values.ts";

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
    let reachedRoot = tree.beacons.term;
    tree.beacons.onBeacon.add(() => {
      if (tree.beacons.term === reachedRoot) return;
      reachedRoot = tree.beacons.term;
      this.#attempts = 0;
      this.#alarm.within(0);
    });
  }

  get published(): boolean {
    // While a receipt is awaited the root may hold that report, or any since the last receipt.
    if (!this.#latest || !this.#stored || this.#unanswered) return false;
    return changesBetween(this.#stored.values, this.#latest).length === 0;
  }

  publish(figures: Figures): void {
    const values = new Map(flatten(figures));
    // Kubernetes does not check the names of a node's resources, and a parent closes the link over a malformed one.
    for (const key of values.keys()) {
      if (reportKey.safeParse(key).success) continue;
      this.#warn({ key }, "left a resource with a malformed name out of the report");
      values.delete(key);
    }
    // Without it the broker counts a booking's running pods twice, which errs on the safe side.
    if (values.size > MAX_VALUES) for (const key of values.keys()) if (key.startsWith("lent/")) values.delete(key);
    if (values.size > MAX_VALUES) {
      this.#warn({ values: values.size, limit: MAX_VALUES }, "this cluster has too many kinds of resource to report");
      // Nothing is resent now, so a later report must not wait for a receipt.
      this.#latest = this.#stored = this.#unanswered = undefined;
      return;
    }
    this.#latest = values;
    if (!this.#unanswered) this.#alarm.within(0);
  }

  #send(): void {
    const { beacons, identity, random } = this.#tree;
    const base = this.#term === beacons.term ? this.#stored : undefined;
    if (!this.#latest || (base && this.published)) return;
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
