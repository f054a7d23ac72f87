import { join } from "node:path";
import { ROOT } from "../../src/api/cluster.ts";
import { configMaps, namespaces } from "../../src/api/core.ts";
import type { KubeObject } from "../../src/api/meta.ts";
import { advertisementPolicies, POLICY_NAME, peerings } from "../../src/api/peering.ts";
import { clusterRoleBindings } from "../../src/api/rbac.ts";
import { clusterTargets } from "../../src/api/target.ts";
import { isReady, type Node, nodes } from "../../src/api/workloads.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import { Informer } from "../../src/kube/informer.ts";
import { LocalFleet } from "../../src/playground/local-fleet.ts";
import { addSimulatedNode } from "../../src/playground/simulated-nodes.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";
import { launchCluster } from "../site.ts";
import type { Benchmark, Context, Row } from "./benchmark.ts";
import { runtimeOf } from "./offload-pair.ts";
import { cpuMeter } from "./process-figures.ts";
import { EXECUTABLE, until } from "./rig.ts";
import { interleave, summarize } from "./statistics.ts";

const PROVIDER = "paris";
const NAMESPACE = "batch";
const VIRTUAL_NODE = `cluster-target-peer-${PROVIDER}`;
/** Lets the last sample's clean-up end, so that it slows neither contender. */
const SETTLE_MS = 100;

export const peering: Benchmark = {
  title: "from creating a Peering to seeing its virtual node Ready, beside one write from create to watch event",
  run: measure,
};

async function measure(context: Context): Promise<Row[]> {
  const { signal } = context;
  const { consumer, provider, apiServers, daemons } = await launch(context);
  const nodeCache = new Informer(consumer.resource(nodes), runtimeOf(context));
  const files = consumer.resource(configMaps, "default");
  const fileCache = new Informer(files, runtimeOf(context));
  await Promise.all([nodeCache.whenSynced(), fileCache.whenSynced()]);
  const isOffered = (node: Node): boolean =>
    node.metadata.name === VIRTUAL_NODE && isReady(node) && node.status?.allocatable?.cpu === "2";
  const isGone = async (): Promise<boolean> => {
    const bindings = await provider.resource(clusterRoleBindings).list();
    const lists = await Promise.all([provider.resource(peerings).list(), consumer.resource(clusterTargets).list()]);
    const isBound = bindings.some(({ metadata }) => metadata.name.endsWith(`:peer-${ROOT}`));
    return !isBound && lists.flat().length === 0 && !nodeCache.get(VIRTUAL_NODE);
  };

  let writes = 0;
  const cpu = { apiServersMs: [] as number[], daemonsMs: [] as number[] };
  const contenders = {
    async peering(): Promise<number> {
      const object = { metadata: { name: ROOT }, spec: { cluster: ROOT, sharePercent: 50, namespaces: [NAMESPACE] } };
      await sleep(systemClock, SETTLE_MS, signal);
      const meters = { apiServers: cpuMeter(apiServers, 1), daemons: cpuMeter(daemons, 1) };
      const onSeen = (): void => {
        cpu.apiServersMs.push(meters.apiServers());
        cpu.daemonsMs.push(meters.daemons());
      };
      const create = (): Promise<unknown> => provider.resource(peerings).create(object);
      const tookMs = await timeUntilSeen(nodeCache, isOffered, create, signal, onSeen);
      await provider.resource(peerings).delete(ROOT);
      await until("nothing is left of the Peering", signal, isGone);
      return tookMs;
    },
    async write(): Promise<number> {
      await sleep(systemClock, SETTLE_MS, signal);
      const name = `write-${++writes}`;
      const create = (): Promise<unknown> => files.create({ metadata: { name } });
      return timeUntilSeen(fileCache, ({ metadata }) => metadata.name === name, create, signal);
    },
  };
  await interleave(context.warmUp, contenders);
  const samples = await interleave(context.rounds, contenders);
  const [peeringMs, writeMs] = [summarize(samples.peering), summarize(samples.write)];
  const meanOf = (all: number[]): number => all.slice(context.warmUp).reduce((sum, ms) => sum + ms) / context.rounds;
  const cpuTimes = { apiServersCpuMs: meanOf(cpu.apiServersMs), daemonsCpuMs: meanOf(cpu.daemonsMs) };
  return [{ peeringMs, writeMs, ratio: peeringMs.median / writeMs.median, ...cpuTimes }];
}

interface Pair {
  consumer: KubeClient;
  provider: KubeClient;
  /** Process IDs. */
  apiServers: number[];
  daemons: number[];
}

/** The consumer is the root, and its policy accepts the provider already. */
async function launch(context: Context): Promise<Pair> {
  const { dir, signal, own } = context;
  const { client: consumer, kubeconfig, plane } = await launchCluster(context, ROOT);
  const other = await launchCluster(context, PROVIDER);
  const provider = other.client;
  await addSimulatedNode(provider, { name: "one", allocatable: { cpu: "4", memory: "8Gi" } });
  await provider.resource(namespaces).create({ metadata: { name: NAMESPACE } });
  const options = { executable: EXECUTABLE, dir: join(dir, "daemons"), kubeconfig, env: process.env, signal };
  const fleet = own(new LocalFleet(options));
  await fleet.add({ [ROOT]: { offload: true }, [PROVIDER]: { kubeconfig: other.kubeconfig } });
  await consumer
    .resource(advertisementPolicies)
    .create({ metadata: { name: POLICY_NAME }, spec: { accept: PROVIDER } });
  const daemons = [ROOT, PROVIDER].map((name) => fleet.daemon(name).pid);
  return { consumer, provider, apiServers: [plane.pid, other.plane.pid], daemons };
}

async function timeUntilSeen<T extends KubeObject>(
  cache: Informer<T>,
  isAwaited: (object: T) => boolean,
  create: () => Promise<unknown>,
  signal: AbortSignal,
  onSeen?: () => void,
): Promise<number> {
  let seenAtMs: number | undefined;
  const stopListening = cache.onChange((_key, object) => {
    if (!object || !isAwaited(object) || seenAtMs !== undefined) return;
    seenAtMs = systemClock.monotonicMs();
    onSeen?.();
  });
  const startMs = systemClock.monotonicMs();
  await create();
  await until("the watch shows the result", signal, async () => seenAtMs !== undefined);
  stopListening();
  return (seenAtMs ?? Number.NaN) - startMs;
}
