import { cp } from "node:fs/promises";
import { join } from "node:path";
import { ROOT } from "../../src/api/cluster.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { findBinaries } from "../../src/playground/binaries.ts";
import { ControlPlane } from "../../src/playground/control-plane.ts";
import { Etcd } from "../../src/playground/etcd.ts";
import { type DaemonSpec, LocalFleet } from "../../src/playground/local-fleet.ts";
import type { Context } from "../bench/benchmark.ts";
import { Dice } from "./dice.ts";
import { PLACES, SPARED } from "./layout.ts";
import { RecordingShim } from "./shim.ts";

/** A fifth of the default, so that outages of seconds are enough for fail-over and for the return home. */
const HEARTBEAT = "1s";
const MEMORY_PROBE = new URL("memory-probe.mjs", import.meta.url);

export type Site = Pick<Context, "dir" | "signal" | "say" | "own">;

/** All that runs. */
export interface Arena {
  /** The root's. It also holds the state of every member whose store is `api`, each in a namespace of its own. */
  plane: ControlPlane;
  client: KubeClient;
  fleet: LocalFleet;
  shims: Map<string, RecordingShim>;
}

export async function launchArena({ dir, signal, say, own }: Site, seed: number): Promise<Arena> {
  const { env } = process;
  const executable = await copyBuild(join(dir, "build"));
  const binaries = await findBinaries(["etcd", "kube-apiserver"], { env, say, signal });
  const etcd = own(await Etcd.launch({ binary: binaries.etcd, dir: join(dir, "etcd"), signal }));
  const plane = own(
    await ControlPlane.launch({ name: ROOT, dir: join(dir, ROOT), etcdUrl: etcd.url, binaries, signal }),
  );
  const { kubeconfig } = plane;
  const client = own(new KubeClient(loadKubeconfig({ path: kubeconfig }), { signal }));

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
