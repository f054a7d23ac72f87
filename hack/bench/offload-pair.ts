import { join } from "node:path";
import { pino } from "pino";
import { ROOT } from "../../src/api/cluster.ts";
import { namespaces, serviceAccounts } from "../../src/api/core.ts";
import { sourceIdentity, sources } from "../../src/api/source.ts";
import { ELECT_ANNOTATION, NAMESPACE_LABEL, SCHEDULER_NAME, targets } from "../../src/api/target.ts";
import { isFinished, isReady, nodes, type Pod, pods } from "../../src/api/workloads.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { Informer } from "../../src/kube/informer.ts";
import { LocalFleet } from "../../src/playground/local-fleet.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import type { Runtime } from "../../src/runtime/runtime.ts";
import type { Context } from "./benchmark.ts";
import { EXECUTABLE, until } from "./rig.ts";

const TARGET = "paris";
const OFFLOADED = "offloaded";
const DIRECT = "direct";
const VIRTUAL_NODE = `target-${TARGET}.${OFFLOADED}`;
const CONCURRENT_CREATES = 16;
const START_TIMEOUT_MS = 180_000;

export function runtimeOf({ signal }: Context): Runtime {
  return { clock: systemClock, log: pino({ level: "warn" }, process.stderr), signal, random: Math.random };
}

/** Two clusters with a daemon each. The source, which is the root, offloads to the target through the tree. */
export class OffloadPair {
  readonly source: KubeClient;
  readonly target: KubeClient;
  readonly #context: Context;
  #pods = 0;

  private constructor(context: Context, source: KubeClient, target: KubeClient) {
    this.#context = context;
    this.source = source;
    this.target = target;
  }

  /** Takes the paths of their administrators' kubeconfigs. Resolves once the virtual node and the webhook work. */
  static async launch(context: Context, kubeconfigs: { source: string; target: string }): Promise<OffloadPair> {
    const { dir, signal, own } = context;
    const clientOf = (path: string): KubeClient => own(new KubeClient(loadKubeconfig({ path }), { signal }));
    const [source, target] = [clientOf(kubeconfigs.source), clientOf(kubeconfigs.target)];
    const options = { executable: EXECUTABLE, dir: join(dir, "daemons"), env: process.env, signal };
    const fleet = own(new LocalFleet({ ...options, kubeconfig: kubeconfigs.source }));
    await fleet.add({ [ROOT]: { offload: true }, [TARGET]: { kubeconfig: kubeconfigs.target } });
    for (const client of [source, target]) {
      for (const name of [OFFLOADED, DIRECT]) {
        await client.resource(namespaces).create({ metadata: { name, labels: { [NAMESPACE_LABEL]: "enabled" } } });
        await client.resource(serviceAccounts, name).apply({ metadata: { name: "default" } });
      }
    }
    const userName = sourceIdentity(ROOT, OFFLOADED);
    await target.resource(sources, OFFLOADED).create({ metadata: { name: ROOT }, spec: { userName } });
    await source.resource(targets, OFFLOADED).create({ metadata: { name: TARGET }, spec: { cluster: TARGET } });
    await until("the virtual node is ready, and the webhook in effect", signal, async () => {
      const node = await source.resource(nodes).get(VIRTUAL_NODE);
      if (!node || !isReady(node)) return false;
      const path = `/api/v1/namespaces/${OFFLOADED}/pods?dryRun=All`;
      const trial = await source.json<Pod>({ method: "POST", path, body: podNamed("trial", true) });
      return trial.spec.schedulerName === SCHEDULER_NAME;
    });
    return new OffloadPair(context, source, target);
  }

  /** Milliseconds from the first create until the source shows this many new elected pods Running. */
  offloaded(count: number): Promise<number> {
    return this.#timeToRunning(this.source, OFFLOADED, count);
  }

  /** The same for ordinary pods, in either cluster. */
  direct(client: KubeClient, count: number): Promise<number> {
    return this.#timeToRunning(client, DIRECT, count);
  }

  async #timeToRunning(client: KubeClient, namespace: string, count: number): Promise<number> {
    const isElected = namespace === OFFLOADED;
    const names = Array.from({ length: count }, () => `pod-${++this.#pods}`);
    const waiting = new Set(names);
    const objects = client.resource(pods, namespace);
    const ended = new AbortController();
    const signal = AbortSignal.any([this.#context.signal, ended.signal]);
    const timer = setTimeout(() => ended.abort(), START_TIMEOUT_MS);
    try {
      const cache = new Informer(objects, { ...runtimeOf(this.#context), signal });
      await cache.whenSynced();
      const allRunning = new Promise<number>((resolve, reject) => {
        signal.addEventListener("abort", () => reject(new Error(`${waiting.size} ${namespace} pod(s) never ran`)));
        cache.onChange((key, pod) => {
          if (pod && isFinished(pod)) reject(new Error(`${key} has ended`));
          if (pod?.status?.phase !== "Running" || !waiting.delete(pod.metadata.name)) return;
          if ((pod.spec.nodeName === VIRTUAL_NODE) !== isElected) reject(new Error(`${key} ran on the wrong node`));
          if (waiting.size === 0) resolve(systemClock.monotonicMs());
        });
      });
      const queue = names.values();
      const create = async (): Promise<void> => {
        for (const name of queue) await objects.create(podNamed(name, isElected));
      };
      const startMs = systemClock.monotonicMs();
      const [endMs] = await Promise.all([allRunning, ...Array.from({ length: CONCURRENT_CREATES }, create)]);
      return endMs - startMs;
    } finally {
      clearTimeout(timer);
      ended.abort();
    }
  }
}

function podNamed(name: string, isElected: boolean): Pod {
  return {
    metadata: { name, annotations: isElected ? { [ELECT_ANNOTATION]: "" } : {} },
    spec: {
      // A delegate gets no token, so the baseline must not wait for one to be mounted either.
      automountServiceAccountToken: false,
      containers: [{ name: "main", image: "localhost/busybox:1", command: ["sleep", "86400"] }],
    },
  };
}
