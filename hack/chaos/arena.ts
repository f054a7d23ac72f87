import { cp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ROOT } from "../../src/api/cluster.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import type { ControlPlane } from "../../src/playground/control-plane.ts";
import { type DaemonSpec, LocalFleet } from "../../src/playground/local-fleet.ts";
import { releasedExecutable } from "../released.ts";
import { launchCluster, type Site } from "../site.ts";
import { Dice } from "./dice.ts";
import { PLACES, REMOTE, SPARED, TILLS } from "./layout.ts";
import { Line } from "./line.ts";
import { RecordingShim } from "./shim.ts";
import { Till } from "./till.ts";

/** A fifth of the default, so that outages of seconds are enough for fail-over and for the return home. */
const HEARTBEAT = "1s";
const MEMORY_PROBE = new URL("memory-probe.mjs", import.meta.url);

/** All that runs. */
export interface Arena {
  /** The root's. It also holds the state of every member whose store is `api`, each in a namespace of its own. */
  plane: ControlPlane;
  client: KubeClient;
  fleet: LocalFleet;
  shims: Map<string, RecordingShim>;
  tills: Map<string, Till>;
  /** By cluster: the way of the root's daemon to its API server, and of each remote member to its parents. */
  lines: Map<string, Line>;
}

export async function launchArena(site: Site, seed: number, release?: string): Promise<Arena> {
  const { dir, signal, own } = site;
  const { env } = process;
  const executable = await (release ? releasedExecutable(release) : copyBuild(join(dir, "build")));
  const { plane, kubeconfig, client } = await launchCluster(site, ROOT);

  const shims = new Map<string, RecordingShim>();
  const specs: Record<string, DaemonSpec> = {};
  for (const { name, parent, store } of PLACES) {
    const shimSocket = join(dir, `${name}.sock`);
    const shim = own(new RecordingShim(name, new Dice(`${seed}/${name}`)));
    await shim.listen(shimSocket);
    shims.set(name, shim);
    specs[name] = {
      parent,
      shimSocket,
      ...(parent && store === "api" && { kubeconfig, flags: [`--namespace=${name}`, "--modules=none"] }),
      ...([ROOT, ...SPARED].includes(name) && { env: { NODE_OPTIONS: `--import=${MEMORY_PROBE.href}` } }),
    };
  }

  const tills = new Map<string, Till>();
  for (const { name, parent, store } of TILLS) {
    const cluster = await launchCluster(site, `${name}-api`);
    tills.set(name, new Till(cluster.client, signal));
    const stateDir = store === "directory" ? join(dir, name, "state") : undefined;
    specs[name] = { parent, kubeconfig: cluster.kubeconfig, stateDir, flags: ["--modules=none"] };
  }

  const lines = new Map<string, Line>();
  const openLine = (name: string, port?: number): Promise<string> => {
    const line = own(new Line(port));
    lines.set(name, line);
    return line.listen();
  };
  for (const name of REMOTE) specs[name] = { ...specs[name], env: { HTTP_PROXY: `http://${await openLine(name)}` } };
  const server = `https://${await openLine(ROOT, Number(new URL(plane.server).port))}`;
  const rootKubeconfig = join(dir, "root-daemon.kubeconfig");
  await writeFile(rootKubeconfig, (await readFile(kubeconfig, "utf8")).replace(plane.server, server), { mode: 0o600 });
  specs[ROOT] = { ...specs[ROOT], kubeconfig: rootKubeconfig };

  const flags = [`--heartbeat-interval=${HEARTBEAT}`];
  const fleet = own(new LocalFleet({ executable, dir, kubeconfig, env, flags, signal }));
  await fleet.add(specs);
  return { plane, client, fleet, shims, tills, lines };
}

/** Daemons restart all through the run, and must not pick up a build that was made meanwhile. */
async function copyBuild(dir: string): Promise<string> {
  for (const part of ["package.json", "bin", "dist"]) {
    await cp(new URL(`../../${part}`, import.meta.url), join(dir, part), {
      recursive: true,
      filter: (path) => !path.endsWith(".map"),
    });
  }
  return join(dir, "bin", "clustercontroller");
}
