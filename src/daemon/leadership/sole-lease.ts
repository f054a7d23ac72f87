/**
 * The Lease of a daemon that has no replicas. Unlike a leader, its holder goes on when it cannot renew, and a successor
 * does not wait for it to run out. It finds out whether the holder lives: on the same machine from a lock, and from
 * elsewhere by a knock, which is an annotation that a live holder takes off.
 */
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { ROOT } from "../../api/cluster.ts";
import { GROUP } from "../../api/kind.ts";
import { type Lease, leases, microTime } from "../../api/lease.ts";
import { KubeClient } from "../../kube/client.ts";
import { isConflict } from "../../kube/errors.ts";
import { Informer } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { type Sighting, sightLease, soleLeaseName } from "../../kube/presence.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { chore } from "../../runtime/chore.ts";
import { sleep } from "../../runtime/clock.ts";
import { FatalError, messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { Troubles } from "../../runtime/troubles.ts";
import { type DaemonOptions, isOrigin } from "../options.ts";
import { holderOf, lock, lockScope } from "./local-lock.ts";

export const KNOCK_ANNOTATION = `${GROUP}/knock`;
const SCOPE_ANNOTATION = `${GROUP}/machine`;
const PROCESS_ANNOTATION = `${GROUP}/process`;
const HEARTBEATS_PER_RENEWAL = 4;
const RENEWALS_PER_DURATION = 3;
export const KNOCK_MS = 2000;
/** Often enough to answer a knock in time. */
const UNWATCHED_POLL_MS = KNOCK_MS / 4;
const POLL_MS = 100;
const RELEASE_MS = 1000;

export function thisProcess(): string {
  return `process ${process.pid} on ${hostname()}`;
}

export function alreadyRunning(name: string, holder: string): FatalError {
  return new FatalError(
    `the daemon of ${name} is already running, as ${holder}; stop that one first, or give each --leader-election`,
  );
}

export class SoleLease {
  readonly #options: DaemonOptions;
  readonly #runtime: Runtime;
  readonly #client: KubeClient;
  readonly #leases: Objects<Lease>;
  readonly #name: string;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #acquireTime: string;
  /** Only a daemon that may keep Cluster objects has readers to show that it runs. The others write nothing when idle. */
  readonly #renewMs: number | undefined;
  #scope: string | undefined;

  constructor(options: DaemonOptions, { connection }: KubeClient, runtime: Runtime) {
    this.#options = options;
    this.#runtime = runtime;
    this.#client = new KubeClient(connection, runtime);
    this.#leases = this.#client.resource(leases, options.namespace);
    this.#name = soleLeaseName(options.name);
    this.#acquireTime = microTime(runtime.clock.wallMs());
    const keepsClusters = options.name === ROOT || isOrigin(options);
    this.#renewMs = keepsClusters ? HEARTBEATS_PER_RENEWAL * options.heartbeatMs : undefined;
  }

  /** Who holds it, if that is another daemon and it lives. */
  async rival(): Promise<string | undefined> {
    const sighting = await this.#sight();
    return sighting && (await this.#hasLiveRival(sighting)) ? describe(sighting.lease) : undefined;
  }

  /** Throws a FatalError if another daemon has it. The lock is held until `held` aborts. */
  async acquire(held: AbortSignal): Promise<void> {
    if ((await lock(this.#identity, thisProcess(), held)) !== "no locks") this.#scope = lockScope();
    for (;;) {
      const sighting = await this.#sight();
      if (sighting && (await this.#hasLiveRival(sighting))) throw this.#refusal(sighting.lease);
      try {
        return await this.#write(sighting?.lease);
      } catch (error) {
        if (!isConflict(error)) throw error;
      }
    }
  }

  /** Renews it and answers knocks, until the signal aborts. If two daemons come to run, the later one gives way. */
  keep(giveWay: (error: FatalError) => void): void {
    const runtime = { ...this.#runtime, troubles: undefined };
    const reconcile = async (): Promise<void> => {
      const sighting = await this.#sight();
      const isSenior = (sighting?.lease.spec?.acquireTime ?? "") <= this.#acquireTime;
      if (sighting && isSenior && (await this.#hasLiveRival(sighting))) giveWay(this.#refusal(sighting.lease));
      else await this.#write(sighting?.lease);
    };
    const queue = new WorkQueue({ ...runtime, name: "lease", rate: { perSecond: 5, burst: 10 }, reconcile });
    const notice = (lease: Lease | undefined): void => {
      if (!this.#isOurs(lease) || lease?.metadata.annotations?.[KNOCK_ANNOTATION]) queue.add(this.#name);
    };
    const troubles = new Troubles(runtime.clock);
    const cache = new Informer(this.#leases, { ...runtime, troubles, fieldSelector: `metadata.name=${this.#name}` });
    cache.onChange((_key, lease) => notice(lease));
    const pollIfRefused = async (): Promise<void> => {
      if (troubles.lasting(0).some(({ isOutage }) => !isOutage)) notice(await this.#leases.get(this.#name));
    };
    void chore("read the Lease", UNWATCHED_POLL_MS, runtime, pollIfRefused).repeat();
    if (this.#renewMs) void chore("renew the Lease", this.#renewMs, runtime, reconcile).repeat();
  }

  async release(): Promise<void> {
    const { clock, log } = this.#runtime;
    const { connection, random } = this.#client;
    const client = new KubeClient(connection, { clock, random, signal: AbortSignal.timeout(RELEASE_MS) });
    const objects = client.resource(leases, this.#options.namespace);
    try {
      const lease = await objects.get(this.#name);
      const spec = { ...lease?.spec, holderIdentity: "", renewTime: microTime(clock.wallMs()) };
      if (lease && this.#isOurs(lease)) await objects.update({ ...lease, spec });
    } catch (error) {
      log.debug({ cause: messageOf(error) }, "cannot release the Lease");
    }
  }

  /** After a knock that no one answered, the sighting has the Lease as the knock left it. */
  async #hasLiveRival(sighting: Sighting): Promise<boolean> {
    const { clock, signal } = this.#runtime;
    const { metadata, spec } = sighting.lease;
    if (!spec?.holderIdentity || this.#isOurs(sighting.lease)) return false;
    const scope = metadata.annotations?.[SCOPE_ANNOTATION];
    if (scope && scope === lockScope()) return (await holderOf(spec.holderIdentity)) !== undefined;
    if (!sighting.isHeld) return false;

    const annotations = { ...metadata.annotations, [KNOCK_ANNOTATION]: this.#identity };
    sighting.lease = await this.#leases.update({ ...sighting.lease, metadata: { ...metadata, annotations } });
    const { renewTime } = sighting.lease.spec ?? {};
    for (const untilMs = clock.monotonicMs() + KNOCK_MS; clock.monotonicMs() < untilMs; ) {
      await sleep(clock, POLL_MS, signal);
      const lease = await this.#leases.get(this.#name);
      if (!lease) return false;
      sighting.lease = lease;
      if (!lease.spec?.holderIdentity) return false;
      if (lease.spec.renewTime !== renewTime) return true;
    }
    return false;
  }

  /** A compare-and-swap, so that of two which start together only one succeeds. */
  async #write(old: Lease | undefined): Promise<void> {
    const annotations = { [PROCESS_ANNOTATION]: thisProcess(), [SCOPE_ANNOTATION]: this.#scope ?? "" };
    const lease = {
      metadata: { name: this.#name, resourceVersion: old?.metadata.resourceVersion, annotations },
      spec: {
        holderIdentity: this.#identity,
        acquireTime: this.#acquireTime,
        renewTime: microTime(this.#runtime.clock.wallMs()),
        leaseDurationSeconds: this.#renewMs && Math.ceil((RENEWALS_PER_DURATION * this.#renewMs) / 1000),
      },
    };
    await (old ? this.#leases.update(lease) : this.#leases.create(lease));
  }

  #sight(): Promise<Sighting | undefined> {
    return sightLease(this.#client, this.#options.namespace, this.#name);
  }

  #isOurs(lease: Lease | undefined): boolean {
    return lease?.spec?.holderIdentity === this.#identity;
  }

  #refusal(lease: Lease): FatalError {
    return alreadyRunning(this.#options.name, describe(lease));
  }
}

function describe({ metadata, spec }: Lease): string {
  const since = spec?.acquireTime?.replace(/\.\d+Z$/, "Z");
  return `${metadata.annotations?.[PROCESS_ANNOTATION] ?? spec?.holderIdentity} since ${since}`.replace(/[^ -~]/g, "");
}
