import { expect, test } from "vitest";
import { healthOf } from "../../src/apply/health.ts";

const stalled = [{ type: "Progressing", status: "False", reason: "ProgressDeadlineExceeded" }];
const rolling = (partition) => ({ updateStrategy: { type: "RollingUpdate", rollingUpdate: { partition } } });
const onDelete = { updateStrategy: { type: "OnDelete" } };
const all = { replicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3 };
const nodes = { desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2 };

const ZERO = "healthy: it is scaled to zero, so no pod runs";
const UNSEEN = "progressing: its controller has not seen the change";
const is = (type, status = "True", more = {}) => ({ conditions: [{ type, status, ...more }] });
const waits = (reason) => ({ phase: "Pending", containerStatuses: [{ state: { waiting: { reason } } }] });
const running = { phase: "Running", ...is("Ready") };
const quota = is("ReplicaFailure", "True", { reason: "FailedCreate", message: "quota" });

const API_VERSIONS = {
  "apps/v1": ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"],
  "batch/v1": ["Job", "CronJob"],
  "networking.k8s.io/v1": ["Ingress"],
  "policy/v1": ["PodDisruptionBudget"],
  "autoscaling/v2": ["HorizontalPodAutoscaler"],
  "apiextensions.k8s.io/v1": ["CustomResourceDefinition"],
  "apiregistration.k8s.io/v1": ["APIService"],
  "example.com/v1": ["Widget"],
};

function objectOf(kind, spec, status, metadata = {}) {
  return {
    apiVersion: Object.entries(API_VERSIONS).find(([, kinds]) => kinds.includes(kind))?.[0] ?? "v1",
    kind,
    metadata: { generation: 2, ...metadata },
    spec: { replicas: 3, ...spec },
    status: status && { observedGeneration: 2, ...status },
  };
}

/** A question mark stands for provisional, and brackets hold a controller's own words. */
function told(object, facts = {}) {
  const { state, provisional, message, detail } = healthOf(object, facts);
  return `${state}${provisional ? "?" : ""}${message ? `: ${message}` : ""}${detail ? ` [${detail}]` : ""}`;
}

test.each([
  ["Deployment", {}, all, "healthy"],
  ["Deployment", { replicas: 0 }, {}, ZERO],
  ["Deployment", {}, { ...all, observedGeneration: 1 }, "progressing: its controller has not seen the change"],
  [
    "Deployment",
    {},
    { observedGeneration: 1, conditions: stalled },
    "progressing: its controller has not seen the change",
  ],
  ["Deployment", {}, { conditions: stalled }, "failed: it exceeded its progress deadline"],
  ["Deployment", {}, { ...all, updatedReplicas: 1 }, "progressing: 1 of 3 replicas are updated"],
  ["Deployment", {}, { ...all, replicas: 4 }, "progressing: 1 of 4 replicas are old"],
  ["Deployment", {}, { ...all, availableReplicas: 2 }, "progressing: 2 of 3 updated replicas are available"],
  ["StatefulSet", rolling(0), all, "healthy"],
  ["StatefulSet", rolling(0), { ...all, observedGeneration: 1 }, "progressing: its controller has not seen the change"],
  ["StatefulSet", rolling(0), { ...all, readyReplicas: 2 }, "progressing: 2 of 3 pods are ready"],
  [
    "StatefulSet",
    rolling(2),
    { ...all, updatedReplicas: 1 },
    "healthy: its partition holds the rollout: 1 of 3 pods are updated",
  ],
  ["StatefulSet", rolling(1), { ...all, updatedReplicas: 1 }, "progressing: 1 of 2 pods are updated"],
  [
    "StatefulSet",
    {},
    { readyReplicas: 3, currentRevision: "a", updateRevision: "b" },
    "progressing: 0 of 3 pods are updated",
  ],
  ["StatefulSet", {}, { readyReplicas: 3, availableReplicas: 3, currentRevision: "b", updateRevision: "b" }, "healthy"],
  ["StatefulSet", onDelete, { replicas: 3 }, "healthy: its pods change only when they are deleted: 0 of 3 are updated"],
  ["DaemonSet", {}, nodes, "healthy"],
  ["DaemonSet", {}, { ...nodes, observedGeneration: 1 }, "progressing: its controller has not seen the change"],
  ["DaemonSet", {}, { ...nodes, updatedNumberScheduled: 1 }, "progressing: 1 of 2 pods are updated"],
  ["DaemonSet", {}, { ...nodes, numberAvailable: 1 }, "progressing: 1 of 2 updated pods are available"],
  [
    "DaemonSet",
    onDelete,
    { desiredNumberScheduled: 2, currentNumberScheduled: 2 },
    "healthy: its pods change only when they are deleted: 0 of 2 are updated",
  ],
  ["Job", {}, { failed: 1 }, "progressing: it has not completed"],
  ["Job", {}, { conditions: [{ type: "Complete", status: "False" }] }, "progressing: it has not completed"],
  ["Job", {}, { conditions: [{ type: "Complete", status: "True" }] }, "healthy"],
  ["Job", {}, { conditions: [{ type: "Failed", status: "True", reason: "Why" }] }, "failed: it failed: Why"],
  ["Deployment", { paused: true }, all, "healthy"],
  ["Deployment", { paused: true }, {}, "healthy: it is paused, and has not rolled out: 0 of 3 replicas are updated"],
  ["Deployment", { paused: true, replicas: 4 }, all, "progressing: 3 of 4 replicas are updated"],
  ["Deployment", { replicas: 1 }, all, "progressing: 2 of 3 pods have yet to go"],
  ["Deployment", {}, { ...all, terminatingReplicas: 2 }, "healthy"],
  ["Deployment", {}, quota, "progressing: 0 of 3 replicas are updated: FailedCreate [quota]"],
  ["StatefulSet", rolling(0), { ...all, availableReplicas: 2 }, "progressing: 2 of 3 pods are available"],
  ["StatefulSet", onDelete, {}, "progressing: 0 of 3 pods are ready"],
  ["StatefulSet", { replicas: 0 }, all, "progressing: 3 of 3 pods have yet to go"],
  ["StatefulSet", { replicas: 0 }, {}, ZERO],
  ["DaemonSet", {}, {}, "healthy: no node suits it, so no pod runs"],
  ["DaemonSet", {}, undefined, UNSEEN],
  ["DaemonSet", onDelete, { desiredNumberScheduled: 2 }, "progressing: 0 of 2 pods are updated"],
  ["ReplicaSet", {}, all, "healthy"],
  ["ReplicaSet", {}, quota, "progressing: 0 of 3 replicas are available: FailedCreate [quota]"],
  ["ReplicationController", { replicas: 0 }, {}, ZERO],
  ["Job", { suspend: true }, {}, "healthy: it is suspended, and has not completed"],
  ["Job", { parallelism: 0 }, {}, "healthy: its parallelism is 0, and it has not completed"],
  ["Job", {}, is("Suspended"), "progressing: it has not completed"],
  ["Job", {}, is("FailureTarget", "True", { reason: "a b", message: "c" }), "failed: it failed [a b: c]"],
  ["Job", {}, is("SuccessCriteriaMet"), "progressing: it has succeeded, and its pods are ending"],
  ["Job", { managedBy: "a.io/b" }, {}, "progressing: the controller that manages it has not completed it [a.io/b]"],
  ["CronJob", {}, undefined, "healthy"],
  ["CronJob", { suspend: true }, {}, "healthy: it is suspended, and starts no Job"],
  ["Pod", {}, running, "healthy"],
  ["Pod", {}, { ...running, observedGeneration: 1 }, "progressing: its controller has not seen the change"],
  ["Pod", {}, { ...running, observedGeneration: undefined }, "healthy"],
  ["Pod", {}, { phase: "Running" }, "progressing: it is not ready"],
  ["Pod", {}, { phase: "Pending" }, "progressing: it has not started"],
  ["Pod", { restartPolicy: "Never" }, running, "progressing: it has not completed"],
  ["Pod", { restartPolicy: "Never", containers: [{ readinessProbe: {} }] }, running, "healthy"],
  ["Pod", {}, { phase: "Succeeded" }, "healthy"],
  ["Pod", {}, { phase: "Failed", reason: "Evicted" }, "failed: it failed: Evicted"],
  ["Pod", { schedulingGates: [{}] }, {}, "healthy?: a scheduling gate holds it, and it has not run"],
  ["Pod", {}, is("PodScheduled", "False", { reason: "Unschedulable" }), "failed?: no node can take it: Unschedulable"],
  ["Pod", {}, waits("CrashLoopBackOff"), "failed?: a container cannot run: CrashLoopBackOff"],
  ["Pod", {}, waits("ImagePullBackOff"), "progressing: a container has not started: ImagePullBackOff"],
  ["PersistentVolumeClaim", {}, { phase: "Bound" }, "healthy"],
  ["PersistentVolumeClaim", {}, { phase: "Pending" }, "progressing: it is not bound"],
  ["PersistentVolumeClaim", {}, { phase: "Lost" }, "failed: it has lost its volume"],
  ["Service", {}, {}, "healthy"],
  ["Service", { type: "LoadBalancer" }, { loadBalancer: {} }, "healthy: it has no external address yet"],
  ["Ingress", {}, { loadBalancer: { ingress: [{}] } }, "healthy"],
  ["PodDisruptionBudget", {}, { observedGeneration: 1 }, UNSEEN],
  ["PodDisruptionBudget", {}, is("DisruptionAllowed", "False"), "healthy"],
  ["HorizontalPodAutoscaler", {}, is("ScalingActive", "False"), "healthy"],
  ["CustomResourceDefinition", {}, {}, "progressing: it is not Established"],
  ["CustomResourceDefinition", {}, is("Established"), "healthy"],
  ["CustomResourceDefinition", {}, is("NamesAccepted", "False"), "failed?: its names were not accepted"],
  ["APIService", {}, is("Available", "False"), "progressing: it is not Available"],
  ["Namespace", {}, { phase: "Active" }, "healthy"],
  ["Widget", {}, undefined, "healthy?: no controller has reported on it"],
  ["Widget", {}, is("Ready"), "healthy"],
  ["Widget", {}, is("Ready", "False"), "progressing: it is not Ready"],
  ["Widget", {}, is("Ready", "True", { observedGeneration: 1 }), UNSEEN],
  ["Widget", {}, is("Reconciling"), "progressing: it is Reconciling"],
  ["Widget", {}, is("Stalled"), "failed: it is Stalled"],
  ["Widget", {}, { ...is("Stalled"), observedGeneration: 1 }, UNSEEN],
  ["Widget", { suspend: true }, is("Ready", "False"), "healthy: it is suspended or paused, and it is not Ready"],
  ["Widget", { replicas: "many" }, { observedGeneration: "f00", conditions: 7 }, "healthy"],
])("a %s with the spec %j and the status %j is %s", (kind, spec, status, expected) => {
  expect(told(objectOf(kind, spec, status))).toBe(expected);
});

test("another group's kind of the same name has none of the built-in's rules", () => {
  expect(told({ apiVersion: "example.com/v1", kind: "Job", spec: null, status: "odd" })).toBe("healthy");
});

test("what is being deleted has failed, unless it had completed", () => {
  const going = { deletionTimestamp: "2026-01-01T00:00:00Z" };
  expect(told(objectOf("Namespace", {}, {}, going))).toBe("failed: it is being deleted");
  expect(told(objectOf("Job", {}, is("Complete"), going))).toBe("healthy");
});

test("a Job that its queue has suspended is waited for", () => {
  const labels = { "kueue.x-k8s.io/queue-name": "q" };
  expect(told(objectOf("Job", { suspend: true }, {}, { labels }))).toBe("progressing: it waits in its queue");
});

test.each([
  ["2026-01-01T00:00:00Z", "failed"],
  ["2026-01-01T00:20:00Z", "failed?"],
])("a deadline exceeded at 00:10, on a Deployment written at %s, is %s", (time, state) => {
  const conditions = [{ ...stalled[0], lastUpdateTime: "2026-01-01T00:10:00Z" }];
  const managedFields = [{ time }, { subresource: "status", time: "2026-01-01T00:30:00Z" }];
  expect(told(objectOf("Deployment", {}, { conditions }, { managedFields }))).toBe(
    `${state}: it exceeded its progress deadline`,
  );
});

test.each([
  [true, {}, "healthy: it is bound only once a pod uses it"],
  [true, { "volume.kubernetes.io/selected-node": "a" }, "progressing: it is not bound"],
  [false, {}, "progressing: it is not bound"],
  [undefined, {}, "healthy?: it is not bound yet"],
])("where binding late is %s, a pending claim with the annotations %j is %s", (bindsLate, annotations, expected) => {
  const claim = objectOf("PersistentVolumeClaim", { storageClassName: "a" }, { phase: "Pending" }, { annotations });
  expect(told(claim, { bindsLate })).toBe(expected);
});

test.each([
  [undefined, "progressing: it is not Issued"],
  [is("Issued"), "healthy"],
  [is("Denied"), "failed: it is Denied"],
])("under a rule, the status %j is %s", (status, expected) => {
  const rules = [{ kind: "Widget", ready: "Issued", failed: "Denied" }];
  expect(told(objectOf("Widget", {}, status), { rules })).toBe(expected);
});
