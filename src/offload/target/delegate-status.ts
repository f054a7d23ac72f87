import {
  type DelegateEvent,
  type DelegatePod,
  type DelegateStatus,
  hasRunItsCourse,
  MAX_EVENT_LENGTH,
  MAX_EVENTS,
} from "../../api/delegate-pod.ts";
import { type Condition, condition } from "../../api/meta.ts";
import type { Pod } from "../../api/workloads.ts";
import { isRecord, withoutNulls } from "../../runtime/parse.ts";
import { FILE_KINDS, valuesAt } from "../files.ts";
import { takesEdits } from "./edits.ts";
import { copyName } from "./vetting.ts";

/** Of the events, which come oldest first, it keeps the last. */
export function statusOf(pod: Pod, delegate: DelegatePod, events: DelegateEvent[]): DelegateStatus {
  const { metadata, spec } = pod;
  const status = withoutNulls(pod.status ?? {});
  const waiting = ["containerStatuses", "initContainerStatuses"].flatMap((list) =>
    valuesAt(status, `${list}.state.waiting`),
  );
  for (const state of waiting.filter(isRecord))
    if (typeof state.message === "string") state.message = inSourceNames(state.message, pod, delegate);
  const told = events.slice(-MAX_EVENTS).map(({ type, reason, message }) => ({
    type,
    reason,
    message: inSourceNames(message, pod, delegate).slice(0, MAX_EVENT_LENGTH),
  }));
  return {
    phase: metadata.deletionTimestamp && !hasRunItsCourse(delegate) ? "Evicted" : "Accepted",
    ...(spec.nodeName && { node: spec.nodeName }),
    pod: status,
    ...(told.length > 0 && { events: told }),
    ...(takesEdits(pod) && { takesEdits: true }),
  };
}

function inSourceNames(text: string, { metadata }: Pod, delegate: DelegatePod): string {
  const { source, files } = delegate.spec;
  const originalOf = (copy: string): string | undefined =>
    FILE_KINDS.flatMap((kind) => files?.[kind].filter((name) => copyName(delegate, kind, name) === copy) ?? [])[0];
  // A copy's name begins with the pod's, in which only a dot has a meaning to a pattern.
  const names = new RegExp(`${metadata.name.replaceAll(".", "\\.")}(-[0-9a-f]{12})?`, "g");
  return text
    .replace(names, (name, suffix?: string) => (suffix ? (originalOf(name) ?? name) : source.name))
    .replaceAll(metadata.uid ?? source.uid, () => source.uid);
}

/**
 * Ready follows from the rest of the status, so it never costs a write of its own. An observedGeneration would: the
 * generation rises with each edit of a file.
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
