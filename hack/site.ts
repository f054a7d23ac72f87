import { join } from "node:path";
import { KubeClient } from "../src/kube/client.ts";
import { loadKubeconfig } from "../src/kube/credentials.ts";
import { findBinaries } from "../src/playground/binaries.ts";
import { ControlPlane } from "../src/playground/control-plane.ts";
import { Etcd } from "../src/playground/etcd.ts";

/** Where a benchmark or a chaos run starts its programs. */
export interface Site {
  /** An empty directory, for this run alone. */
  dir: string;
  signal: AbortSignal;
  /** Progress, for a person. */
  say(line: string): void;
  /** Has it closed when the run ends, however it ends. The last one in is closed first. */
  own<Part extends { close(): unknown }>(part: Part): Part;
}

interface LocalCluster {
  plane: ControlPlane;
  /** The path of the administrator's kubeconfig, and a client that uses it. */
  kubeconfig: string;
  client: KubeClient;
}

/** An API server with an etcd of its own. */
export async function launchCluster(
  { dir, signal, say, own }: Site,
  name: string,
  others: readonly "kube-scheduler"[] = [],
): Promise<LocalCluster> {
  const binaries = await findBinaries(["etcd", "kube-apiserver", ...others], { env: process.env, say, signal });
  const etcd = own(await Etcd.launch({ binary: binaries.etcd, dir: join(dir, `${name}-etcd`), signal }));
  const plane = own(await ControlPlane.launch({ name, dir: join(dir, name), etcdUrl: etcd.url, binaries, signal }));
  const { kubeconfig } = plane;
  return { plane, kubeconfig, client: own(new KubeClient(loadKubeconfig({ path: kubeconfig }), { signal })) };
}
