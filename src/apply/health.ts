/**
 * Whether one object does what it was written for. The rules follow kstatus, but a Job must have completed, a failed
 * Pod is failed, and a claim that waits for its first consumer is no obstacle. What will by design not run is healthy,
 * with a message that says so.
 */
import { isRecord } from "../runtime/parse.ts";
import {
  conditionOf,
  failed,
  HEALTHY,
  type Health,
  noted,
  progressing,
  provisionally,
  type Subject,
  subjectSchema,
  UNSEEN,
} from "./health-terms.ts";
import { refOf } from "./manifest.ts";
import * as workloads from "./workload-health.ts";

/** The types of the conditions that tell a kind's health, in place of the usual rules. */
export interface HealthRule {
  kind: string;
  ready?: string | undefined;
  failed?: string | undefined;
}

/** What an object cannot say of itself. Where a fact that matters is not given, the health is provisional. */
export interface HealthFacts {
  rules?: readonly HealthRule[] | undefined;
  /** A claim's StorageClass binds only once a pod uses the claim. */
  bindsLate?: boolean | undefined;
  /** The kind has a status subresource, so some controller is meant to report on it. */
  hasStatus?: boolean | undefined;
}

const SELECTED_NODE = "volume.kubernetes.io/selected-node";
const PROVISIONER = "volume.kubernetes.io/storage-provisioner";

/** These come first, since what has ended may be cleaned up at once. */
const ENDS = new Map([
  ["batch/Job", workloads.jobEnd],
  ["/Pod", workloads.podEnd],
]);

const BUILT_IN = new Map<string, (subject: Subject, facts: HealthFacts) => Health>([
  ["apps/Deployment", workloads.deployment],
  ["apps/StatefulSet", workloads.statefulSet],
  ["apps/DaemonSet", workloads.daemonSet],
  ["apps/ReplicaSet", workloads.replicaSet],
  ["/ReplicationController", workloads.replicaSet],
  ["batch/Job", workloads.unfinishedJob],
  ["batch/CronJob", workloads.cronJob],
  ["/Pod", workloads.unfinishedPod],
  ["/PersistentVolumeClaim", claim],
  ["/Service", (subject) => (subject.spec.type === "LoadBalancer" ? addressed(subject) : HEALTHY)],
  ["networking.k8s.io/Ingress", addressed],
  ["autoscaling/HorizontalPodAutoscaler", () => HEALTHY],
  ["apiextensions.k8s.io/CustomResourceDefinition", definition],
  ["apiregistration.k8s.io/APIService", (subject) => byConditions(subject, { ready: "Available" })],
]);

/** Takes an object as the API server gives it. Never throws. */
export function healthOf(object: Record<string, unknown>, facts: HealthFacts = {}): Health {
  const { apiVersion, kind } = refOf(object);
  const groupKind = `${apiVersion.includes("/") ? apiVersion.split("/")[0] : ""}/${kind}`;
  const { metadata = {}, spec = {}, status = {} } = object;
  const subject = subjectSchema.parse({ metadata, spec, status });
  const end = ENDS.get(groupKind)?.(subject);
  if (end) return end;
  if (subject.metadata.deletionTimestamp) return failed("it is being deleted");
  const rule = facts.rules?.find((candidate) => candidate.kind === kind);
  const builtIn = BUILT_IN.get(groupKind);
  if (builtIn && !rule) return builtIn(subject, facts);

  const health = byConditions(subject, rule ?? {});
  const isHeld = subject.spec.suspend || subject.spec.paused;
  if (isHeld && health.state === "progressing") return noted(`it is suspended or paused, and ${health.message}`);
  const isBlank = subject.metadata.generation > 0 && !(isRecord(status) && Object.keys(status).length > 0);
  if (health.state !== "healthy" || !isBlank || facts.hasStatus === false) return health;
  return provisionally(noted("no controller has reported on it"));
}

function byConditions(subject: Subject, rule: Omit<HealthRule, "kind">): Health {
  const { ready: readyType = "Ready", failed: failedType = "Stalled" } = rule;
  const isStale = (report?: { observedGeneration?: number | undefined }): boolean =>
    (report?.observedGeneration ?? Number.POSITIVE_INFINITY) < subject.metadata.generation;
  if (isStale(subject.status)) return UNSEEN;
  const failure = conditionOf(subject, failedType, "True");
  if (failure && !isStale(failure)) return failed(`it is ${failedType}`, failure);
  const reconciling = conditionOf(subject, "Reconciling", "True");
  if (reconciling) return progressing("it is Reconciling", reconciling);
  const ready = conditionOf(subject, readyType);
  if (isStale(ready ?? failure)) return UNSEEN;
  const isReady = ready ? ready.status === "True" : rule.ready === undefined;
  return isReady ? HEALTHY : progressing(`it is not ${readyType}`, ready);
}

function claim({ metadata, spec, status }: Subject, { bindsLate }: HealthFacts): Health {
  if (status.phase === "Bound") return HEALTHY;
  if (status.phase === "Lost") return failed("it has lost its volume");
  const hasBegun = spec.volumeName || SELECTED_NODE in metadata.annotations || PROVISIONER in metadata.annotations;
  if (hasBegun || !spec.storageClassName || bindsLate === false) return progressing("it is not bound");
  return bindsLate ? noted("it is bound only once a pod uses it") : provisionally(noted("it is not bound yet"));
}

/** Many clusters have nothing that gives out addresses, so none is waited for. */
function addressed({ status }: Subject): Health {
  return status.loadBalancer?.ingress.length ? HEALTHY : noted("it has no external address yet");
}

function definition(subject: Subject): Health {
  const clash = conditionOf(subject, "NamesAccepted", "False");
  // The condition has no generation, so it may be about the names before the change.
  if (clash) return provisionally(failed("its names were not accepted", clash));
  return byConditions(subject, { ready: "Established" });
}
