import type { Cluster } from "../../api/cluster.ts";
import { lentTo, PROMISED } from "../../api/lent.ts";
import { oldestFirst } from "../../api/meta.ts";
import { PROVIDER_LABEL, type Reservation } from "../../api/peering.ts";
import { type Candidate, candidatesOf, select } from "../../api/selection.ts";
import { addTo, amountsOf, resourceListOf } from "../../kube/amounts.ts";
import { isTransient } from "../../kube/errors.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { timestamp } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type Directory, shownPath } from "../../tree/membership/directory.ts";
import { listingOf } from "../../tree/membership/fleet.ts";
import { allocate, type Provider, type Wish } from "./allocation.ts";
import type { Book, Status } from "./book.ts";
import { wishOf } from "./wish.ts";

/** Changes to the Clusters are gathered for this long. */
const GATHER_MS = 500;
/** A provider can become fresh with no change to its Cluster. */
const RECHECK_MS = 5000;
const ALL = "all";

export interface BookerOptions {
  directory: Directory;
  /** It is reachable, and its status has the figures that it last reported to this root. */
  isFresh(cluster: string): boolean;
}

/** Finds a provider for each Reservation that waits. One turn for all, and one write at a time, so no two take the same room. */
export class Booker {
  readonly #book: Book;
  readonly #options: BookerOptions;
  readonly #runtime: Runtime;
  readonly #queue: WorkQueue;
  /** A booking that got no answer. It may have been stored, or may be yet. */
  #inDoubt: { reservation: Reservation; status: Status } | undefined;

  constructor(book: Book, options: BookerOptions, runtime: Runtime) {
    this.#book = book;
    this.#options = options;
    this.#runtime = runtime;
    this.#queue = new WorkQueue({ ...runtime, name: "bookings", reconcile: () => this.#bookAll() });
    book.cache.onChange(() => this.#queue.add(ALL));
    options.directory.cache.onChange(() => book.cache.size > 0 && this.#queue.addAfter(ALL, GATHER_MS));
  }

  async #bookAll(): Promise<void> {
    const { directory } = this.#options;
    await Promise.all([this.#book.cache.whenSynced(), directory.cache.whenSynced()]);
    if (this.#inDoubt) await this.#record(this.#inDoubt.reservation, this.#inDoubt.status);
    const waiting = this.#book.cache
      .values()
      .filter(({ metadata, status }) => !status?.booked && !metadata.deletionTimestamp)
      .sort(oldestFirst);
    if (waiting.length === 0) return;
    this.#queue.addAfter(ALL, RECHECK_MS);

    const fleet = candidatesOf(directory.cache.values().map(listingOf));
    const providers = this.#providers();
    const wishes = new Map<Reservation, Wish>();
    const unbooked = new Map<Reservation, Status>();
    for (const reservation of waiting) {
      try {
        const wish = wishOf(reservation);
        const requester = directory.get(wish.requester);
        const { problem } = select<Candidate>(wish.selector, fleet, providers);
        const isMember = requester && !requester.spec?.revoked;
        const message = isMember ? problem : `the requester ${wish.requester} is not a member of the fleet`;
        if (message === undefined) wishes.set(reservation, wish);
        else unbooked.set(reservation, { phase: "Pending", message });
      } catch (error) {
        unbooked.set(reservation, { phase: "Failed", message: messageOf(error) });
      }
    }
    const outcomes = allocate(providers, this.#book.bookings(), [...wishes.values()]);
    // In the order in which they were weighed, so that a turn which is cut short has let none jump the queue.
    for (const [reservation, wish] of [...wishes].sort(([, a], [, b]) => b.priority - a.priority)) {
      const outcome = outcomes.get(wish.name);
      if (outcome && "provider" in outcome)
        await this.#record(reservation, this.#bookedStatus(reservation, wish, outcome.provider));
      else unbooked.set(reservation, { phase: "Pending", message: outcome?.waiting });
    }
    for (const [reservation, status] of unbooked) await this.#book.save(reservation, status);
  }

  #providers(): Provider[] {
    const { directory, isFresh } = this.#options;
    const isProvider = ({ metadata, spec, status }: Cluster): boolean =>
      metadata.labels?.[PROVIDER_LABEL] === "true" &&
      !spec?.revoked &&
      status?.phase === "Online" &&
      isFresh(metadata.name);
    return directory.cache.values().filter(isProvider).map(providerOf);
  }

  #bookedStatus({ spec }: Reservation, { resources, durationMs }: Wish, provider: string): Status {
    const { requester, namespaces, graceSeconds = 0 } = spec;
    // A timestamp drops its fraction of a second, which must not shorten the booking.
    const expiresAt = durationMs === undefined ? undefined : timestamp(this.#runtime.clock.wallMs() + durationMs + 999);
    const booked = { requester, namespaces, graceSeconds, resources: resourceListOf(resources) };
    return { phase: "Reserved", message: `booked in ${provider}`, provider, expiresAt, booked };
  }

  /**
   * A read cannot settle a write that got no answer, which may land after it. So the same write is sent until it is
   * answered, and nothing else is booked meanwhile. A conflict means that no copy can land any more; a read then shows if one did.
   */
  async #record(reservation: Reservation, status: Status): Promise<void> {
    this.#inDoubt = { reservation, status };
    try {
      await this.#book.save(reservation, status);
    } catch (error) {
      if (isTransient(error)) throw error;
      const stored = await this.#book.objects.get(reservation.metadata.name);
      if (stored) this.#book.cache.observe(stored);
      this.#inDoubt = undefined;
      throw error;
    }
    this.#inDoubt = undefined;
  }
}

function providerOf(cluster: Cluster): Provider {
  const { metadata, status } = cluster;
  return {
    name: metadata.name,
    path: shownPath(cluster),
    labels: metadata.labels,
    allocatable: amountsOf(status?.resources?.allocatable),
    available: addTo(amountsOf(status?.resources?.available), amountsOf(lentTo(status?.resources, PROMISED)), -1n),
    cost: status?.cost,
    lentTo: (peer) => amountsOf(lentTo(status?.resources, peer)),
  };
}
