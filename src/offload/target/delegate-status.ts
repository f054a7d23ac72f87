import { type DelegatePod, type DelegateStatus, hasRunItsCourse } from "../../api/delegate-pod.ts";
import { type Condition, condition } from "../../api/meta.ts";
import type { Pod } from "../../api/workloads.ts";
import { withoutNulls } from "../../runtime/parse.ts";

export function statusOf({ metadata, spec, status }: Pod, delegate: DelegatePod): DelegateStatus {
  return {
    phase: metadata.deletionTimestamp && !hasRunItsCourse(delegate) ? "Evicted" : "Accepted",
    ...(spec.nodeName && { node: spec.nodeName }),
    pod: withoutNulls(status ?? {}),
  };
}

/**
 * Ready follows from the rest of the status, so it never costs a write of its own. An observedGeneration would: the
 * generation rises with each edit of a file, and the template that is judged here is read only once.
 */
export function withReady(status: DelegateStatus, before: DelegateStatus | undefined, now: string): DelegateStatus {
  return { ...status, conditions: [condition(before?.conditions, { type: "Ready", ...readinessOf(status) }, now)] };
}

type Readiness = Pick<Condition, "status" | "reason" | "message">;

function readinessOf({ phase, message = "", node, pod }: DelegateStatus): Readiness {
  const no = (reason: string, why: string): Readiness => ({ status: "False", reason, message: why });
  if (phase === "Refused") return no("Refused", message);
  if (phase === "Evicted") return no("Evicted", "this cluster is deleting its pod, or has");
  if (pod?.phase === "Succeeded") return no("PodSucceeded", "its pod has succeeded");
  if (pod?.phase === "Failed") return no("PodFailed", "its pod has failed");
  const shown = (wanted: string) => pod?.conditions?.find(({ type }) => type === wanted);
  if (!node) return no("PodNotScheduled", shown("PodScheduled")?.message ?? "its pod has no node yet");
  const ready = shown("Ready");
  if (ready?.status !== "True") return no("PodNotReady", ready?.message ?? "its pod is not ready");
  return { status: "True", reason: "PodReady", message: "its pod is ready" };
}
