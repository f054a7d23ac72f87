import type { KubeClient } from "../kube/client.ts";
import { ENDPOINT_SECRET, openEndpoint } from "../offload/endpoint/endpoint.ts";
import { receivePods, sendPods } from "../offload/offload.ts";
import { SourceIndex } from "../offload/target/source-index.ts";
import { messageOf } from "../runtime/errors.ts";
import { type ApiTransport, principalHeader } from "../tree/api-transport.ts";
import type { Setting } from "./setting.ts";

interface Offload {
  hasSource(user: string): boolean;
  /** `summarise` is called once this cluster can receive pods, with what its ClusterSummary must say. */
  start(transport: ApiTransport | undefined, summarise: (annotations: Record<string, string>) => void): void;
}

/** The offload module starts in the background, so that a right which it lacks never keeps the daemon out of the tree. */
export async function prepareOffload(
  { options, runtime, store, safekeeping }: Setting,
  client: KubeClient,
): Promise<Offload> {
  const { name: clusterName, namespace } = options;
  const sources = new SourceIndex(client, runtime);
  const endpoint = options.offload && (await openEndpoint(options.offload, { client, namespace }, runtime));
  if (endpoint) await safekeeping.keepSecret(ENDPOINT_SECRET);
  const report = (error: unknown): void => {
    if (!runtime.signal.aborted)
      runtime.log.error({ module: "offload", cause: messageOf(error) }, "a module cannot start");
  };
  return {
    hasSource: (user) => sources.naming(user).length > 0,
    start(transport, summarise) {
      const throughTree =
        transport &&
        ((cluster: string, id: string) => transport.connection(cluster, principalHeader({ kind: "workload", id })));
      receivePods({ client, store, sources, namespace }, runtime).then(summarise).catch(report);
      sendPods({ client, clusterName, namespace, throughTree, endpoint }, runtime).catch(report);
    },
  };
}
