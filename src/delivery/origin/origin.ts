import { isDeepStrictEqual } from "node:util";
import type { Delivery } from "../../api/delivery.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { entry } from "../../runtime/collections.ts";
import { keepTrying } from "../../runtime/retry.ts";
import type { Listing } from "../../tree/membership/fleet.ts";
import { type Turns, takingTurns } from "../source/turns.ts";
import { Course } from "./course.ts";
import { rememberedKeys } from "./memory.ts";
import { measureDeliveries } from "./metrics.ts";
import { Orphans } from "./orphans.ts";
import type { OriginPorts } from "./ports.ts";
import { wrongNamespace } from "./problem.ts";
import { publish } from "./publish.ts";

const AT_ONCE = 8;
/** News from the fleet is gathered this long, so that work and writes follow time, and not the number of clusters. */
export const GATHER = { leastMs: 500, perClusterMs: 1 };
const INCOMPLETE_MS = 250;

/** Acts on this cluster's Deliveries until the runtime's signal aborts. */
export async function startOrigin(ports: OriginPorts): Promise<void> {
  const origin = new DeliveryOrigin(ports);
  // Some may have been deleted while the daemon was down.
  const remembered = await keepTrying("list past deliveries", ports.runtime, () => rememberedKeys(ports.store));
  origin.visit(remembered);
}

/** Tells each Delivery's course when there is something new for it. */
class DeliveryOrigin {
  readonly #ports: OriginPorts;
  readonly #queue: WorkQueue;
  readonly #courses = new Map<string, Course>();
  readonly #ranAtMs = new Map<string, number>();
  readonly #listings = new Map<string, Listing>();
  readonly #orphans: Orphans;
  readonly #turns: Turns;
  /** The Deliveries that were there at the start, until each has had its first run. */
  readonly #unstated: Set<string>;
  readonly #release: () => void;
  #warmAtMs: number | undefined;

  constructor(ports: OriginPorts) {
    const { runtime, deliveries, secrets, fleet, assigner } = ports;
    this.#ports = ports;
    this.#unstated = new Set(deliveries.keys().filter((key) => key.startsWith(`${ports.namespace}/`)));
    this.#release = assigner.hold();
    if (this.#unstated.size === 0) this.#release();
    this.#turns = takingTurns(runtime);
    this.#orphans = new Orphans(ports);
    this.#queue = new WorkQueue({
      ...runtime,
      name: "deliveries",
      concurrency: AT_ONCE,
      reconcile: (key) => this.#reconcile(key),
    });
    deliveries.onChange((key, current, previous) => this.#noteDelivery(key, current, previous));
    secrets.onChange((name) => {
      for (const { material } of this.#courses.values()) material.noteSecret(name);
    });
    for (const listing of fleet.all()) this.#listings.set(listing.name, listing);
    fleet.onChange((name) => this.#noteCluster(name));
    assigner.onChange.add((cluster, key) => (key === undefined ? this.#allSoon() : this.#noteHolding(cluster, key)));
    this.visit(deliveries.keys());
    measureDeliveries(ports, () => this.#orphans.count());
  }

  visit(keys: readonly string[]): void {
    for (const key of keys) this.#queue.add(key);
  }

  async #reconcile(key: string): Promise<void> {
    const { runtime, namespace, fleet, assigner, warmUpMs } = this.#ports;
    if (!key.startsWith(`${namespace}/`)) return this.#refuse(key);
    if (!fleet.complete) return this.#queue.addAfter(key, INCOMPLETE_MS);
    const nowMs = runtime.clock.monotonicMs();
    this.#warmAtMs ??= nowMs + warmUpMs;
    if (nowMs < this.#warmAtMs) this.#queue.addAfter(key, this.#warmAtMs - nowMs);
    this.#ranAtMs.set(key, nowMs);
    const outcome = await this.#course(key)
      .reconcile()
      .finally(() => this.#unstated.delete(key) && this.#unstated.size === 0 && this.#release());
    if (outcome !== "over") return;
    this.#courses.delete(key);
    this.#ranAtMs.delete(key);
    this.#orphans.note(key, assigner.holdersOf(key));
  }

  #course(key: string): Course {
    const { clock } = this.#ports.runtime;
    return entry(
      this.#courses,
      key,
      () =>
        new Course(key, this.#ports, {
          wake: (afterMs) => (afterMs === undefined ? this.#queue.add(key) : this.#queue.addAfter(key, afterMs)),
          turns: this.#turns,
          isWarmingUp: () => clock.monotonicMs() < (this.#warmAtMs ?? Number.POSITIVE_INFINITY),
        }),
    );
  }

  async #refuse(key: string): Promise<void> {
    const { deliveries, namespace } = this.#ports;
    const found = deliveries.get(key);
    const delivery = found && (await deliveries.setFinalizer(found, "absent"));
    if (!delivery || delivery.metadata.deletionTimestamp) return;
    const account = { lines: new Map(), problem: wrongNamespace(namespace) };
    await publish(delivery, account, this.#ports);
  }

  #noteDelivery(key: string, current: Delivery | undefined, previous: Delivery | undefined): void {
    const course = this.#courses.get(key);
    if (course && !current) course.last = previous;
    const [now, before] = [current, previous].map((one) => one && { ...one.metadata, resourceVersion: undefined });
    // A change of the status alone is most often our own.
    if (isDeepStrictEqual(now, before)) this.#soon(key);
    else this.#queue.add(key);
    // It may have closed or opened a cycle.
    if (!isDeepStrictEqual(current?.spec.dependsOn, previous?.spec.dependsOn)) this.#allSoon();
  }

  /** Most changes are to a cluster's figures, which no delivery uses. */
  #noteCluster(name: string): void {
    const listing = this.#ports.fleet.get(name);
    if (isDeepStrictEqual(listing, this.#listings.get(name))) return;
    if (listing) this.#listings.set(name, listing);
    else this.#listings.delete(name);
    this.#allSoon();
  }

  #noteHolding(cluster: string, key: string): void {
    const course = this.#courses.get(key);
    course?.retries.noteReport(cluster);
    if (course) this.#soon(key);
    else this.#orphans.note(key, [cluster]);
  }

  #allSoon(): void {
    for (const key of this.#courses.keys()) this.#soon(key);
  }

  #soon(key: string): void {
    const gapMs = GATHER.leastMs + GATHER.perClusterMs * this.#listings.size;
    const dueAtMs = (this.#ranAtMs.get(key) ?? Number.NEGATIVE_INFINITY) + gapMs;
    this.#queue.addAfter(key, Math.max(0, dueAtMs - this.#ports.runtime.clock.monotonicMs()));
  }
}
