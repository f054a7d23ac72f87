import { type Lease, leases, microTime } from "../api/lease.ts";
import { type Clock, sleep } from "../runtime/clock.ts";
import { FatalError, messageOf, UsageError } from "../runtime/errors.ts";
import { type Logger, quietWarnings, type Warn } from "../runtime/log.ts";
import type { Meter } from "../runtime/meter.ts";
import { KubeClient } from "./client.ts";
import { isConflict, isNotFound } from "./errors.ts";
import type { Objects } from "./objects.ts";
import { Scope } from "./scope.ts";

const LEASE_MS = 15_000;

export interface ElectionOptions {
  client: KubeClient;
  namespace: string;
  name: string;
  identity: string;
  clock: Clock;
  log: Logger;
  signal: AbortSignal;
  meter?: Meter | undefined;
  /** Put on the Lease when it is taken, for standbys to read. */
  annotations?: Record<string, string>;
  /** Called each time that the Lease is found to be another's. */
  onStandby?: (lease: Lease) => void;
  /** How long a standby must see the Lease unchanged before it takes it. */
  leaseMs?: number;
  /** How long the leader goes on without a renewal. The rest of `leaseMs` is the time that its work has to stop. */
  renewMs?: number;
  /** How often a standby looks. The leader renews half as often. */
  retryMs?: number;
}

/**
 * Runs `work` whenever this process holds the Lease, and stands by in between. Work must end soon after its signal
 * aborts. When `signal` aborts, or work ends of its own accord, the Lease is released and `lead` ends as work did.
 *
 * A Lease is not a fence: a paused leader learns of its loss only on waking, so its writes need compare-and-swap.
 */
export async function lead(options: ElectionOptions, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const candidate = new Candidate(options);
  try {
    while (!options.signal.aborted) {
      const hold = await candidate.acquire();
      if (hold && (await candidate.serve(hold, work)) === "finished") return;
    }
  } finally {
    await candidate.release();
  }
}

interface Hold {
  lease: Lease;
  /** Counted from before the write was sent, so that it passes before any standby's count does. */
  untilMs: number;
}

/** Times in the Lease are for people. Every judgement here is made on the local monotonic clock. */
class Candidate {
  readonly #options: Required<Omit<ElectionOptions, "meter">>;
  readonly #leases: Objects<Lease>;
  readonly #warn: Warn;
  /** The `acquireTime` of our latest claim. It tells us from another process that was given the same identity. */
  #claim: string | undefined;
  #rival: { lease: Lease; expiresAtMs: number } | undefined;

  constructor(options: ElectionOptions) {
    const { leaseMs = LEASE_MS, renewMs = (leaseMs * 2) / 3, retryMs = renewMs / 10 } = options;
    if (!(2 * retryMs < renewMs && renewMs < leaseMs)) {
      throw new RangeError("leader election needs 2 * retryMs < renewMs < leaseMs");
    }
    this.#options = { annotations: {}, onStandby: () => {}, ...options, leaseMs, renewMs, retryMs };
    // The caller's client may be aborted at shutdown, just when the Lease has to be released.
    const { connection, random } = options.client;
    const client = new KubeClient(connection, { clock: options.client.clock, random, meter: options.meter });
    // One request that hangs must leave time for another.
    this.#leases = client.resource(leases, options.namespace).within({ timeoutMs: renewMs / 2 });
    this.#warn = quietWarnings(options.log, options.clock);
  }

  /** Waits for the Lease. Undefined if the signal aborts first. */
  async acquire(): Promise<Hold | undefined> {
    const { clock, signal, name, retryMs } = this.#options;
    while (!signal.aborted) {
      let waitMs = retryMs;
      try {
        const lease = await this.#leases.within({ signal }).get(name);
        const takenForMs = this.#takenForMs(lease);
        if (takenForMs <= 0) {
          const hold = await this.#take(lease);
          if (clock.monotonicMs() < hold.untilMs && !signal.aborted) return hold;
        } else {
          if (lease) this.#options.onStandby(lease);
          waitMs = Math.min(retryMs, takenForMs);
        }
      } catch (error) {
        if (!signal.aborted && !isConflict(error)) {
          this.#warn({ lease: name, cause: messageOf(error) }, "cannot stand for leader; trying again");
        }
      }
      await sleep(clock, waitMs, signal);
    }
    return undefined;
  }

  /** One term as leader. The Lease is renewed until work has ended, so a slow shutdown stays the only leader. */
  async serve(hold: Hold, work: (signal: AbortSignal) => Promise<void>): Promise<"finished" | "stopped"> {
    const { log, signal, name, identity } = this.#options;
    const tenure = new Scope();
    const term = new Scope(signal, tenure.signal);
    const renewing = this.#keepRenewing(hold, tenure);
    log.info({ lease: name, identity }, "leading");
    try {
      await work(term.signal);
      return term.signal.aborted ? "stopped" : "finished";
    } catch (error) {
      // Work that is told to stop often does so by throwing from whatever it was waiting for.
      if (!term.signal.aborted || error instanceof FatalError || error instanceof UsageError) throw error;
      log.debug({ lease: name, cause: messageOf(error) }, "the leader's work was cut short");
      return "stopped";
    } finally {
      if (tenure.signal.aborted) log.warn({ lease: name, cause: messageOf(tenure.signal.reason) }, "no longer leading");
      tenure.abort();
      await renewing;
    }
  }

  /** Lets a standby take over at once. If this fails, the Lease simply runs out. */
  async release(): Promise<void> {
    if (this.#claim === undefined) return;
    const { log, name } = this.#options;
    // A renewal that was cut short may still land between the read and the write, but only once.
    for (let attempt = 1; attempt <= 2; attempt++) {
      try {
        const lease = await this.#leases.get(name);
        if (this.#isOurs(lease)) await this.#leases.update({ ...lease, spec: { ...lease.spec, holderIdentity: "" } });
        return;
      } catch (error) {
        if (isConflict(error)) continue;
        log.warn({ lease: name, cause: messageOf(error) }, "cannot release the lease; a standby must wait it out");
        return;
      }
    }
  }

  #takenForMs(lease: Lease | undefined): number {
    const { clock, log, name, leaseMs } = this.#options;
    // Deleting the Lease does not stop its holder, so the last sighting still counts.
    if (!lease) return this.#rival ? this.#rival.expiresAtMs - clock.monotonicMs() : 0;
    const leader = lease.spec?.holderIdentity;
    if (!leader || this.#isOurs(lease)) return 0;
    const seen = this.#rival?.lease;
    if (leader !== seen?.spec?.holderIdentity) log.info({ lease: name, leader }, "standing by");
    if (!this.#rival || lease.metadata.resourceVersion !== seen?.metadata.resourceVersion) {
      const seconds = lease.spec?.leaseDurationSeconds;
      this.#rival = { lease, expiresAtMs: clock.monotonicMs() + (seconds ? seconds * 1000 : leaseMs) };
    }
    return this.#rival.expiresAtMs - clock.monotonicMs();
  }

  async #take(old: Lease | undefined): Promise<Hold> {
    const { clock, name, identity, leaseMs, renewMs } = this.#options;
    const untilMs = clock.monotonicMs() + renewMs;
    const transitions = old ? (old.spec?.leaseTransitions ?? 0) + (this.#isOurs(old) ? 0 : 1) : 0;
    const now = microTime(clock.wallMs());
    if (!this.#isOurs(old)) this.#claim = now;
    const spec = {
      holderIdentity: identity,
      leaseDurationSeconds: Math.ceil(leaseMs / 1000),
      acquireTime: this.#claim,
      renewTime: now,
      leaseTransitions: transitions,
    };
    const annotations = { ...old?.metadata.annotations, ...this.#options.annotations };
    const claimed = { ...old, metadata: { ...old?.metadata, name, annotations }, spec };
    // Not under the signal: a claim that lands unseen could not be released.
    const lease = await (old ? this.#leases.update(claimed) : this.#leases.create(claimed));
    this.#rival = undefined;
    return { lease, untilMs };
  }

  /** Aborts `tenure` when the Lease is lost. The deadline is a timer of its own, so no hung request can delay it. */
  async #keepRenewing(first: Hold, tenure: Scope): Promise<void> {
    const { clock, name, renewMs, retryMs } = this.#options;
    const { signal } = tenure;
    const objects = this.#leases.within({ signal });
    const holdUntil = (untilMs: number): void =>
      tenure.setDeadline(clock, untilMs - clock.monotonicMs(), "the lease could not be renewed in time");
    holdUntil(first.untilMs);
    // Unknown after a failure, as the write may have landed all the same.
    let known: Lease | undefined = first.lease;
    for (;;) {
      await sleep(clock, known ? 2 * retryMs : retryMs, signal);
      if (signal.aborted) return;
      try {
        const lease: Lease | undefined = known ?? (await objects.get(name));
        if (!this.#isOurs(lease)) return tenure.abort(new Error("the lease was taken or deleted"));
        const untilMs = clock.monotonicMs() + renewMs;
        known = await objects.update({ ...lease, spec: { ...lease.spec, renewTime: microTime(clock.wallMs()) } });
        holdUntil(untilMs);
      } catch (error) {
        known = undefined;
        if (signal.aborted || isConflict(error) || isNotFound(error)) continue;
        this.#warn({ lease: name, cause: messageOf(error) }, "cannot renew the lease; trying again");
      }
    }
  }

  #isOurs(lease: Lease | undefined): lease is Lease & { spec: object } {
    return (
      this.#claim !== undefined &&
      lease?.spec?.holderIdentity === this.#options.identity &&
      lease.spec.acquireTime === this.#claim
    );
  }
}
