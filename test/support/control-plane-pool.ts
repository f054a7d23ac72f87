import { KINDS } from "../../src/api/kinds.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { isNotFound } from "../../src/kube/errors.ts";
import { borrowControlPlane, type TestControlPlane } from "./control-planes.ts";

/** What a daemon, or a test's commands, may have left behind. */
const COLLECTIONS = [
  ...KINDS.filter((kind) => !kind.namespaced).map((kind) => `/apis/${kind.apiVersion}/${kind.plural}`),
  ...["clustercontroller-system", "default"].flatMap((namespace) => [
    `/api/v1/namespaces/${namespace}/secrets`,
    `/api/v1/namespaces/${namespace}/configmaps`,
    `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`,
  ]),
];

/** Shares borrowed control planes among a file's tests. They keep their CRDs, which take seconds to install. */
export class ControlPlanePool {
  readonly #all: Promise<TestControlPlane>[] = [];
  readonly #free: TestControlPlane[] = [];

  async take(): Promise<TestControlPlane> {
    const used = this.#free.shift();
    if (used) return await emptied(used);
    const starting = borrowControlPlane(`plane-${this.#all.length + 1}`);
    this.#all.push(starting);
    return await starting;
  }

  /** The last one given back is the next one taken. */
  giveBack(plane: TestControlPlane): void {
    this.#free.unshift(plane);
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#all.map(async (plane) => (await plane).close()));
  }
}

async function emptied(plane: TestControlPlane): Promise<TestControlPlane> {
  // The last test may have left it stopped or frozen.
  await plane.start();
  process.kill(plane.pid, "SIGCONT");
  const client = new KubeClient(loadKubeconfig({ path: plane.kubeconfig }));
  const empty = (path: string) =>
    client.json({ method: "DELETE", path }).catch((error) => {
      if (!isNotFound(error)) throw error;
    });
  await Promise.all(COLLECTIONS.map(empty)).finally(() => client.close());
  return plane;
}
