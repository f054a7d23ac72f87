import { isDeepStrictEqual } from "node:util";
import type { Cluster } from "../../api/cluster.ts";
import { GROUP } from "../../api/kind.ts";
import { lentTo } from "../../api/lent.ts";
import { type Peering, PROVIDER_LABEL, peerings, type Reservation, reservations } from "../../api/peering.ts";
import { withShortGpu } from "../../api/resources.ts";
import { compileSelector } from "../../api/selector.ts";
import { type Amounts, addTo, amountsOf, resourceListOf } from "../../kube/amounts.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isConflict } from "../../kube/errors.ts";
import { Informer } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { timestamp } from "../../runtime/clock.ts";
import { parseDuration } from "../../runtime/duration.ts";
import { messageOf } from "../../runtime/errors.ts";
import { withoutNulls } from "../../runtime/parse.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type Directory, shownPath } from "../../tree/membership/directory.ts";
import { allocate, type Booking, type Provider, type Wish } from "./allocation.ts";

/** Holds a Reservation, and so its booking, until its Peering is gone. */
export const RESERVATION_FINALIZER = `${GROUP}/reservation`;
const POLL_MS = { settling: 500, waiting: 5000, active: 30_000 };
const MAX_DURATION_MS = 3650 * 86_400_000;
const ALL = "all";

export interface BrokerOptions {
  client: KubeClient;
  directory: Directory;
  /** It is reachable, and its status has the figures that it last reported to this root. */
  isFresh(cluster: string): boolean;
  /** An administrator's client for a cluster. */
  clientOf(cluster: string): KubeClient;
}

type Status = NonNullable<Reservation["status"]>;

/** On the root: books providers for Reservations, and keeps a Peering in each. The statuses are the only record of bookings. */
export class Broker {
  readonly #options: BrokerOptions;
  readonly #runtime: Runtime;
  readonly #objects: Objects<Reservation>;
  readonly #cache: Informer<Reservation>;
  readonly #booking: WorkQueue;
  readonly #tending: WorkQueue;
  /** A booking whose write got no answer may have been stored. */
  #inDoubt: string | undefined;

  constructor(options: BrokerOptions, runtime: Runtime) {
    this.#options = options;
    this.#runtime = runtime;
    this.#objects = options.client.resource(reservations);
    this.#cache = new Informer(this.#objects, runtime);
    this.#booking = new WorkQueue({ ...runtime, name: "bookings", reconcile: () => this.#bookAll() });
    this.#tending = new WorkQueue({
      ...runtime,
      name: "reservations",
      concurrency: 16,
      reconcile: (name) => this.#tend(name),
    });
    this.#cache.onChange((name) => {
      this.#booking.add(ALL);
      this.#tending.add(name);
    });
    options.directory.cache.onChange(() => this.#cache.size > 0 && this.#booking.addAfter(ALL, POLL_MS.settling));
  }

  /** One turn for all, and one write at a time, so that no two can take the same room. */
  async #bookAll(): Promise<void> {
    await this.#cache.whenSynced();
    const doubted = this.#inDoubt && (await this.#objects.get(this.#inDoubt));
    if (doubted) this.#cache.observe(doubted);
    this.#inDoubt = undefined;
    const age = ({ metadata }: Reservation): string => `${metadata.creationTimestamp}/${metadata.name}`;
    const all = this.#cache.values().sort((a, b) => (age(a) < age(b) ? -1 : 1));
    const waiting = all.filter(({ metadata, status }) => !status?.booked && !metadata.deletionTimestamp);
    if (waiting.length === 0) return;
    this.#booking.addAfter(ALL, POLL_MS.waiting);

    const wishes = new Map(waiting.map((reservation) => [reservation, this.#wishOf(reservation)]));
    const sound = [...wishes.values()].filter((wish): wish is Wish => "resources" in wish);
    const outcomes = allocate(this.#providers(), all.flatMap(bookingOf), sound);
    for (const [reservation, wish] of wishes) {
      const outcome = outcomes.get(reservation.metadata.name);
      if (!("resources" in wish)) await this.#save(reservation, wish);
      else if (outcome && "provider" in outcome) await this.#book(reservation, wish, outcome.provider);
      else await this.#save(reservation, { phase: "Pending", message: outcome?.waiting });
    }
  }

  #providers(): Provider[] {
    const { directory, isFresh } = this.#options;
    const isProvider = ({ metadata, status }: Cluster): boolean =>
      metadata.labels?.[PROVIDER_LABEL] === "true" && status?.phase === "Online" && isFresh(metadata.name);
    return directory.cache
      .values()
      .filter(isProvider)
      .map(({ metadata, status }) => ({
        name: metadata.name,
        allocatable: amountsOf(status?.resources?.allocatable),
        available: amountsOf(status?.resources?.available),
        cost: status?.cost,
        lentTo: (peer) => amountsOf(lentTo(status?.resources, peer)),
      }));
  }

  /** Or the status of one that cannot be weighed. */
  #wishOf({ metadata: { name }, spec }: Reservation): Wish | Status {
    const { directory } = this.#options;
    const { requester, priority = 0, clusterSelector, clusterLabelSelector } = spec;
    try {
      const resources: Amounts = new Map();
      for (const [key, amount] of Object.entries(spec.requestedResources))
        addTo(resources, amountsOf(withShortGpu({ [key]: amount })));
      if (resources.size === 0 || [...resources.values()].some((nanos) => nanos < 0n)) {
        throw new Error("requestedResources must ask for something, and for nothing negative");
      }
      const durationMs = spec.duration === undefined ? 1000 : parseDuration(spec.duration);
      if (durationMs < 1000 || durationMs > MAX_DURATION_MS) throw new Error("duration must be between 1s and 3650d");
      const selector = compileSelector({ clusterSelector: clusterSelector ?? "*", clusterLabelSelector });
      const cluster = directory.get(requester);
      if (!cluster || cluster.spec?.revoked)
        return { phase: "Pending", message: `the requester ${requester} is not a member of the fleet` };
      const allows = (provider: string): boolean => {
        const found = directory.get(provider);
        return !!found && selector.matches({ name: provider, path: shownPath(found), labels: found.metadata.labels });
      };
      return { name, requester, priority, resources, allows };
    } catch (error) {
      return { phase: "Failed", message: messageOf(error) };
    }
  }

  async #book(reservation: Reservation, { resources }: Wish, provider: string): Promise<void> {
    const { requester, namespaces, graceSeconds = 0, duration } = reservation.spec;
    const expiresAt =
      duration === undefined ? undefined : timestamp(this.#runtime.clock.wallMs() + parseDuration(duration) + 999);
    const booked = { requester, namespaces, graceSeconds, resources: resourceListOf(resources) };
    this.#inDoubt = reservation.metadata.name;
    await this.#save(reservation, { phase: "Reserved", message: `booked in ${provider}`, provider, expiresAt, booked });
    this.#inDoubt = undefined;
  }

  /** Makes the provider's Peering follow the booking. */
  async #tend(name: string): Promise<void> {
    const { clientOf, directory } = this.#options;
    const reservation = this.#cache.get(name);
    const status = reservation?.status;
    if (!reservation || !status?.booked || status.provider === undefined) return;
    const { deletionTimestamp, finalizers = [] } = reservation.metadata;
    const isHeld = finalizers.includes(RESERVATION_FINALIZER);
    const leftMs = status.expiresAt
      ? Date.parse(status.expiresAt) + status.booked.graceSeconds * 1000 - this.#runtime.clock.wallMs()
      : Number.POSITIVE_INFINITY;
    const isLost =
      directory.get(status.provider)?.spec?.revoked || (!!deletionTimestamp && !directory.get(status.provider));
    const isEnding =
      !!deletionTimestamp || leftMs <= 0 || isLost || status.phase === "Released" || status.phase === "Failed";
    if (!isHeld) {
      if (!isEnding) await this.#hold(reservation, [...finalizers, RESERVATION_FINALIZER]);
      else if (!deletionTimestamp && bookingOf(reservation).length > 0)
        await this.#save(reservation, { ...status, phase: "Released", message: "it has ended" });
      return;
    }
    const remote = clientOf(status.provider).resource(peerings);
    const wanted = peeringFor(reservation, status.booked);
    let change: Status;
    let waitMs = POLL_MS.settling;
    try {
      if (isLost || (isEnding && !(await remote.delete(wanted.metadata.name)))) {
        const ended: Status = isLost
          ? { phase: "Failed", message: `the provider ${status.provider} was revoked` }
          : { phase: "Released", message: "it has ended" };
        const saved = await this.#save(reservation, { ...status, ...ended });
        return await this.#hold(
          saved,
          finalizers.filter((other) => other !== RESERVATION_FINALIZER),
        );
      }
      const answer = isEnding
        ? undefined
        : ((await remote.get(wanted.metadata.name)) ?? (await remote.create(wanted))).status;
      if (answer?.phase === "Accepted")
        change = {
          phase: "Active",
          message: `${status.booked.requester} has accepted the offer of ${status.provider}`,
        };
      else if (isEnding || answer?.phase === "Draining") change = { message: "it has ended, and its pods are leaving" };
      else
        change = {
          phase: "Reserved",
          message: `the offer of ${status.provider} is ${answer?.phase ?? "Pending"}: ${answer?.message ?? "it is being made"}`,
        };
      if (!isEnding && answer?.phase === "Accepted") waitMs = POLL_MS.active;
      else if (!isEnding && answer?.conditions) waitMs = POLL_MS.waiting / 2;
    } catch (error) {
      if (isConflict(error)) throw error;
      // Past its end the provider has enforced that by itself, so the room is free, and only an empty object is left there.
      if (leftMs <= 0 && deletionTimestamp)
        return this.#hold(
          reservation,
          finalizers.filter((other) => other !== RESERVATION_FINALIZER),
        );
      change = {
        ...(leftMs <= 0 && { phase: "Released" }),
        message: `cannot reach the provider ${status.provider}: ${messageOf(error).slice(0, 500)}`,
      };
      waitMs = POLL_MS.waiting;
    }
    this.#tending.addAfter(name, leftMs > 0 ? Math.min(waitMs, leftMs) : waitMs);
    await this.#save(reservation, { ...status, ...change });
  }

  async #hold(reservation: Reservation, finalizers: string[]): Promise<void> {
    await this.#objects.update({ ...reservation, metadata: { ...reservation.metadata, finalizers } });
  }

  async #save(reservation: Reservation, given: Status): Promise<Reservation> {
    const status = withoutNulls(given);
    if (isDeepStrictEqual(reservation.status, status)) return reservation;
    const saved = await this.#objects.updateStatus({ ...reservation, status });
    this.#cache.observe(saved);
    return saved;
  }
}

function bookingOf({ status }: Reservation): Booking[] {
  if (!status?.booked || status.provider === undefined || status.phase === "Released" || status.phase === "Failed")
    return [];
  return [
    { provider: status.provider, requester: status.booked.requester, resources: amountsOf(status.booked.resources) },
  ];
}

function peeringFor(
  { metadata, status }: Reservation,
  { requester, ...terms }: NonNullable<Status["booked"]>,
): Peering {
  const name = `reservation-${metadata.name.slice(0, 200).replace(/[.-]+$/, "")}-${metadata.uid?.slice(0, 8)}`;
  return { metadata: { name }, spec: { cluster: requester, ...terms, expiresAt: status?.expiresAt } };
}
