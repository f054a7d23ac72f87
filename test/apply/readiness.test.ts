import { expect, test } from "vitest";
import { readinessOf } from "../../src/apply/readiness.ts";

const stalled = [{ type: "Progressing", status: "False", reason: "ProgressDeadlineExceeded" }];
const rolling = (partition) => ({ updateStrategy: { type: "RollingUpdate", rollingUpdate: { partition } } });
const onDelete = { updateStrategy: { type: "OnDelete" } };
const all = { replicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3 };
const nodes = { desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2 };

test.each([
  ["Deployment", {}, all, "ready"],
  ["Deployment", { replicas: 0 }, {}, "ready"],
  ["Deployment", {}, { ...all, observedGeneration: 1 }, "waiting: its controller has not seen the change"],
  ["Deployment", {}, { observedGeneration: 1, conditions: stalled }, "waiting: its controller has not seen the change"],
  ["Deployment", {}, { conditions: stalled }, "failed: it exceeded its progress deadline"],
  ["Deployment", {}, { ...all, updatedReplicas: 1 }, "waiting: 1 of 3 replicas are updated"],
  ["Deployment", {}, { ...all, replicas: 4 }, "waiting: 1 of 4 replicas are old"],
  ["Deployment", {}, { ...all, availableReplicas: 2 }, "waiting: 2 of 3 updated replicas are available"],
  ["StatefulSet", rolling(0), all, "ready"],
  ["StatefulSet", rolling(0), { ...all, observedGeneration: 1 }, "waiting: its controller has not seen the change"],
  ["StatefulSet", rolling(0), { ...all, readyReplicas: 2 }, "waiting: 2 of 3 pods are ready"],
  ["StatefulSet", rolling(2), { ...all, updatedReplicas: 1 }, "ready"],
  ["StatefulSet", rolling(1), { ...all, updatedReplicas: 1 }, "waiting: 1 of 2 pods are updated"],
  [
    "StatefulSet",
    {},
    { readyReplicas: 3, currentRevision: "a", updateRevision: "b" },
    "waiting: 0 of 3 pods are updated",
  ],
  ["StatefulSet", {}, { readyReplicas: 3, currentRevision: "b", updateRevision: "b" }, "ready"],
  ["StatefulSet", onDelete, {}, "ready"],
  ["DaemonSet", {}, nodes, "ready"],
  ["DaemonSet", {}, { ...nodes, observedGeneration: 1 }, "waiting: its controller has not seen the change"],
  ["DaemonSet", {}, { ...nodes, updatedNumberScheduled: 1 }, "waiting: 1 of 2 pods are updated"],
  ["DaemonSet", {}, { ...nodes, numberAvailable: 1 }, "waiting: 1 of 2 updated pods are available"],
  ["DaemonSet", onDelete, { desiredNumberScheduled: 2 }, "ready"],
  ["Job", {}, { failed: 1 }, "waiting: it has not completed"],
  ["Job", {}, { conditions: [{ type: "Complete", status: "False" }] }, "waiting: it has not completed"],
  ["Job", {}, { conditions: [{ type: "Complete", status: "True" }] }, "ready"],
  ["Job", {}, { conditions: [{ type: "Failed", status: "True", reason: "Why" }] }, "failed: it failed: Why"],
])("a %s with the spec %j and the status %j is %s", (kind, spec, status, expected) => {
  const object = {
    metadata: { generation: 2 },
    spec: { replicas: 3, ...spec },
    status: { observedGeneration: 2, ...status },
  };
  const readiness = readinessOf({ apiVersion: kind === "Job" ? "batch/v1" : "apps/v1", kind }, object);
  expect(Object.values(readiness).join(": ")).toBe(expected);
});

test("another group's kind of the same name is not waited for", () => {
  expect(readinessOf({ apiVersion: "example.com/v1", kind: "Job" }, {})).toEqual({ state: "ready" });
});
