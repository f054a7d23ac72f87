import { ROOT } from "../../../src/api/cluster.ts";
import { sleep, systemClock } from "../../../src/runtime/clock.ts";
import { apiWrites } from "../api-writes.ts";
import type { Row } from "../benchmark.ts";
import { cpuMs, residentBytes } from "../process-figures.ts";
import type { Stage } from "./stage.ts";

/** What the fleet costs while nothing happens. `emptyBytes` is the root's resident size before anyone joined. */
export async function measureIdle({ context, rig, fleet }: Stage, emptyBytes: number): Promise<Row> {
  const { pid } = rig.fleet.daemon(ROOT);
  const { idleSeconds, say, signal } = context;
  say(`Doing nothing for ${idleSeconds} s.`);
  const [writesBefore, cpuBeforeMs] = [await apiWrites(rig.client), cpuMs(pid)];
  const startMs = systemClock.monotonicMs();
  const [, counts] = await fleet.counting(() => sleep(systemClock, idleSeconds * 1000, signal));
  const seconds = (systemClock.monotonicMs() - startMs) / 1000;
  return {
    clusters: fleet.size,
    rootCpuPercent: (cpuMs(pid) - cpuBeforeMs) / seconds / 10,
    apiWrites: (await apiWrites(rig.client)) - writesBefore,
    membersCpuPercent: counts.cpuMs / seconds / 10,
    linksLost: counts.linksLost,
    linkBitsPerSecond: (counts.linkBytes * 8) / seconds / fleet.size,
    rootMebibytes: residentBytes(pid) / 2 ** 20,
    rootKibibytesPerCluster: (residentBytes(pid) - emptyBytes) / 1024 / fleet.size,
  };
}
