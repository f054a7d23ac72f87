import { pods } from "../api/workloads.ts";
import type { KubeClient } from "../kube/client.ts";
import { Informer } from "../kube/informer.ts";
import { WorkQueue } from "../kube/queue.ts";
import { aborted } from "../runtime/clock.ts";
import type { Runtime } from "../runtime/runtime.ts";

/**
 * Stands in for kube-scheduler in a cluster of one node, since KUBEBUILDER_ASSETS seldom has the real one. It binds
 * every pod, whether or not it fits. Resolves once the signal has aborted and its last request has ended.
 */
export async function runSimulatedScheduler(client: KubeClient, node: string, runtime: Runtime): Promise<void> {
  const fieldSelector = "spec.nodeName=,spec.schedulerName=default-scheduler";
  const unbound = new Informer(client.resource(pods), { ...runtime, fieldSelector });
  const bind = async (key: string): Promise<void> => {
    const pod = unbound.get(key);
    if (!pod) return;
    const { name, namespace, uid } = pod.metadata;
    await client.json({
      method: "POST",
      path: `/api/v1/namespaces/${namespace}/pods/${name}/binding`,
      body: { apiVersion: "v1", kind: "Binding", metadata: { name, uid }, target: { kind: "Node", name: node } },
      signal: runtime.signal,
    });
  };
  const queue = new WorkQueue({ ...runtime, name: "simulated bindings", reconcile: bind });
  unbound.onChange((key) => queue.add(key));
  await aborted(runtime.signal);
  await queue.settled();
}
