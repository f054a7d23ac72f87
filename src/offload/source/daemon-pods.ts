import { mayBeVirtual } from "../../api/virtual-node.ts";
import { isFinished, isReady, type Pod, type PodStatus, pods } from "../../api/workloads.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { ignoreNotFound, writeStatus } from "../../kube/status.ts";
import { timestamp } from "../../runtime/clock.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { valuesAt } from "../files.ts";
import type { VirtualNodes } from "./virtual-nodes.ts";

const REASON = "VirtualNode";
const MESSAGE = "nothing runs here: a DaemonSet has no work on a virtual node";

/**
 * No taint keeps off a DaemonSet that tolerates them all, and its update waits for every one of its pods. So those of
 * virtual nodes are shown as ready. They have no containers and no address, so no Service sends them anything.
 */
export function excuseDaemonPods(client: KubeClient, nodes: VirtualNodes, runtime: Runtime): void {
  let cache: Informer<Pod, { pod?: Pod }> | undefined;

  const reconcile = async (key: string): Promise<void> => {
    const pod = cache?.get(key)?.pod;
    if (!cache || !pod || !nodes.get(nodeOf(pod)) || pod.metadata.deletionTimestamp || isFinished(pod)) return;
    const { namespace, name, uid } = pod.metadata;
    if (pod.spec.nodeName) {
      if (isReady(pod)) return;
      const status = excused(pod, timestamp(runtime.clock.wallMs()));
      await writeStatus(client.resource(pods, namespace), cache, pod, status);
    } else if (pod.status?.conditions?.some(({ reason }) => reason === "Unschedulable")) {
      // The node is full, or has no size yet. This pod takes no room.
      const target = { kind: "Node", name: nodeOf(pod) };
      const body = { apiVersion: "v1", kind: "Binding", metadata: { name, uid }, target };
      await client.json({ method: "POST", path: `/api/v1/namespaces/${namespace}/pods/${name}/binding`, body });
    }
  };
  const queue = new WorkQueue({
    ...runtime,
    name: "daemon pods",
    concurrency: 4,
    reconcile: (key) => reconcile(key).catch(ignoreNotFound),
  });

  // A cluster that never has a Target does not pay for the watch.
  nodes.cache.onChange((node, current, previous) => {
    if (!current || previous) return;
    if (!cache) {
      cache = new Informer(client.resource(pods), { ...runtime, labelSelector: "controller-revision-hash", keep });
      cache.onChange((key, held) => held?.pod && queue.add(key));
    }
    for (const key of cache.keys()) {
      const pod = cache.get(key)?.pod;
      if (pod && nodeOf(pod) === node) queue.add(key);
    }
  });
}

function keep(pod: Pod): { pod?: Pod } {
  const isOfDaemonSet = pod.metadata.ownerReferences?.some(({ kind }) => kind === "DaemonSet");
  return isOfDaemonSet && mayBeVirtual(nodeOf(pod)) ? { pod } : {};
}

/** The DaemonSet controller names the node in the pod's affinity. */
function nodeOf({ spec }: Pod): string {
  const terms = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
  return spec.nodeName || String(valuesAt(spec, `${terms}.matchFields.values`)[0] ?? "");
}

/** It has no `startTime`, which would say that it has had a delegate. */
function excused({ status }: Pod, now: string): PodStatus {
  const reached = ["Initialized", "ContainersReady", "Ready"];
  const conditions = [
    ...(status?.conditions ?? []).filter(({ type }) => !reached.includes(type)),
    ...reached.map((type) => ({ type, status: "True", reason: REASON, lastTransitionTime: now })),
  ];
  return { ...status, phase: "Running", reason: REASON, message: MESSAGE, conditions };
}
