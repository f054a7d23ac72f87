import { ROOT } from "../../../src/api/cluster.ts";
import { sleep, systemClock } from "../../../src/runtime/clock.ts";
import { groupBy } from "../../../src/runtime/collections.ts";
import type { Row } from "../benchmark.ts";
import { MEMBERS_SELECTOR } from "../rig.ts";
import type { Summary } from "../statistics.ts";
import { timeToCompleteMs } from "../timing.ts";
import { REQUESTS } from "../workload.ts";
import { HOSTS } from "./shape.ts";
import type { Stage } from "./stage.ts";

const DOOMED = "doomed";
/** The doomed relay has one child for each ten clusters of the fleet. */
const CLUSTERS_PER_ORPHAN = 10;

/** Kills the root, starts it again, and at once sends a read to all. */
export async function restartRoot({ context, rig, fleet, way }: Stage, usual: Summary): Promise<Row> {
  const { idleSeconds, say, signal } = context;
  say("Restarting the root.");
  const rewritten = new Set<string>();
  const offline = new Set<string>();
  const stopWatching = fleet.clusters.onChange((name, cluster) => {
    if (name !== ROOT) rewritten.add(name);
    if (cluster?.status?.phase !== "Online") offline.add(name);
  });
  const root = rig.fleet.daemon(ROOT);
  const [[listensMs, reachesAllMs], { linksLost }] = await fleet.counting(async () => {
    await root.stop("SIGKILL");
    const killedAtMs = systemClock.monotonicMs();
    const times = await Promise.all([
      root.start().then(() => systemClock.monotonicMs() - killedAtMs),
      timeToCompleteMs(way, { clusterSelector: MEMBERS_SELECTOR, ...REQUESTS.read }, fleet.size, signal),
    ]);
    // Past the minute after which a new root calls the absent offline.
    await sleep(systemClock, idleSeconds * 1000, signal);
    return times;
  });
  stopWatching();
  const overUsual = reachesAllMs / usual.median;
  return {
    clusters: fleet.size,
    listensMs,
    reachesAllMs,
    overUsual,
    markedOffline: offline.size,
    rewritten: rewritten.size,
    linksLost,
  };
}

/** Adds a relay in a process of its own with many children, kills it, and sees where they go. */
export async function killRelay({ context, rig, fleet, way }: Stage): Promise<Row> {
  const children = Math.ceil(fleet.size / CLUSTERS_PER_ORPHAN);
  context.say(`Adding a relay with ${children} children, to kill it.`);
  await rig.fleet.add({ [DOOMED]: { listen: true, shimSocket: "unused" } });
  await fleet.add(
    Array.from({ length: children }, (_, index) => ({
      name: `orphan-${index}`,
      parent: DOOMED,
      isRelay: false,
      // Not beside their adopters: a listener accepts one connection in each turn of its process's event loop.
      host: HOSTS,
    })),
  );
  const spec = { clusterSelector: "orphan-*", ...REQUESTS.read };
  await timeToCompleteMs(way, spec, children, context.signal);
  const [reachesAllMs, { linksLost }] = await fleet.counting(async () => {
    await rig.fleet.daemon(DOOMED).stop("SIGKILL");
    return timeToCompleteMs(way, spec, children, context.signal);
  });
  const adopters = groupBy(await fleet.parentsOfChildren(DOOMED), (parent) => parent);
  const shares = [...adopters.values()].map(({ length }) => length);
  return {
    children,
    reachesAllMs,
    adopters: adopters.size,
    fewestAdopted: Math.min(...shares),
    mostAdopted: Math.max(...shares),
    adoptedByRoot: adopters.get(ROOT)?.length ?? 0,
    otherLinksLost: linksLost - children,
  };
}
