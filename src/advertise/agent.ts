import { isDeepStrictEqual } from "node:util";
import { type Advertisement, advertisements, OWN_ADVERTISEMENT } from "../api/advertisement.ts";
import { lentUnderBookings } from "../api/lent.ts";
import { condition } from "../api/meta.ts";
import type { Peering } from "../api/peering.ts";
import type { Figures, ResourceList, Resources } from "../api/resources.ts";
import type { KubeClient } from "../kube/client.ts";
import { clusterIdOf } from "../kube/cluster-id.ts";
import { Informer } from "../kube/informer.ts";
import type { Objects } from "../kube/objects.ts";
import { WorkQueue } from "../kube/queue.ts";
import { writeStatus } from "../kube/status.ts";
import { Alarm } from "../runtime/alarm.ts";
import { sleep, timestamp } from "../runtime/clock.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Collector } from "./collector.ts";
import { promisedByHand } from "./promised.ts";
import type { Outlet } from "./reporter.ts";
import { isNewsworthy, readUsage, type Usage } from "./usage.ts";

export const REFRESH_MS = 30_000;
/** A busy cluster is looked at no more often than this. */
const SETTLE_MS = 1000;
/** New figures wait this long for the root's receipt, so that `published` does not blink at each change. */
const RECEIPT_WAIT_MS = 1000;

interface AgentOptions {
  client: KubeClient;
  collector: Collector;
  /** Undefined for a daemon with no tree. */
  outlet: Outlet | undefined;
  /** For a cluster that may be booked. */
  peerings?: Informer<Peering> | undefined;
  /** An idle root writes nothing to its API, so its objects are written only when their figures change. */
  isRoot: boolean;
}

interface Snapshot {
  resources: Resources;
  takenAt: string;
}

/** Keeps `cluster-advertisement`, fills in those that users create, and gives the figures to the root. */
export class Agent {
  readonly #options: AgentOptions;
  readonly #runtime: Runtime;
  readonly #objects: Objects<Advertisement>;
  readonly #cache: Informer<Advertisement>;
  readonly #queue: WorkQueue;
  readonly #settle: Alarm;
  #clusterID: string | undefined;
  #usage: Usage | undefined;
  #reportedUse: ResourceList | undefined;
  /** All objects are written from this, so a write of our own finds nothing more to do. */
  #snapshot: Snapshot | undefined;

  constructor(options: AgentOptions, runtime: Runtime) {
    this.#options = options;
    this.#runtime = runtime;
    this.#objects = options.client.resource(advertisements);
    this.#cache = new Informer(this.#objects, runtime);
    this.#queue = new WorkQueue({ ...runtime, name: "advertisements", reconcile: (name) => this.#reconcile(name) });
    this.#settle = new Alarm(runtime.clock, runtime.signal, () => this.#look(false));
    options.collector.onChange.add(() => this.#settle.within(SETTLE_MS));
    options.outlet?.onReceipt.add(() => this.#reviewAll(0));
    options.peerings?.onChange(() => this.#report());
    this.#cache.onChange((name, current, previous) => {
      if (name === OWN_ADVERTISEMENT && !isDeepStrictEqual(current?.spec?.cost, previous?.spec?.cost)) this.#report();
      this.#queue.add(name);
    });
    this.#refreshForEver().catch((error: unknown) => {
      if (!runtime.signal.aborted) throw error;
    });
  }

  async #refreshForEver(): Promise<void> {
    const { client, collector, peerings } = this.#options;
    const { clock, signal } = this.#runtime;
    await Promise.all([collector.synced, this.#cache.whenSynced(), peerings?.whenSynced()]);
    this.#clusterID = await clusterIdOf(client, this.#runtime);
    // The first figures do not wait for a metrics server that hangs.
    this.#settle.within(SETTLE_MS);
    while (!signal.aborted) {
      const pause = sleep(clock, REFRESH_MS, signal);
      this.#usage = await readUsage(client, (node) => collector.tally.counts(node));
      this.#look(true);
      await pause;
    }
  }

  #look(isRefresh: boolean): void {
    if (this.#clusterID === undefined) return;
    const { collector, outlet, isRoot } = this.#options;
    const measured = this.#usage?.used;
    if (isNewsworthy(measured, this.#reportedUse, collector.tally.sums.allocatable)) this.#reportedUse = measured;
    const used = isRoot ? this.#reportedUse : measured;
    const resources = { ...collector.resources(), ...(used && { used }) };
    if ((isRefresh && !isRoot) || !isDeepStrictEqual(resources, this.#snapshot?.resources)) {
      this.#snapshot = { resources, takenAt: timestamp(this.#runtime.clock.wallMs()) };
      this.#report();
    } else if (!isRefresh) {
      return;
    }
    // Even with the same figures, the reason why `used` is missing may be new.
    this.#reviewAll(outlet?.published === false ? RECEIPT_WAIT_MS : 0);
  }

  #report(): void {
    if (!this.#snapshot) return;
    const [own, peerings] = [this.#snapshot.resources, this.#options.peerings?.values() ?? []];
    const lent = { ...lentUnderBookings(own, peerings), ...promisedByHand(own, peerings) };
    const resources = { ...this.#snapshot.resources, lent, used: this.#reportedUse };
    const cost = this.#cache.get(OWN_ADVERTISEMENT)?.spec?.cost;
    const figures: Figures = { clusterID: this.#clusterID, resources, cost };
    this.#options.outlet?.publish(figures);
  }

  #reviewAll(delayMs: number): void {
    for (const name of new Set([OWN_ADVERTISEMENT, ...this.#cache.keys()])) this.#queue.addAfter(name, delayMs);
  }

  /** Each write is a compare-and-swap, so an edit that a user makes meanwhile is never lost. */
  async #reconcile(name: string): Promise<void> {
    // Both as of now, since either may change while the spec is written.
    const [snapshot, usage] = [this.#snapshot, this.#usage];
    let stored = this.#cache.get(name);
    if (!snapshot || (name !== OWN_ADVERTISEMENT && (!stored || stored.spec?.offer))) return;
    const spec = {
      ...stored?.spec,
      clusterID: this.#clusterID,
      resources: snapshot.resources,
      timestamp: snapshot.takenAt,
    };
    if (!stored || !isDeepStrictEqual(stored.spec, spec)) {
      stored = await (stored
        ? this.#objects.update({ ...stored, spec })
        : this.#objects.create({ metadata: { name }, spec }));
      this.#cache.observe(stored);
    }
    await writeStatus(this.#objects, this.#cache, stored, this.#statusOf(stored, snapshot, usage));
  }

  #statusOf({ status }: Advertisement, snapshot: Snapshot, usage: Usage | undefined): Advertisement["status"] {
    const { outlet } = this.#options;
    const { reason, message } = usage ?? { reason: "Pending", message: "metrics.k8s.io has not answered yet" };
    const metrics = {
      type: "MetricsAvailable",
      status: snapshot.resources.used ? "True" : "False",
      reason,
      message,
    } as const;
    const published = (outlet?.published ?? false) && snapshot === this.#snapshot;
    const unpublished = outlet
      ? "the root does not have these figures yet"
      : "this daemon is standalone, and has no root";
    return {
      phase: "Active",
      published,
      message: published ? "Advertisement updated successfully" : `Advertisement updated; ${unpublished}`,
      lastUpdateTime: snapshot.takenAt,
      conditions: [condition(status?.conditions, metrics, snapshot.takenAt)],
    };
  }
}
