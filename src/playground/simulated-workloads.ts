import type { KubeObject, Resource } from "../api/meta.ts";
import type { KubeClient } from "../kube/client.ts";
import { Informer } from "../kube/informer.ts";
import { WorkQueue } from "../kube/queue.ts";
import { aborted, timestamp } from "../runtime/clock.ts";
import type { Runtime } from "../runtime/runtime.ts";

export interface Workload extends KubeObject {
  spec?: { replicas?: number };
  status?: Record<string, unknown>;
}

export const deployments: Resource<Workload> = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  plural: "deployments",
  namespaced: true,
};
const jobs: Resource<Workload> = { apiVersion: "batch/v1", kind: "Job", plural: "jobs", namespaced: true };

/** Undefined for one that has it already. */
type StatusOf = (workload: Workload, now: string) => Workload["status"];

/**
 * Stands in for the controllers of Deployments and Jobs, so that what waits for their health can go on. Each succeeds
 * at once, and makes no pod. Resolves once the signal has aborted and its last request has ended.
 */
export async function runSimulatedWorkloads(client: KubeClient, runtime: Runtime): Promise<void> {
  await Promise.all([tend(client, deployments, rolledOut, runtime), tend(client, jobs, completed, runtime)]);
}

async function tend(client: KubeClient, kind: Resource<Workload>, statusOf: StatusOf, runtime: Runtime): Promise<void> {
  const { clock, signal } = runtime;
  const cache = new Informer(client.resource(kind), runtime);
  const reconcile = async (key: string): Promise<void> => {
    const workload = cache.get(key);
    const status = workload && statusOf(workload, timestamp(clock.wallMs()));
    if (!status) return;
    const objects = client.resource(kind, workload.metadata.namespace).within({ signal });
    cache.observe(await objects.updateStatus({ ...workload, status }));
  };
  const queue = new WorkQueue({ ...runtime, name: `simulated ${kind.plural}`, reconcile });
  cache.onChange((key) => queue.add(key));
  await aborted(signal);
  await queue.settled();
}

function rolledOut({ metadata: { generation }, spec, status }: Workload): Workload["status"] {
  if (status?.observedGeneration === generation) return undefined;
  const replicas = spec?.replicas ?? 1;
  return {
    observedGeneration: generation,
    replicas,
    updatedReplicas: replicas,
    readyReplicas: replicas,
    availableReplicas: replicas,
    conditions: [{ type: "Available", status: "True", reason: "Simulated" }],
  };
}

function completed({ status }: Workload, now: string): Workload["status"] {
  if (status?.conditions) return undefined;
  const conditions = ["SuccessCriteriaMet", "Complete"].map((type) => ({ type, status: "True", reason: "Simulated" }));
  return { startTime: now, completionTime: now, succeeded: 1, conditions };
}
