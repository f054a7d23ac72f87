import { constants } from "node:os";
import { join } from "node:path";
import { ROOT } from "../api/cluster.ts";
import { aborted } from "../runtime/clock.ts";
import { FatalError } from "../runtime/errors.ts";
import { shellLine } from "../runtime/shell.ts";
import { describeExit, run } from "./child.ts";
import { launchDashboard } from "./dashboard-process.ts";
import { CLUSTERS, type Playground, poll, startFleet, untilShown } from "./five-clusters.ts";
import type { LocalFleet } from "./local-fleet.ts";
import { suggestions, tour } from "./tour.ts";
import { Workspace } from "./workspace.ts";

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export interface PlaygroundOptions {
  /** Where `<cluster>.kubeconfig` is written. The default is a temporary directory. */
  dir?: string;
  /** Stay up after the tour. With neither this nor `once`, it stays up on a terminal. */
  keep?: boolean;
  once?: boolean;
}

/** Runs five real clusters on loopback and tours them. Gives the exit code. */
export async function playground(options: PlaygroundOptions): Promise<number> {
  const keep = options.keep || (!options.once && process.stdout.isTTY);
  const workspace = await Workspace.open(options.dir, CLUSTERS);
  const stop = listenForStop();
  const current: Playground = { workspace, running: [], signal: stop.signal };
  process.once("exit", workspace.remove);
  try {
    const fleet = await startFleet(current, say);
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
