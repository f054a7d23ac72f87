import { SCHEDULER_NAME } from "../../api/target.ts";
import { mayBeVirtual } from "../../api/virtual-node.ts";
import { type Pod, pods } from "../../api/workloads.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { ignoreNotFound } from "../../kube/status.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { shouldBeHome } from "./keep-home.ts";
import { hadDelegate } from "./source-pods.ts";
import type { Targets } from "./targets.ts";

/** If the API server cannot reach the webhook, the replacement strays too, and this sets the pace. */
const MIN_AGE_MS = 10_000;
const BOUND_BY_OTHERS = `status.phase=Pending,spec.nodeName!=,spec.schedulerName!=${SCHEDULER_NAME}`;

/**
 * The webhook misses a pod that was waiting before the first Target came, or was made while the daemon was down. On a
 * virtual node it would wait for ever, so it is evicted for its controller to make another.
 */
export function evictStrays(client: KubeClient, targets: Targets, runtime: Runtime): void {
  let cache: Informer<Pod, { pod?: Pod }> | undefined;

  const reconcile = async (key: string): Promise<void> => {
    const pod = cache?.get(key)?.pod;
    const target = targets.get(pod?.spec.nodeName ?? "")?.target;
    if (!pod || !target || hadDelegate(pod)) return;
    const { namespace, name, uid, creationTimestamp = "" } = pod.metadata;
    const waitMs = Date.parse(creationTimestamp) + MIN_AGE_MS - runtime.clock.wallMs();
    if (waitMs > 0) return queue.addAfter(key, waitMs);
    const deleteOptions = { preconditions: { uid } };
    const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name }, deleteOptions };
    const path = `/api/v1/namespaces/${namespace}/pods/${name}/eviction`;
    await client.json({ method: "POST", path, body }).catch(ignoreNotFound);
  };
  const queue = new WorkQueue({ ...runtime, name: "strays", reconcile });

  targets.onChange.add(() => {
    if (!cache) {
      cache = new Informer(client.resource(pods), { ...runtime, fieldSelector: BOUND_BY_OTHERS, keep });
      cache.onChange((key, held) => held?.pod && queue.add(key));
    }
    for (const key of cache.keys()) if (cache.get(key)?.pod) queue.add(key);
  });
}

function keep(pod: Pod): { pod?: Pod } {
  const { ownerReferences, deletionTimestamp } = pod.metadata;
  const isReplaced = ownerReferences?.some(({ controller, kind }) => controller && kind !== "DaemonSet");
  return mayBeVirtual(pod.spec.nodeName ?? "") && isReplaced && !deletionTimestamp && shouldBeHome(pod) ? { pod } : {};
}
