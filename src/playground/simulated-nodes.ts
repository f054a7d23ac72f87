/** Nodes with no machine behind them. The API server and the scheduler treat them as real, but no container runs. */

import { leases, NODE_LEASE_NAMESPACE, nodeLease } from "../api/lease.ts";
import type { ResourceList } from "../api/resources.ts";
import {
  type Container,
  type ContainerStatus,
  isFinished,
  type Node,
  nodes,
  type Pod,
  type PodStatus,
  pods,
  type Taint,
} from "../api/workloads.ts";
import type { KubeClient } from "../kube/client.ts";
import { Informer, keyOf } from "../kube/informer.ts";
import { WorkQueue } from "../kube/queue.ts";
import { aborted, timestamp } from "../runtime/clock.ts";
import type { Runtime } from "../runtime/runtime.ts";

export const SIMULATED_LABEL = "clustercontroller.io/simulated";

/** A real kubelet's defaults. */
const MAX_PODS = "110";
const RENEW_MS = 10_000;
/** Pods get addresses in 10.244.0.0/16, without its first and last. */
const POD_ADDRESSES = 2 ** 16 - 2;

interface SimulatedNode {
  name: string;
  /** Also its capacity. It has room for 110 pods unless this says otherwise. */
  allocatable: ResourceList;
  labels?: Record<string, string>;
  taints?: Taint[];
}

/** Creates a Ready node with only the given taints. Under a controller manager it stays Ready only with a kubelet. */
export async function addSimulatedNode(client: KubeClient, node: SimulatedNode): Promise<Node> {
  const { name, labels, taints = [] } = node;
  const allocatable = { pods: MAX_PODS, ...node.allocatable };
  await client.resource(nodes).create({
    metadata: {
      name,
      labels: { "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", ...labels, [SIMULATED_LABEL]: "true" },
    },
    spec: { taints },
    status: {
      capacity: allocatable,
      allocatable,
      conditions: [{ type: "Ready", status: "True", reason: "Simulated" }],
    },
  });
  // The API server taints each new node as not ready, and there may be no controller manager to lift that.
  return await client.resource(nodes).patch(name, { spec: { taints } });
}

/**
 * Stands in for the kubelet of every simulated node, present or later: it renews their Leases, starts their Pending
 * pods and completes deletions. A pod in any other phase is left as it is, so a test may fail or finish one.
 * Resolves once the signal has aborted and its last request has ended.
 */
export async function runSimulatedKubelet(client: KubeClient, runtime: Runtime): Promise<void> {
  const { clock, signal } = runtime;
  const nodeCache = new Informer(client.resource(nodes), { ...runtime, labelSelector: `${SIMULATED_LABEL}=true` });
  const podCache = new Informer(client.resource(pods), { ...runtime, fieldSelector: "spec.nodeName!=" });
  const addresses = new PodAddresses();

  const renewLease = async (name: string): Promise<void> => {
    const uid = nodeCache.get(name)?.metadata.uid;
    if (!uid) return;
    await client
      .resource(leases, NODE_LEASE_NAMESPACE)
      .within({ signal })
      .apply(nodeLease(name, uid, clock.wallMs()));
    leaseQueue.addAfter(name, RENEW_MS);
  };

  const tendPod = async (key: string): Promise<void> => {
    // Until then, not all the addresses in use are known.
    await podCache.whenSynced();
    const pod = podCache.get(key);
    if (!pod || !nodeCache.get(pod.spec.nodeName ?? "")) return;
    const { name, namespace, uid, deletionTimestamp } = pod.metadata;
    const objects = client.resource(pods, namespace).within({ signal });
    if (deletionTimestamp) {
      await objects.delete(name, { uid, gracePeriodSeconds: 0 });
    } else if (pod.status?.phase === "Pending") {
      const status = runningStatus(pod, addresses.next(), timestamp(clock.wallMs()));
      podCache.observe(await objects.updateStatus({ ...pod, status }));
    }
  };

  const leaseQueue = new WorkQueue({ ...runtime, name: "simulated leases", concurrency: 4, reconcile: renewLease });
  const podQueue = new WorkQueue({ ...runtime, name: "simulated pods", concurrency: 8, reconcile: tendPod });
  nodeCache.onChange((name, current, previous) => {
    if (!current || current.metadata.uid === previous?.metadata.uid) return;
    leaseQueue.add(name);
    for (const pod of podCache.values()) if (pod.spec.nodeName === name) podQueue.add(keyOf(pod));
  });
  podCache.onChange((key, current, previous) => {
    addresses.follow(current, previous);
    podQueue.add(key);
  });
  await aborted(signal);
  await Promise.all([leaseQueue.settled(), podQueue.settled()]);
}

/** Hands addresses out in rotation, skipping those that pods hold. */
class PodAddresses {
  readonly #held = new Set<unknown>();
  #last = 0;

  follow(current: Pod | undefined, previous: Pod | undefined): void {
    if (previous && !isFinished(previous)) this.#held.delete(previous.status?.podIP);
    if (current && !isFinished(current)) this.#held.add(current.status?.podIP);
  }

  next(): string {
    for (let tries = 0; tries < POD_ADDRESSES; tries++) {
      this.#last = (this.#last % POD_ADDRESSES) + 1;
      const address = `10.244.${this.#last >> 8}.${this.#last & 255}`;
      if (!this.#held.has(address)) return address;
    }
    throw new Error(`all ${POD_ADDRESSES} simulated pod addresses are in use`);
  }
}

function runningStatus({ metadata, spec, status }: Pod, podIP: string, now: string): PodStatus {
  const reached = ["PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"];
  const running = { started: true, state: { running: { startedAt: now } } };
  const completed = {
    started: false,
    state: { terminated: { exitCode: 0, reason: "Completed", startedAt: now, finishedAt: now } },
  };
  const statusOf = ({ name, image }: Container, progress: object): ContainerStatus => ({
    name,
    image,
    imageID: "",
    containerID: `simulated://${metadata.uid}-${name}`,
    ready: true,
    restartCount: 0,
    ...progress,
  });
  return {
    ...status,
    phase: "Running",
    startTime: now,
    podIP,
    podIPs: [{ ip: podIP }],
    conditions: [
      ...(status?.conditions ?? []).filter(({ type }) => !reached.includes(type)),
      ...reached.map((type) => ({ type, status: "True", lastTransitionTime: now })),
    ],
    initContainerStatuses: spec.initContainers?.map((container) =>
      statusOf(container, container.restartPolicy === "Always" ? running : completed),
    ),
    containerStatuses: spec.containers.map((container) => statusOf(container, running)),
  };
}
