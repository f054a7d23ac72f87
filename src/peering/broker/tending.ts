import { GROUP } from "../../api/kind.ts";
import { firstUidOf } from "../../api/meta.ts";
import {
  PEERING_DRAIN_SECONDS,
  type Peering,
  peerings,
  RESERVATION_LABEL,
  type Reservation,
} from "../../api/peering.ts";
import { hasFinalizer, setFinalizer } from "../../kube/finalizers.ts";
import type { Objects } from "../../kube/objects.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type Book, hasEnded, type Status } from "./book.ts";
import { type Providers, peeringNameOf, REQUEST_TIMEOUT_MS, type Sweeper, UNREACHABLE_MS } from "./sweeping.ts";

/** Holds a Reservation, and so its booking, until its Peering is gone. */
export const RESERVATION_FINALIZER = `${GROUP}/reservation`;
const POLL_MS = { settling: 500, unaccepted: 2500, unreachable: UNREACHABLE_MS, active: 30_000 };
const RELEASED: Status = { phase: "Released", message: "it has ended" };
const LEAVING: Status = { message: "it has ended, and its pods are leaving" };

/** What to show, and when to look again. Without `waitMs` there is no Peering left to look after. */
interface Step {
  change: Status;
  waitMs?: number;
  /** The Peering may still be there, for the sweeper to remove. */
  isLeftBehind?: boolean;
}

/** Makes each provider's Peering follow its booking, and the Reservation's phase follow the Peering. */
export class Tender {
  readonly #book: Book;
  readonly #options: Providers;
  readonly #runtime: Runtime;
  readonly #queue: WorkQueue;
  readonly #sweeper: Sweeper;

  constructor(book: Book, sweeper: Sweeper, options: Providers, runtime: Runtime) {
    this.#book = book;
    this.#options = options;
    this.#runtime = runtime;
    this.#sweeper = sweeper;
    const reconcile = (name: string): Promise<void> => this.#tend(name);
    this.#queue = new WorkQueue({ ...runtime, name: "reservations", concurrency: 16, reconcile });
    book.cache.onChange((name, current, previous) => {
      const hasGone = previous && (current && firstUidOf(current)) !== firstUidOf(previous);
      if (hasGone && !hasEnded(previous.status ?? {})) this.#sweeper.cleanUpAfter(previous);
      this.#queue.add(name);
    });
    options.directory.cache.onChange((cluster, current, previous) => {
      if (current?.status?.phase === previous?.status?.phase && current?.spec?.revoked === previous?.spec?.revoked)
        return;
      for (const { metadata, status } of book.cache.values())
        if (status?.provider === cluster || status?.booked?.requester === cluster) this.#queue.add(metadata.name);
    });
  }

  async #tend(name: string): Promise<void> {
    // Until then, every provider would seem to be gone.
    await this.#options.directory.cache.whenSynced();
    const reservation = this.#book.cache.get(name);
    const status = reservation?.status;
    if (!reservation || !status?.booked || status.provider === undefined) return;
    const closesInMs = status.expiresAt
      ? Date.parse(status.expiresAt) - this.#runtime.clock.wallMs()
      : Number.POSITIVE_INFINITY;
    const overInMs = closesInMs + status.booked.graceSeconds * 1000;

    if (!hasFinalizer(reservation, RESERVATION_FINALIZER)) {
      if (hasEnded(status)) return;
      if (!reservation.metadata.deletionTimestamp) return this.#setFinalizer(reservation, "present");
      // It has no Peering yet, or our finalizer was stripped and another holds it.
      this.#sweeper.cleanUpAfter(reservation);
      await this.#book.save(reservation, { ...status, ...RELEASED });
      return;
    }
    const wanted = peeringFor(reservation, status.booked);
    const { change, waitMs, isLeftBehind } = await this.#step(reservation, status.provider, wanted, overInMs);
    if (isLeftBehind) this.#sweeper.cleanUpAfter(reservation);
    // It went while its Peering was being made, and the sweep for that may have come too early.
    const latest = this.#book.cache.get(name);
    if ((latest && firstUidOf(latest)) !== firstUidOf(reservation)) return this.#sweeper.cleanUpAfter(reservation);
    if (waitMs !== undefined)
      this.#queue.addAfter(name, Math.min(waitMs, ...[closesInMs, overInMs].filter((inMs) => inMs > 0)));
    const saved = await this.#book.save(reservation, { ...status, ...change });
    if (waitMs === undefined) await this.#setFinalizer(saved, "absent");
  }

  async #step(
    { metadata, status = {} }: Reservation,
    provider: string,
    wanted: Peering,
    overInMs: number,
  ): Promise<Step> {
    const { directory, clientOf } = this.#options;
    const isDeleted = !!metadata.deletionTimestamp;
    const requester = status.booked?.requester ?? "";
    const isExpelled = directory.get(requester)?.spec?.revoked === true;
    const isEnding = isDeleted || overInMs <= 0 || isExpelled || hasEnded(status);
    const released = isExpelled ? { ...RELEASED, message: `the requester ${requester} was revoked` } : RELEASED;
    const cluster = directory.get(provider);
    if (cluster?.spec?.revoked)
      return { change: isEnding ? released : { phase: "Failed", message: `the provider ${provider} was revoked` } };
    // A provider whose Cluster was deleted may come back with its Peering, so the booking stands while it is wanted.
    if (!cluster && isEnding) return { change: released, isLeftBehind: true };
    try {
      const remote = clientOf(provider).resource(peerings).within({ timeoutMs: REQUEST_TIMEOUT_MS });
      if (!isEnding) return await follow(remote, wanted, provider);
      if (isExpelled) await forgoDrain(remote, wanted.metadata.name);
      const wasThere = await remote.delete(wanted.metadata.name);
      if (!wasThere) return { change: released };
      // A budget may hold the drain for minutes.
      const deletedAgoMs = this.#runtime.clock.wallMs() - Date.parse(metadata.deletionTimestamp ?? "") || 0;
      const isSlow = Math.max(deletedAgoMs, -overInMs) > REQUEST_TIMEOUT_MS;
      return { change: LEAVING, waitMs: isSlow ? POLL_MS.unaccepted : POLL_MS.settling };
    } catch (error) {
      // A provider enforces the end by itself, so after the drain the room is free, and only an expired object is left.
      if (overInMs <= -PEERING_DRAIN_SECONDS * 1000) return { change: RELEASED, isLeftBehind: true };
      const message = `cannot reach the provider ${provider}: ${messageOf(error).slice(0, 500)}`;
      return { change: { message }, waitMs: POLL_MS.unreachable };
    }
  }

  async #setFinalizer(reservation: Reservation, wanted: "present" | "absent"): Promise<void> {
    await setFinalizer(this.#book.objects, this.#book.cache, reservation, RESERVATION_FINALIZER, wanted);
  }
}

async function follow(remote: Objects<Peering>, wanted: Peering, provider: string): Promise<Step> {
  const { status } = (await remote.get(wanted.metadata.name)) ?? (await remote.create(wanted));
  const { phase = "Pending", message, conditions } = status ?? {};
  if (phase === "Draining" || phase === "Expired") return { change: LEAVING, waitMs: POLL_MS.unaccepted };
  const shown = `the offer of ${provider} is ${phase}${message ? `: ${message.slice(0, 1000)}` : ""}`;
  if (phase === "Accepted") return { change: { phase: "Active", message: shown }, waitMs: POLL_MS.active };
  // It has conditions once the provider has tried to deliver it. From then on it may be waiting for a person.
  return { change: { phase: "Reserved", message: shown }, waitMs: conditions ? POLL_MS.unaccepted : POLL_MS.settling };
}

/** A requester that was revoked can evict nothing. */
async function forgoDrain(remote: Objects<Peering>, name: string): Promise<void> {
  const stored = await remote.get(name);
  if (stored && stored.spec.drainSeconds !== 0)
    await remote.update({ ...stored, spec: { ...stored.spec, drainSeconds: 0 } });
}

function peeringFor(reservation: Reservation, { requester, ...terms }: NonNullable<Status["booked"]>): Peering {
  const labels = { [RESERVATION_LABEL]: firstUidOf(reservation) };
  const spec = { cluster: requester, ...terms, expiresAt: reservation.status?.expiresAt };
  return { metadata: { name: peeringNameOf(reservation), labels }, spec };
}
