import { cp } from "node:fs/promises";
import { join } from "node:path";
import { ROOT } from "../../src/api/cluster.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import type { ControlPlane } from "../../src/playground/control-plane.ts";
import { type DaemonSpec, LocalFleet } from "../../src/playground/local-fleet.ts";
import { launchCluster, type Site } from "../site.ts";
import { Dice } from "./dice.ts";
import { PLACES, SPARED } from "./layout.ts";
import { RecordingShim } from "./shim.ts";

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
}

export async function launchArena(site: Site, seed: number): Promise<Arena> {
  const { dir, signal, own } = site;
  const { env } = process;
  const executable = await copyBuild(join(dir, "build"));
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
  const flags = [`--heartbeat-interval=${HEARTBEAT}`];
  const fleet = own(new LocalFleet({ executable, dir, kubeconfig, env, flags, signal }));
  await fleet.add(specs);
  return { plane, client, fleet, shims };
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
