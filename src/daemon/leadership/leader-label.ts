import { pods } from "../../api/workloads.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isNotFound } from "../../kube/errors.ts";
import { Informer } from "../../kube/informer.ts";
import { WorkQueue } from "../../kube/queue.ts";
import type { Runtime } from "../../runtime/runtime.ts";

/**
 * Services select the leader by this label. Were readiness to say who leads, a rolling update would wait for ever
 * for a new pod that cannot lead until the old one has gone.
 */
export const LEADER_LABEL = "clustercontroller.io/leader";

/** Until the signal aborts, this pod has the label and no other does. The next leader takes it off. */
export function keepLeaderLabel(client: KubeClient, namespace: string, podName: string, runtime: Runtime): void {
  const objects = client.resource(pods, namespace);
  const labelled = new Informer(objects, { ...runtime, labelSelector: `${LEADER_LABEL}=true` });
  const reconcile = async (): Promise<void> => {
    const names = [...labelled.values()].map(({ metadata }) => metadata.name);
    const label = (name: string, value: string | null): Promise<unknown> =>
      objects.patch(name, { metadata: { labels: { [LEADER_LABEL]: value } } });
    if (!names.includes(podName)) await label(podName, "true");
    for (const other of names.filter((name) => name !== podName)) {
      await label(other, null).catch((error: unknown) => {
        if (!isNotFound(error)) throw error;
      });
    }
  };
  const queue = new WorkQueue({ ...runtime, name: "leader-label", rate: { perSecond: 2, burst: 10 }, reconcile });
  labelled.onChange(() => queue.add(podName));
  queue.add(podName);
}
