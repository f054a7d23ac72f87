import { remapAddress } from "../../api/cidr.ts";
import { type ContainerStatus, type CoreCondition, isFinished, type Pod, type PodStatus } from "../../api/workloads.ts";
import { isRecord, withoutNulls } from "../../runtime/parse.ts";
import { valuesAt } from "../files.ts";

const COPIED = ["phase", "message", "reason", "podIP", "podIPs", "hostIP", "hostIPs", "startTime"];
/** Those that a kubelet sets. The rest are this cluster's own. */
const KUBELET_CONDITIONS = ["PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready", "DisruptionTarget"];
/** They describe the delegate's own volumes and sizes, which differ from this pod's. */
const NOT_COPIED = ["volumeMounts", "resources", "allocatedResources"];

/** The status of a source pod, given that of its delegate. A pod that has finished stays as it is. */
export function mirroredStatus(pod: Pod, remote: PodStatus, now: string): PodStatus {
  if (isFinished(pod)) return pod.status ?? {};
  const status: PodStatus = { ...pod.status };
  for (const field of COPIED) status[field] = remote[field];
  // A start time also shows, after a restart, that there was a delegate.
  status.startTime ??= pod.status?.startTime ?? now;
  status.phase ??= "Pending";
  status.containerStatuses = remote.containerStatuses?.map(trimmed);
  status.initContainerStatuses = remote.initContainerStatuses?.map(trimmed);

  const own = pod.status?.conditions ?? [];
  const theirs = (remote.conditions ?? []).filter(({ type }) => KUBELET_CONDITIONS.includes(type));
  const closedGate = valuesAt(pod.spec, "readinessGates.conditionType").find(
    (gate) => !own.some(({ type, status }) => type === gate && status === "True"),
  );
  const copied = theirs.map(({ type, status, reason, message, lastTransitionTime }): CoreCondition => {
    if (type !== "Ready" || status !== "True" || closedGate === undefined)
      return { type, status, reason, message, lastTransitionTime };
    return {
      type,
      status: "False",
      reason: "ReadinessGatesNotReady",
      message: `waiting for ${closedGate}`,
      lastTransitionTime,
    };
  });
  status.conditions = [...copied, ...own.filter(({ type }) => !copied.some((condition) => condition.type === type))];
  return withoutNulls(status);
}

/** With its addresses in the range under which this cluster knows the target's pods. */
export function remapped(status: PodStatus, range: { actual: string; shown: string } | undefined): PodStatus {
  if (!range || typeof status.podIP !== "string") return status;
  const shown = (address: unknown): string => remapAddress(String(address), range.actual, range.shown);
  return {
    ...status,
    podIP: shown(status.podIP),
    podIPs: valuesAt(status, "podIPs.ip").map((ip) => ({ ip: shown(ip) })),
  };
}

/** For a pod whose delegate is gone. Controllers wait for a final phase before they replace it. */
export function finalStatus(pod: Pod, now: string): PodStatus {
  if (isFinished(pod)) return pod.status ?? {};
  const terminated = {
    exitCode: 137,
    reason: "ContainerStatusUnknown",
    message: "its delegate is gone",
    finishedAt: now,
  };
  const ended = (container: ContainerStatus): ContainerStatus => ({
    ...container,
    ready: false,
    started: false,
    state: isRecord(container.state) && container.state.terminated ? container.state : { terminated },
  });
  return withoutNulls({
    ...pod.status,
    phase: "Failed",
    containerStatuses: pod.status?.containerStatuses?.map(ended),
    initContainerStatuses: pod.status?.initContainerStatuses?.map(ended),
    conditions: pod.status?.conditions?.map((old) => (/Ready$/.test(old.type) ? { ...old, status: "False" } : old)),
  });
}

function trimmed(container: ContainerStatus): ContainerStatus {
  return { ...container, ...Object.fromEntries(NOT_COPIED.map((field) => [field, undefined])) };
}
