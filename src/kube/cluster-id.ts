import { namespaces } from "../api/core.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { KubeClient } from "./client.ts";

/** Kubernetes has no ID for a cluster. The UID of kube-system serves, since it lasts as long as the cluster does. */
export function clusterIdOf(client: KubeClient, runtime: Runtime): Promise<string> {
  return keepTrying("read the cluster's ID", runtime, async () => {
    const uid = (await client.resource(namespaces).get("kube-system"))?.metadata.uid;
    if (!uid) throw new Error("there is no namespace kube-system");
    return uid;
  });
}
