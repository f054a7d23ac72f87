import { pino } from "pino";
import { afterAll, expect } from "vitest";
import { namespaces, serviceAccounts } from "../../src/api/core.ts";
import { delegatePods } from "../../src/api/delegate-pod.ts";
import type { KubeObject, Resource } from "../../src/api/meta.ts";
import { sourceIdentity, sources } from "../../src/api/source.ts";
import { ELECT_ANNOTATION, NAMESPACE_LABEL, targets } from "../../src/api/target.ts";
import { isReady, nodes, pods } from "../../src/api/workloads.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { addSimulatedNode, runSimulatedKubelet } from "../../src/playground/simulated-nodes.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { eventually } from "../support/eventually.ts";
import type { Fleet } from "../support/fleet.ts";

const stopping = new AbortController();
afterAll(() => stopping.abort());

/** One cluster of a fleet, as its administrator sees it. */
export class Site {
  readonly name: string;
  readonly client: KubeClient;

  constructor(fleet: Fleet, name: string) {
    const { signal } = stopping;
    this.name = name;
    this.client = new KubeClient(loadKubeconfig({ path: fleet.controlPlane(name).kubeconfig }), { signal });
  }

  /** Gives it these simulated nodes, and a kubelet for them. */
  async simulate(...specs: Parameters<typeof addSimulatedNode>[1][]): Promise<this> {
    for (const spec of specs) await addSimulatedNode(this.client, spec);
    const runtime = {
      clock: systemClock,
      log: pino({ level: "silent" }),
      signal: stopping.signal,
      random: Math.random,
    };
    void runSimulatedKubelet(this.client, runtime);
    return this;
  }

  of<T extends KubeObject>(resource: Resource<T>, namespace?: string) {
    return this.client.resource(resource, namespace);
  }

  /** With the service account that a controller manager would add. */
  async addNamespace(name: string): Promise<void> {
    await this.of(namespaces).create({ metadata: { name, labels: { [NAMESPACE_LABEL]: "enabled" } } });
    await this.of(serviceAccounts, name).apply({ metadata: { name: "default" } });
  }

  /** Creates an elected pod, once the webhook is in effect. */
  async elect(namespace: string, name: string, spec = {}, annotations = {}) {
    const pod = {
      metadata: { name, annotations: { [ELECT_ANNOTATION]: "", ...annotations } },
      spec: { containers: [{ name: "main", image: "busybox" }], ...spec },
    };
    const path = `/api/v1/namespaces/${namespace}/pods?dryRun=All`;
    await eventually(async () => {
      expect(await this.client.json({ method: "POST", path, body: pod })).toHaveProperty(
        "spec.schedulerName",
        "clustercontroller",
      );
    });
    return this.of(pods, namespace).create(pod);
  }

  untilReady(namespace: string, name: string) {
    return eventually(async () => {
      const pod = await this.of(pods, namespace).get(name);
      return pod && isReady(pod) ? pod : expect.fail(`${name} is not ready: ${JSON.stringify(pod?.status)}`);
    });
  }

  /** The DelegatePods and pods of a namespace, by name. */
  async contents(namespace: string) {
    const names = async (resource: Resource) => (await this.of(resource, namespace).list()).map((o) => o.metadata.name);
    return { delegates: await names(delegatePods), pods: await names(pods) };
  }
}

/** Makes a namespace in both, with a Source and a Target through the tree. Gives the virtual node's name once it is ready. */
export async function pair(source: Site, target: Site, namespace: string, allow?: object): Promise<string> {
  await Promise.all([source.addNamespace(namespace), target.addNamespace(namespace)]);
  const userName = sourceIdentity(source.name, namespace);
  await target.of(sources, namespace).create({ metadata: { name: source.name }, spec: { userName, allow } });
  await source.of(targets, namespace).create({ metadata: { name: target.name }, spec: { cluster: target.name } });
  const name = `target-${target.name}.${namespace}`;
  await eventually(async () => {
    const node = await source.of(nodes).get(name);
    expect(node && isReady(node), JSON.stringify(node?.status?.conditions?.[0])).toBe(true);
  });
  return name;
}
