import { clusters, ROOT } from "../../src/api/cluster.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";
import { formatDuration } from "../../src/runtime/duration.ts";
import type { Site } from "../site.ts";
import { type Arena, launchArena } from "./arena.ts";
import { Deliveries } from "./deliveries.ts";
import { Dice } from "./dice.ts";
import { inflict, planFaults } from "./faults.ts";
import { PLACES, ROOT_MORTAL_FRACTION, SPARED, TILLS } from "./layout.ts";
import { memoryTrend } from "./memory.ts";
import type { Findings } from "./report.ts";
import { Writes } from "./writes.ts";

const POLL_MS = 1000;
const PROGRESS_EVERY_MS = 30_000;
/** The child of a parent that kept failing waits up to 128 heartbeats before it goes home. */
const HEAL_TIMEOUT_MS = 180_000;
const WITHOUT_DELIVERIES = "0.1.0";

export interface Settings {
  durationMs: number;
  seed: number;
  /** In place of this checkout's build. */
  release?: string | undefined;
}

/** Starts a fleet, breaks it under a flow of writes and revisions, lets it heal, and gives all that was seen. */
export async function trial(site: Site, { durationMs, seed, release }: Settings): Promise<Findings> {
  const { signal, say } = site;
  const arena = await launchArena(site, seed, release);
  const writes = new Writes(arena.client, new Dice(`${seed}/writes`), signal);
  const deliveries =
    release === WITHOUT_DELIVERIES ? undefined : new Deliveries(arena, new Dice(`${seed}/deliveries`), signal);
  await deliveries?.begin();
  if ((await heal(arena, writes, deliveries, signal)) === undefined) throw new Error("the fleet did not come online");
  say(`${arena.fleet.daemons.size} daemons are online. The faults begin.`);

  const startMs = systemClock.wallMs();
  const [outages] = await Promise.all([
    inflict(arena, planFaults(new Dice(`${seed}/faults`), durationMs), signal),
    writes.flow(durationMs),
    deliveries?.flow(durationMs),
    keepCollecting(site, writes, durationMs),
  ]);
  say("The faults are over. Waiting for every result, and for every cluster to be home.");
  const healedInMs = await heal(arena, writes, deliveries, signal);

  const trends = [ROOT, ...SPARED].map((name) => [
    name,
    memoryTrend(arena.fleet.daemon(name).records(), startMs + durationMs * ROOT_MORTAL_FRACTION, startMs + durationMs),
  ]);
  return {
    writes: writes.all,
    arrivals: Object.fromEntries([...arena.shims].map(([name, shim]) => [name, shim.arrivals])),
    outages,
    deliveries: await deliveries?.history(),
    healedInMs,
    astray: await astray(arena),
    memory: Object.fromEntries(trends),
  };
}

async function keepCollecting({ signal, say }: Site, writes: Writes, durationMs: number): Promise<void> {
  const startMs = systemClock.monotonicMs();
  let progressAtMs = PROGRESS_EVERY_MS;
  for (let elapsedMs = 0; elapsedMs < durationMs; elapsedMs = systemClock.monotonicMs() - startMs) {
    if (elapsedMs >= progressAtMs) {
      say(`${formatDuration(elapsedMs)}: ${writes.all.length} commands, ${writes.unfinished} unfinished.`);
      progressAtMs += PROGRESS_EVERY_MS;
    }
    await writes.collect();
    await sleep(systemClock, POLL_MS, signal);
  }
}

/** How long it took until all that was asked was done, and every cluster home. Undefined if that never came. */
async function heal(
  arena: Arena,
  writes: Writes,
  deliveries: Deliveries | undefined,
  signal: AbortSignal,
): Promise<number | undefined> {
  const startMs = systemClock.monotonicMs();
  // Until the root is back, the Cluster objects show the past.
  await Promise.all([...arena.fleet.daemons.values()].map((daemon) => daemon.ready()));
  while (systemClock.monotonicMs() - startMs < HEAL_TIMEOUT_MS) {
    await writes.collect();
    const isDone = writes.unfinished === 0 && ((await deliveries?.isAtRest()) ?? true);
    if (isDone && (await astray(arena)).length === 0) return systemClock.monotonicMs() - startMs;
    await sleep(systemClock, POLL_MS, signal);
  }
  return undefined;
}

async function astray({ client, fleet }: Arena): Promise<string[]> {
  const listed = await client.resource(clusters).list();
  return [...PLACES, ...TILLS]
    .filter(({ name, parent }) => {
      const status = listed.find(({ metadata }) => metadata.name === name)?.status;
      return fleet.daemon(name).exit || status?.phase !== "Online" || status.parent !== parent;
    })
    .map(({ name }) => name);
}
