/** Without leader election, a daemon makes sure that it is the only one before it touches anything. */
import { existsSync } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { ROOT } from "../../api/cluster.ts";
import { KubeClient } from "../../kube/client.ts";
import { isForbidden, isNotFound } from "../../kube/errors.ts";
import { CLUSTER_ANNOTATION, ELECTION_LEASE, sightLease } from "../../kube/presence.ts";
import { Scope } from "../../kube/scope.ts";
import { chore } from "../../runtime/chore.ts";
import { sleep } from "../../runtime/clock.ts";
import { FatalError, messageOf } from "../../runtime/errors.ts";
import { keepTrying } from "../../runtime/retry.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { DirectoryStore } from "../../state/directory-store.ts";
import type { DaemonOptions } from "../options.ts";
import { holderOf, lock } from "./local-lock.ts";
import { alreadyRunning, SoleLease, thisProcess } from "./sole-lease.ts";

const POLL_MS = 250;

/** Runs `work`, unless another daemon runs as this cluster or on this state. That is a FatalError, which names it. */
export async function runAlone(
  options: DaemonOptions,
  client: KubeClient | undefined,
  runtime: Runtime,
  work: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  // The locks outlast the signal, by the time that draining takes.
  const locks = new Scope();
  const term = new Scope(runtime.signal);
  let lease: SoleLease | undefined;
  try {
    if (options.stateDir !== undefined) await lockDirectory(options.stateDir, options.name, locks.signal);
    lease = client && (await takeLease(options, client, { ...runtime, signal: term.signal }, locks.signal));
    const giveWay = (error: FatalError): void => term.abort(error);
    lease?.keep(giveWay);
    if (client && lease) watchForLeader(options, client, { ...runtime, signal: term.signal }, giveWay);
    await work(term.signal);
    if (!runtime.signal.aborted) term.signal.throwIfAborted();
  } catch (error) {
    throw term.signal.reason instanceof FatalError ? term.signal.reason : error;
  } finally {
    term.abort();
    await lease?.release();
    locks.abort();
  }
}

async function lockDirectory(path: string, name: string, held: AbortSignal): Promise<void> {
  // To open one that exists would remove its daemon's drafts.
  if (!existsSync(path)) await DirectoryStore.open(path);
  const { dev, ino } = await stat(path);
  const key = `${dev}:${ino}:${await realpath(path)}`;
  if ((await lock(key, `the daemon of ${name}, as ${thisProcess()}`, held)) !== "taken") return;
  const holder = (await holderOf(key)) || "a daemon that does not answer";
  throw new FatalError(`--state-dir ${path} is in use: already running there is ${holder}; stop that one first`);
}

function takeLease(
  options: DaemonOptions,
  client: KubeClient,
  runtime: Runtime,
  held: AbortSignal,
): Promise<SoleLease | undefined> {
  const lease = new SoleLease(options, client, runtime);
  const reader = new KubeClient(client.connection, runtime);
  return keepTrying("look for another daemon", runtime, async () => {
    try {
      await refuseLeader(options, reader, runtime);
      await lease.acquire(held);
      return lease;
    } catch (error) {
      // A right that is missing must not keep a cluster out of the tree, through which it could be granted.
      if (!isForbidden(error) && !isNotFound(error)) throw error;
      runtime.log.warn({ cause: messageOf(error) }, "cannot hold a Lease, so a second daemon would go unnoticed");
      return undefined;
    }
  });
}

/** A replica takes the lead if this daemon is frozen or cut off for long enough, and does not look back. */
function watchForLeader(
  options: DaemonOptions,
  client: KubeClient,
  runtime: Runtime,
  giveWay: (error: FatalError) => void,
): void {
  const reader = new KubeClient(client.connection, runtime);
  const look = (): Promise<void> =>
    refuseLeader(options, reader, runtime).catch((error: unknown) => {
      if (error instanceof FatalError) giveWay(error);
      else runtime.log.debug({ cause: messageOf(error) }, "cannot look for a leader");
    });
  void chore("look for a leader", options.heartbeatMs, runtime, look).repeat();
}

/** A leader renews every few seconds, so its Lease soon either changes or runs out. */
async function refuseLeader(options: DaemonOptions, client: KubeClient, { clock, signal }: Runtime): Promise<void> {
  const { name, namespace, stateDir, standalone } = options;
  const sharesState = name === ROOT || (stateDir === undefined && !standalone);
  let first: string | undefined;
  for (;;) {
    const sighting = await sightLease(client, namespace, ELECTION_LEASE);
    if (!sighting?.isHeld) return;
    const { metadata, spec } = sighting.lease;
    const cluster = metadata.annotations?.[CLUSTER_ANNOTATION];
    if (!spec?.leaseDurationSeconds || (cluster === undefined ? !sharesState : cluster !== name)) return;
    first ??= spec.renewTime;
    if (spec.renewTime !== first) throw alreadyRunning(name, `the leader ${JSON.stringify(spec.holderIdentity)}`);
    await sleep(clock, POLL_MS, signal);
  }
}
