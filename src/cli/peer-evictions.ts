import { type LabelSelector, labelMatcher } from "../api/label-selector.ts";
import type { KubeObject, Resource } from "../api/meta.ts";
import { isFinished, type Pod, pods } from "../api/workloads.ts";
import type { KubeClient } from "../kube/client.ts";
import { isForbidden } from "../kube/errors.ts";
import { keyOf } from "../kube/informer.ts";
import { tableLines } from "./output.ts";

const MAX_ROWS = 50;

interface Budget extends KubeObject {
  spec?: { selector?: LabelSelector };
  status?: { disruptionsAllowed?: number };
}

const budgets: Resource<Budget> = {
  apiVersion: "policy/v1",
  kind: "PodDisruptionBudget",
  plural: "poddisruptionbudgets",
  namespaced: true,
};

/** The pods that run on a node, with the budgets that protect them. Those come first, since they hold up a drain. */
export async function evictionLines(client: KubeClient, node: string): Promise<string[]> {
  try {
    const bound = await client.resource(pods).list({ fieldSelector: `spec.nodeName=${node}` });
    const running = bound.filter((pod) => !isFinished(pod) && !pod.metadata.deletionTimestamp);
    if (running.length === 0) return [`No pod runs on ${node}.`];
    const all = await client.resource(budgets).list();
    const rows = running
      .map((pod): [string, string] => [keyOf(pod), protectionOf(pod, all)])
      .sort(([, a], [, b]) => Number(a === "") - Number(b === ""));
    return [
      `${rows.length} pod(s) on ${node} will be evicted:`,
      ...tableLines(["POD", "DISRUPTION BUDGET"], rows.slice(0, MAX_ROWS)),
      ...(rows.length > MAX_ROWS ? [`and ${rows.length - MAX_ROWS} more`] : []),
    ];
  } catch (error) {
    if (!isForbidden(error)) throw error;
    return [`The pods on ${node} will be evicted. You may not list them, or their disruption budgets.`];
  }
}

function protectionOf({ metadata: { namespace, labels } }: Pod, all: readonly Budget[]): string {
  return all
    .filter(
      ({ metadata, spec }) => metadata.namespace === namespace && spec?.selector && labelMatcher(spec.selector)(labels),
    )
    .map(({ metadata, status }) => `${metadata.name} (allows ${status?.disruptionsAllowed ?? 0} now)`)
    .join(", ");
}
