import { realpathSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { pino } from "pino";
import { advertisements, OWN_ADVERTISEMENT } from "../api/advertisement.ts";
import { type ClusterStatus, clusters, ROOT } from "../api/cluster.ts";
import { KubeClient } from "../kube/client.ts";
import { loadKubeconfig } from "../kube/credentials.ts";
import { aborted, sleep, systemClock } from "../runtime/clock.ts";
import { FatalError } from "../runtime/errors.ts";
import { shellLine } from "../runtime/shell.ts";
import { findBinaries } from "./binaries.ts";
import { describeExit, run } from "./child.ts";
import { ControlPlane } from "./control-plane.ts";
import { launchDashboard } from "./dashboard-process.ts";
import { Etcd } from "./etcd.ts";
import { LocalFleet } from "./local-fleet.ts";
import { runSimulatedKubelet } from "./simulated-nodes.ts";
import { runSimulatedScheduler } from "./simulated-scheduler.ts";
import { furnishSite, simulatedNodeName } from "./simulated-sites.ts";
import { CONSUMER, PROVIDER, suggestions, tour } from "./tour.ts";
import { Workspace } from "./workspace.ts";

/** Each cluster's parent. Parents come first. */
const PARENTS = { [ROOT]: undefined, eu: ROOT, us: ROOT, paris: "eu", austin: "us" };
const CLUSTERS = Object.keys(PARENTS);

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const SHOWN_TIMEOUT_MS = 60_000;
const POLL_MS = 100;

export interface PlaygroundOptions {
  /** Where `<cluster>.kubeconfig` is written. The default is a temporary directory. */
  dir?: string;
  /** Stay up after the tour. With neither this nor `once`, it stays up on a terminal. */
  keep?: boolean;
  once?: boolean;
}

/** What one run has to hand. Whatever it starts goes in `running`, to be closed in reverse order. */
interface Playground {
  workspace: Workspace;
  running: { close(): Promise<unknown> }[];
  signal: AbortSignal;
}

/** Runs five real clusters on loopback and tours them. Gives the exit code. */
export async function playground(options: PlaygroundOptions): Promise<number> {
  const keep = options.keep || (!options.once && process.stdout.isTTY);
  const workspace = await Workspace.open(options.dir, CLUSTERS);
  const stop = listenForStop();
  const current: Playground = { workspace, running: [], signal: stop.signal };
  process.once("exit", workspace.remove);
  try {
    const fleet = await startFleet(current);
    const dashboard = await startDashboard(fleet, current);
    print("", `# Watch the fleet in a browser: ${dashboard}`);
    await showAround(fleet, current);
    if (keep) await stayUp(fleet, dashboard, current);
    else print("\n# Next, run the playground with --keep, and try these while it is up.", suggestions());
    return 0;
  } catch (error) {
    if (stop.signal.aborted) return 128 + constants.signals[stop.signal.reason as NodeJS.Signals];
    if (!(error instanceof FatalError)) throw error;
    // Printed here, to keep the lines of the log that it quotes.
    say(`error: ${error.message}`);
    return 1;
  } finally {
    for (const part of current.running.toReversed()) await part.close();
    workspace.remove();
    process.off("exit", workspace.remove);
    if (current.running.length > 0) say("\nThe playground has stopped, and left nothing running.");
    stop.release();
  }
}

async function startFleet(current: Playground): Promise<LocalFleet> {
  const { workspace, running, signal } = current;
  const { env } = process;
  const dir = workspace.scratchDir;
  const executable = realpathSync(process.argv[1] ?? "");
  const binaries = await findBinaries(["etcd", "kube-apiserver", "kubectl"], { env, say, signal });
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

async function startDashboard({ env }: LocalFleet, { workspace, running, signal }: Playground): Promise<string> {
  const command = [process.execPath, join(workspace.binDir, "clustercontroller"), "dashboard"];
  const dashboard = await launchDashboard(
    command,
    { logFile: join(workspace.scratchDir, "dashboard.log"), env },
    signal,
  );
  running.push(dashboard);
  return dashboard.url;
}

/** It comes before the daemon, whose first figures are therefore the whole site's. */
async function simulateNodes({ running, signal }: Playground, plane: ControlPlane): Promise<void> {
  const client = new KubeClient(loadKubeconfig({ path: plane.kubeconfig }), { signal });
  const stop = new AbortController();
  const runtime = { clock: systemClock, log: pino({ level: "silent" }), signal: stop.signal, random: Math.random };
  const simulations = [runSimulatedKubelet(client, runtime)];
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
function untilShown(current: Playground, cluster: string, wanted: ClusterStatus): Promise<void> {
  return poll(current, ROOT, async (client) => {
    const status = (await client.resource(clusters).get(cluster))?.status;
    if (isDeepStrictEqual(status, { ...status, ...wanted })) return undefined;
    return `${cluster} should show ${JSON.stringify(wanted)}, but shows ${JSON.stringify(status)}`;
  });
}

/** Asks a cluster's API server until `complaint` finds nothing amiss. */
async function poll(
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

async function showAround(fleet: LocalFleet, current: Playground): Promise<void> {
  const { workspace, signal } = current;
  // Left alone, kubectl keeps a cache in the home directory for every port that it has ever seen.
  const env = { ...fleet.env, KUBECACHEDIR: join(workspace.scratchDir, "kubectl") };
  print("", `$ export KUBECONFIG=${shellLine([workspace.kubeconfigOf(ROOT)])}`);
  await tour({
    print,
    kubeconfigOf: (cluster) => workspace.kubeconfigOf(cluster),
    daemonOf: (cluster) => fleet.daemon(cluster),
    untilShown: (cluster, status) => untilShown(current, cluster, status),
    poll: (cluster, complaint) => poll(current, cluster, complaint),
    run: ({ command: [program, ...args], input }) =>
      program === "clustercontroller"
        ? fleet.cli(args, { input, inherit: true })
        : run([join(workspace.binDir, program), ...args], { env, signal, input, inherit: true }),
  });
}

async function stayUp(fleet: LocalFleet, dashboard: string, current: Playground): Promise<void> {
  const { workspace, signal } = current;
  for (const daemon of fleet.daemons.values()) {
    if (!daemon.exit) continue;
    say(`\nStarting the daemon of ${daemon.name} again.`);
    await daemon.start();
    await untilShown(current, daemon.name, { phase: "Online" });
  }
  print(
    "\n# The fleet is yours. Try these next, in another terminal.",
    `$ export KUBECONFIG=${shellLine([workspace.kubeconfigOf(ROOT)])} PATH=${shellLine([workspace.binDir])}:"$PATH"`,
    suggestions(),
    `\nEach cluster has ${workspace.kubeconfigOf("<cluster>")}, and logs in ${join(workspace.scratchDir, "<cluster>")}.`,
    `The dashboard is at ${dashboard}`,
    "The playground is up. Press Ctrl-C to stop it.",
  );
  for (const daemon of fleet.daemons.values()) {
    void daemon.exited.then((exit) => {
      if (!signal.aborted) say(`The daemon of ${daemon.name} ${describeExit(exit)}; see ${daemon.logFile}.`);
    });
  }
  await aborted(signal);
}

/** Aborts, with a signal's name as the reason, when the user or their terminal or their pipe is done with us. */
function listenForStop(): { signal: AbortSignal; release: () => void } {
  const stop = new AbortController();
  const onSignal = (name: NodeJS.Signals): void => stop.abort(name);
  // Never removed, since the error of a last write comes later.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => onSignal("SIGPIPE"));
  // Not once: under `npm start`, one Ctrl-C arrives from the terminal and again from npm.
  for (const name of STOP_SIGNALS) process.on(name, onSignal);
  const release = (): void => {
    for (const name of STOP_SIGNALS) process.off(name, onSignal);
  };
  return { signal: stop.signal, release };
}

function print(...lines: string[]): void {
  process.stdout.write(`${lines.join("\n")}\n`);
}

function say(line: string): void {
  process.stderr.write(`${line}\n`);
}
