/** The health of the built-in kinds that run pods. */
import {
  type Condition,
  conditionOf,
  failed,
  HEALTHY,
  type Health,
  noted,
  progressing,
  provisionally,
  type Subject,
  UNSEEN,
} from "./health-terms.ts";

const SCALED_TO_ZERO = noted("it is scaled to zero, so no pod runs");
/** Kueue holds back what has this label, and starts it when its turn comes. */
const QUEUE_LABEL = "kueue.x-k8s.io/queue-name";
const BUILT_IN_JOB_CONTROLLER = "kubernetes.io/job-controller";
/** A pull that fails is not among them, since on a bad link the next may work. */
const STUCK_CONTAINER = new Set(["CrashLoopBackOff", "InvalidImageName", "ErrImageNeverPull"]);

export function deployment(subject: Subject): Health {
  if (isUnseen(subject)) return UNSEEN;
  const { spec, status } = subject;
  const { replicas, updatedReplicas: updated, availableReplicas: available } = status;
  if (spec.paused && spec.replicas > 0 && (replicas > updated || replicas === 0)) {
    return noted(`it is paused, and has not rolled out: ${updated} of ${spec.replicas} replicas are updated`);
  }
  const lack =
    (updated < spec.replicas && `${updated} of ${spec.replicas} replicas are updated`) ||
    (replicas > updated && `${replicas - updated} of ${replicas} replicas are old`) ||
    (replicas > spec.replicas && surplusOf(subject)) ||
    (available < updated && `${available} of ${updated} updated replicas are available`);
  if (!lack) return spec.replicas === 0 ? SCALED_TO_ZERO : HEALTHY;
  const refusal = conditionOf(subject, "ReplicaFailure", "True");
  const progress = conditionOf(subject, "Progressing");
  if (progress?.reason !== "ProgressDeadlineExceeded") return progressing(lack, refusal);
  const failure = failed("it exceeded its progress deadline", refusal);
  return mayPredateChange(progress, subject) ? provisionally(failure) : failure;
}

/** After a roll-back or a scaling, the controller takes up the new generation before it drops the old condition. */
function mayPredateChange({ lastUpdateTime }: Condition, { metadata }: Subject): boolean {
  const writes = metadata.managedFields.filter(({ subresource }) => subresource !== "status");
  return lastUpdateTime !== undefined && writes.some(({ time }) => time === undefined || time >= lastUpdateTime);
}

export function statefulSet(subject: Subject): Health {
  if (isUnseen(subject)) return UNSEEN;
  const { spec, status } = subject;
  const { type, rollingUpdate } = spec.updateStrategy ?? {};
  const { replicas, updatedReplicas: updated, readyReplicas: ready, availableReplicas: available } = status;
  if (replicas > spec.replicas) return progressing(surplusOf(subject));
  if (spec.replicas === 0) return SCALED_TO_ZERO;
  if (type === "OnDelete" && updated < replicas) return keptUntilDeleted(updated, replicas);
  if (ready < spec.replicas) return progressing(`${ready} of ${spec.replicas} pods are ready`);
  const wanted = spec.replicas - (rollingUpdate?.partition ?? 0);
  const isUpdated = updated >= wanted || (!rollingUpdate && status.updateRevision === status.currentRevision);
  if (!isUpdated) return progressing(`${updated} of ${wanted} pods are updated`);
  if (available < spec.replicas) return progressing(`${available} of ${spec.replicas} pods are available`);
  const isHeld = wanted < spec.replicas && updated < spec.replicas;
  return isHeld ? noted(`its partition holds the rollout: ${updated} of ${spec.replicas} pods are updated`) : HEALTHY;
}

export function daemonSet(subject: Subject): Health {
  if (isUnseen(subject)) return UNSEEN;
  const { spec, status } = subject;
  const { desiredNumberScheduled: wanted, updatedNumberScheduled: updated, numberAvailable: available } = status;
  if (wanted === 0) return noted("no node suits it, so no pod runs");
  if (spec.updateStrategy?.type === "OnDelete" && updated < status.currentNumberScheduled) {
    return keptUntilDeleted(updated, wanted);
  }
  if (updated < wanted) return progressing(`${updated} of ${wanted} pods are updated`);
  return available < wanted ? progressing(`${available} of ${wanted} updated pods are available`) : HEALTHY;
}

/** A ReplicationController too. */
export function replicaSet(subject: Subject): Health {
  if (isUnseen(subject)) return UNSEEN;
  const { spec, status } = subject;
  if (status.replicas > spec.replicas) return progressing(surplusOf(subject));
  if (status.availableReplicas >= spec.replicas) return spec.replicas === 0 ? SCALED_TO_ZERO : HEALTHY;
  const refusal = conditionOf(subject, "ReplicaFailure", "True");
  return progressing(`${status.availableReplicas} of ${spec.replicas} replicas are available`, refusal);
}

/** How a Job ended, if it has. */
export function jobEnd(subject: Subject): Health | undefined {
  const failure = conditionOf(subject, "Failed", "True") ?? conditionOf(subject, "FailureTarget", "True");
  if (failure) return failed("it failed", failure);
  return conditionOf(subject, "Complete", "True") && HEALTHY;
}

export function unfinishedJob(subject: Subject): Health {
  const { metadata, spec } = subject;
  if (conditionOf(subject, "SuccessCriteriaMet", "True"))
    return progressing("it has succeeded, and its pods are ending");
  if (spec.managedBy && spec.managedBy !== BUILT_IN_JOB_CONTROLLER) {
    return progressing("the controller that manages it has not completed it", { message: spec.managedBy });
  }
  if (spec.suspend && QUEUE_LABEL in metadata.labels) return progressing("it waits in its queue");
  if (spec.suspend) return noted("it is suspended, and has not completed");
  if (spec.parallelism === 0) return noted("its parallelism is 0, and it has not completed");
  return progressing("it has not completed");
}

export function cronJob({ spec }: Subject): Health {
  return spec.suspend ? noted("it is suspended, and starts no Job") : HEALTHY;
}

/** How a Pod ended, if it has. */
export function podEnd({ status }: Subject): Health | undefined {
  if (status.phase === "Failed") return failed("it failed", status);
  return status.phase === "Succeeded" ? HEALTHY : undefined;
}

export function unfinishedPod(subject: Subject): Health {
  const { metadata, spec, status } = subject;
  if (spec.schedulingGates.length > 0) {
    if (QUEUE_LABEL in metadata.labels) return progressing("it waits in its queue");
    return provisionally(noted("a scheduling gate holds it, and it has not run"));
  }
  // Until its kubelet has seen a new image, Ready is the old container's. Older kubelets do not say what they have seen.
  if (status.observedGeneration && isUnseen(subject)) return UNSEEN;
  const unscheduled = conditionOf(subject, "PodScheduled", "False");
  if (unscheduled?.reason === "Unschedulable") return provisionally(failed("no node can take it", unscheduled));
  const waits = [...status.initContainerStatuses, ...status.containerStatuses].flatMap((c) => c.state?.waiting ?? []);
  const stuck = waits.find(({ reason = "" }) => STUCK_CONTAINER.has(reason));
  if (stuck) return provisionally(failed("a container cannot run", stuck));
  if (waits.length > 0) return progressing("a container has not started", waits[0]);
  if (status.phase !== "Running") return progressing("it has not started");
  // Without a probe it is Ready from its first instant, however it goes on to end.
  const isTask = (spec.restartPolicy ?? "Always") !== "Always" && !spec.containers.some((c) => c.readinessProbe);
  if (isTask) return progressing("it has not completed");
  return conditionOf(subject, "Ready", "True") ? HEALTHY : progressing("it is not ready");
}

function isUnseen({ metadata, status }: Subject): boolean {
  return (status.observedGeneration ?? 0) < metadata.generation;
}

function surplusOf({ spec, status }: Subject): string {
  return `${status.replicas - spec.replicas} of ${status.replicas} pods have yet to go`;
}

function keptUntilDeleted(updated: number, all: number): Health {
  return noted(`its pods change only when they are deleted: ${updated} of ${all} are updated`);
}
