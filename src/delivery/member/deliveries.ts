import type { ObjectKey } from "../../apply/converge/ports.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { Delivered } from "./delivered.ts";
import { Neighbourhood } from "./neighbourhood.ts";
import { type MemberPorts, ownerOf } from "./ports.ts";

const SHELF = "shelf";
const TIDY_AFTER_MS = 1000;

/** Every delivery that this cluster has been assigned, each with a reconcile of its own. */
export class Deliveries {
  readonly #ports: MemberPorts;
  readonly #all = new Map<string, Delivered>();
  readonly #queue: WorkQueue;
  readonly #tidying: WorkQueue;
  /** What each delivery was last known to want, so that the others hear when that changes. */
  readonly #wanted = new WeakMap<Delivered, ReadonlySet<ObjectKey> | undefined>();
  /** What the shelf was last told to keep, unless an order since may have fetched more. */
  #shelved: string | undefined;
  #receivedAtMs = Number.NEGATIVE_INFINITY;

  constructor(ports: MemberPorts) {
    const { assignee, runtime } = ports;
    this.#ports = ports;
    this.#queue = new WorkQueue({
      ...runtime,
      name: "deliveries-received",
      // With any limit, enough deliveries behind a webhook that hangs would hold up all the rest.
      concurrency: Number.POSITIVE_INFINITY,
      reconcile: (owner) => this.#reconcile(owner),
    });
    this.#tidying = new WorkQueue({ ...runtime, name: "delivery-content", reconcile: () => this.#tidyShelf() });
    const unsubscribe = assignee.onChange.add((origin, name) => this.#receive(origin, name));
    runtime.signal.addEventListener("abort", unsubscribe, { once: true });
    for (const { origin, name } of assignee.all()) this.#receive(origin, name);
    this.#tidying.add(SHELF);
  }

  get(origin: string, name: string): Delivered | undefined {
    return this.#all.get(ownerOf({ origin, name }));
  }

  /** The other deliveries as this one sees them, whether it has been assigned or not. */
  neighboursOf(origin: string, name: string): Neighbourhood {
    const { assignee, runtime } = this.#ports;
    const quietMs = (): number => runtime.clock.monotonicMs() - this.#receivedAtMs;
    return new Neighbourhood({ origin, name }, this.#all, assignee, quietMs);
  }

  /** False if there is no such delivery. */
  retry(origin: string, name: string): boolean {
    const delivered = this.get(origin, name);
    delivered?.retry();
    if (delivered) this.#queue.add(ownerOf({ origin, name }));
    return delivered !== undefined;
  }

  #receive(origin: string, name: string): void {
    const owner = ownerOf({ origin, name });
    const assignment = this.#ports.assignee.get(origin, name);
    const known = this.#all.get(owner);
    this.#shelved = undefined;
    if (!assignment) {
      known?.close();
      if (this.#all.delete(owner)) this.#tellNeighbours();
      this.#tidying.add(SHELF);
      return;
    }
    this.#receivedAtMs = this.#ports.runtime.clock.monotonicMs();
    const wake = (delayMs = 0): void => this.#queue.addAfter(owner, delayMs);
    if (known) known.receive(assignment);
    else this.#all.set(owner, new Delivered(assignment, this.#ports, this.neighboursOf(origin, name), wake));
    this.#queue.add(owner);
  }

  async #reconcile(owner: string): Promise<void> {
    const delivered = this.#all.get(owner);
    if (!delivered) return;
    await delivered.reconcile();
    const { origin, name } = delivered.assignment;
    if (!this.#ports.assignee.get(origin, name)) return this.#receive(origin, name);
    if (this.#wanted.get(delivered) !== delivered.keys) this.#tellNeighbours();
    this.#wanted.set(delivered, delivered.keys);
    this.#tidying.addAfter(SHELF, TIDY_AFTER_MS);
  }

  #tellNeighbours(): void {
    for (const delivered of this.#all.values()) delivered.noteNeighbours();
  }

  async #tidyShelf(): Promise<void> {
    const needs = Array.from(this.#all.values(), ({ contents }) => contents);
    if (needs.includes(undefined)) return;
    const refs = needs.flatMap((contents) => contents ?? []);
    const shelved = [...new Set(refs.map(({ digest }) => digest))].sort().join();
    if (shelved === this.#shelved) return;
    await this.#ports.shelf.keepOnly(refs);
    this.#shelved = shelved;
  }
}
