import { addSimulatedNode, runSimulatedKubelet } from "../../src/playground/simulated-nodes.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";
import { launchCluster } from "../site.ts";
import type { Benchmark, Context, Row } from "./benchmark.ts";
import { OffloadPair, runtimeOf } from "./offload-pair.ts";

const PODS = 1000;
const WARM_UP_PODS = 20;
/** With 110 pods each, they hold both runs. */
const NODES = 20;
/** kube-scheduler may send 50 requests a second, and saves up to 100. After this long it has them all again. */
const REFILL_MS = 2000;

export const offloadScale: Benchmark = {
  title: "from creating many pods to seeing them all Running, on simulated nodes, in one run each way",
  run: measure,
};

async function measure(context: Context): Promise<Row[]> {
  const { signal, say } = context;
  const launch = async (name: string): Promise<string> =>
    (await launchCluster(context, name, ["kube-scheduler"])).kubeconfig;
  const pair = await OffloadPair.launch(context, { source: await launch("source"), target: await launch("target") });
  for (let number = 1; number <= NODES; number++) {
    await addSimulatedNode(pair.target, { name: `node-${number}`, allocatable: { cpu: "16", memory: "64Gi" } });
  }
  void runSimulatedKubelet(pair.target, runtimeOf(context));

  const timed = async (how: string, start: (count: number) => Promise<number>): Promise<number> => {
    say(`Starting ${PODS} pods, ${how}.`);
    await start(WARM_UP_PODS);
    await sleep(systemClock, REFILL_MS, signal);
    return start(PODS);
  };
  const directMs = await timed("directly", (count) => pair.direct(pair.target, count));
  const offloadedMs = await timed("offloaded", (count) => pair.offloaded(count));
  return [{ pods: PODS, offloadedMs, directMs, ratio: offloadedMs / directMs }];
}
