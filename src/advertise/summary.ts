import { isDeepStrictEqual } from "node:util";
import { type ClusterSummary, clusterSummaries, SUMMARY_NAME } from "../api/cluster-summary.ts";
import { withFullGpu } from "../api/resources.ts";
import type { KubeClient } from "../kube/client.ts";
import { Informer } from "../kube/informer.ts";
import { WorkQueue } from "../kube/queue.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Collector } from "./collector.ts";

const SETTLE_MS = 500;

/** Keeps the ClusterSummary, from which other clusters size and label their virtual nodes. Its labels are those that all nodes share. */
export function keepSummary(
  client: KubeClient,
  collector: Collector,
  annotations: Record<string, string>,
  runtime: Runtime,
): void {
  const objects = client.resource(clusterSummaries);
  const cache = new Informer(objects, { ...runtime, fieldSelector: `metadata.name=${SUMMARY_NAME}` });
  const reconcile = async (name: string): Promise<void> => {
    await Promise.all([collector.synced, cache.whenSynced()]);
    const { capacity = {}, allocatable = {} } = collector.resources();
    const stored: ClusterSummary = cache.get(name) ?? { metadata: { name } };
    const all = { ...stored.metadata.annotations, ...annotations };
    const { labels: _old, ...rest } = stored.metadata;
    const labels = collector.labels.shared();
    const metadata = {
      ...rest,
      ...(Object.keys(labels).length > 0 && { labels }),
      ...(Object.keys(all).length > 0 && { annotations: all }),
    };
    const wanted = { ...stored, metadata, capacity: withFullGpu(capacity), allocatable: withFullGpu(allocatable) };
    if (isDeepStrictEqual(stored, wanted)) return;
    cache.observe(await (cache.get(name) ? objects.update(wanted) : objects.create(wanted)));
  };
  const queue = new WorkQueue({ ...runtime, name: "summary", reconcile });
  cache.onChange((name) => queue.add(name));
  collector.onChange.add(() => queue.addAfter(SUMMARY_NAME, SETTLE_MS));
  queue.add(SUMMARY_NAME);
}
