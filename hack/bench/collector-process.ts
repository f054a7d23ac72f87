// A collector alone in a process, so that the memory and CPU time that it reports are its own.
import { pino } from "pino";
import { Collector } from "../../src/advertise/collector.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { systemClock } from "../../src/runtime/clock.ts";

export interface Reading {
  /** Since the last reading. */
  cpuMicroseconds: number;
  /** What the first list left behind. */
  grownBytes: number;
  allocatedCpu: string;
}

function liveBytes(): number {
  if (!globalThis.gc) throw new Error("this needs --expose-gc");
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** Reports once it has listed, and then after every so many changes. */
async function main(kubeconfig: string, changesPerReading: number): Promise<void> {
  const client = new KubeClient(loadKubeconfig({ path: kubeconfig }));
  const log = pino({ level: "warn" }, process.stderr);
  const { signal } = new AbortController();
  const bytesBefore = liveBytes();
  let since = process.cpuUsage();
  const collector = new Collector(client, { clock: systemClock, log, signal, random: Math.random });
  await collector.synced;
  await new Promise(setImmediate);
  const grownBytes = liveBytes() - bytesBefore;

  const report = (): void => {
    const { user, system } = process.cpuUsage(since);
    const allocatedCpu = String(collector.resources().allocated?.cpu);
    process.send?.({ cpuMicroseconds: user + system, grownBytes, allocatedCpu } satisfies Reading);
    since = process.cpuUsage();
  };
  let changes = 0;
  collector.onChange.add(() => {
    if (++changes % changesPerReading === 0) report();
  });
  report();
}

process.on("disconnect", () => process.exit());
await main(String(process.argv[2]), Number(process.argv[3]));
