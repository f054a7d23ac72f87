import { realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { pino } from "pino";
import { advertisements, OWN_ADVERTISEMENT } from "../api/advertisement.ts";
import { type ClusterStatus, clusters, ROOT } from "../api/cluster.ts";
import { KubeClient } from "../kube/client.ts";
import { loadKubeconfig } from "../kube/credentials.ts";
import { sleep, systemClock } from "../runtime/clock.ts";
import { FatalError } from "../runtime/errors.ts";
import { NEEDED_PROGRAMS } from "../runtime/program-needs.ts";
import { type BinariesOptions, findBinaries, pathOf } from "./binaries.ts";
import { ControlPlane } from "./control-plane.ts";
import { directoriesToAdd, findDeliveryProgram } from "./delivery-programs.ts";
import { Etcd } from "./etcd.ts";
import { LocalFleet } from "./local-fleet.ts";
import { runSimulatedKubelet } from "./simulated-nodes.ts";
import { runSimulatedScheduler } from "./simulated-scheduler.ts";
import { furnishSite, simulatedNodeName } from "./simulated-sites.ts";
import { runSimulatedWorkloads } from "./simulated-workloads.ts";
import { CONSUMER, PROVIDER } from "./tour.ts";
import type { Workspace } from "./workspace.ts";

/** Each cluster's parent. Parents come first. */
const PARENTS = { [ROOT]: undefined, eu: ROOT, us: ROOT, paris: "eu", austin: "us" };
export const CLUSTERS = Object.keys(PARENTS);

const SHOWN_TIMEOUT_MS = 60_000;
const POLL_MS = 100;

/** What one run has to hand. Whatever it starts goes in `running`, to be closed in reverse order. */
export interface Playground {
  workspace: Workspace;
  running: { close(): Promise<unknown> }[];
  signal: AbortSignal;
}

/** Starts the playground's API servers and daemons, and resolves once the root shows them all. */
export async function startFleet(current: Playground, say: (line: string) => void): Promise<LocalFleet> {
  const { workspace, running, signal } = current;
  const dir = workspace.scratchDir;
  const executable = realpathSync(process.argv[1] ?? "");
  const binaries = await findBinaries(["etcd", "kube-apiserver", "kubectl"], { env: process.env, say, signal });
  const env = await withDeliveryPrograms(workspace, { env: process.env, say, signal });
  workspace.linkProgram("clustercontroller", executable);
  workspace.linkProgram("kubectl", binaries.kubectl);

  say(`Starting an API server on loopback for each of ${CLUSTERS.join(", ")}.`);
  const etcd = await Etcd.launch({ binary: binaries.etcd, dir: join(dir, "etcd"), signal });
  running.push(etcd);
  // All are awaited even if one fails, so that none is still starting while the rest are closed.
  const launches = await Promise.allSettled(
    CLUSTERS.map(async (name) => {
      const plane = await ControlPlane.launch({ name, dir: join(dir, name), etcdUrl: etcd.url, binaries, signal });
      running.push(plane);
      workspace.publishKubeconfig(name, plane.kubeconfig);
      await simulateNodes(current, plane);
    }),
  );
  for (const launch of launches) if (launch.status === "rejected") throw launch.reason;

  say("Starting a daemon for each, and joining them with a token.");
  const fleet = new LocalFleet({ executable, dir, kubeconfig: workspace.kubeconfigOf(ROOT), env, signal });
  running.push(fleet);
  // The daemons read the control planes' own files, so that a user may edit the published ones.
  const specs = Object.entries(PARENTS).map(([name, parent]) => [
    name,
    { parent, gateway: name === ROOT, offload: name === CONSUMER, kubeconfig: join(dir, name, "kubeconfig") },
  ]);
  await fleet.add(Object.fromEntries(specs));
  for (const cluster of CLUSTERS) await untilShown(current, cluster, { phase: "Online" });
  for (const cluster of CLUSTERS) await untilPublished(current, cluster);
  return fleet;
}

/** The daemons' environment. The tour needs none of these programs, so it goes on without one that cannot be had. */
async function withDeliveryPrograms(workspace: Workspace, options: BinariesOptions): Promise<NodeJS.ProcessEnv> {
  const { env, say } = options;
  const programs: string[] = [];
  for (const name of NEEDED_PROGRAMS) {
    try {
      const path = await findDeliveryProgram(name, options);
      programs.push(path);
      // The user's own commands run these two, for a chart and for --kustomize.
      if (name === "helm" || name === "kustomize") workspace.linkProgram(name, path);
    } catch (error) {
      if (!(error instanceof FatalError)) throw error;
      say(`Deliveries that need ${name} will fail: ${error.message}`);
    }
  }
  return { ...env, PATH: [...directoriesToAdd(programs, env), ...pathOf(env)].join(delimiter) };
}

/** It comes before the daemon, whose first figures are therefore the whole site's. */
async function simulateNodes({ running, signal }: Playground, plane: ControlPlane): Promise<void> {
  const client = new KubeClient(loadKubeconfig({ path: plane.kubeconfig }), { signal });
  const stop = new AbortController();
  const runtime = { clock: systemClock, log: pino({ level: "silent" }), signal: stop.signal, random: Math.random };
  const simulations = [runSimulatedKubelet(client, runtime), runSimulatedWorkloads(client, runtime)];
  if (plane.name === PROVIDER) simulations.push(runSimulatedScheduler(client, simulatedNodeName(0), runtime));
  running.push({
    async close(): Promise<void> {
      stop.abort();
      await Promise.all(simulations);
      client.close();
    },
  });
  await furnishSite(client, plane.name);
}

function untilPublished(current: Playground, cluster: string): Promise<void> {
  return poll(current, cluster, async (client) => {
    const status = (await client.resource(advertisements).get(OWN_ADVERTISEMENT))?.status;
    return status?.published ? undefined : `${cluster} has not published its resources: ${JSON.stringify(status)}`;
  });
}

/** The root writes down what a daemon does a moment after it happens. */
export function untilShown(current: Playground, cluster: string, wanted: ClusterStatus): Promise<void> {
  return poll(current, ROOT, async (client) => {
    const status = (await client.resource(clusters).get(cluster))?.status;
    if (isDeepStrictEqual(status, { ...status, ...wanted })) return undefined;
    return `${cluster} should show ${JSON.stringify(wanted)}, but shows ${JSON.stringify(status)}`;
  });
}

/** Asks a cluster's API server until `complaint` finds nothing amiss. */
export async function poll(
  { workspace, signal }: Playground,
  cluster: string,
  complaint: (client: KubeClient) => Promise<string | undefined>,
): Promise<void> {
  const client = new KubeClient(loadKubeconfig({ path: workspace.kubeconfigOf(cluster) }), { signal });
  const deadlineMs = systemClock.monotonicMs() + SHOWN_TIMEOUT_MS;
  try {
    for (;;) {
      const amiss = await complaint(client);
      if (amiss === undefined) return;
      if (systemClock.monotonicMs() > deadlineMs) throw new FatalError(amiss);
      await sleep(systemClock, POLL_MS, signal);
    }
  } finally {
    client.close();
  }
}
