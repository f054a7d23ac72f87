import { expect, test } from "vitest";
import { finalStatus, mirroredStatus } from "../../../src/offload/source/pod-status.ts";

const [THEN, NOW] = ["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"];
const podOf = (status, spec = {}) => ({ metadata: { name: "web" }, spec: { containers: [], ...spec }, status });
const conditionsOf = (states) => Object.entries(states).map(([type, status]) => ({ type, status }));
const statesOf = ({ conditions }) => Object.fromEntries(conditions.map(({ type, status }) => [type, status]));
const running = { name: "main", ready: true, restartCount: 2, state: { running: {} } };

test.for([
  [
    "the phase and address are the delegate's",
    {},
    { phase: "Running", podIP: "10.0.0.1" },
    { phase: "Running", podIP: "10.0.0.1" },
  ],
  [
    "the class of service stays the pod's",
    { qosClass: "Burstable" },
    { qosClass: "Guaranteed" },
    { qosClass: "Burstable" },
  ],
  ["a reason that the delegate has dropped goes", { reason: "Old" }, {}, {}],
  ["the start time is the delegate's", { startTime: NOW }, { startTime: THEN }, { startTime: THEN }],
  ["a start time is kept while the delegate has none", { startTime: THEN }, {}, { startTime: THEN }],
  ["the target's nominated node is not shown", {}, { nominatedNodeName: "one" }, {}],
  [
    "containers are shown without the delegate's mounts and sizes",
    {},
    { containerStatuses: [{ ...running, volumeMounts: [{}], resources: {} }], initContainerStatuses: [running] },
    { containerStatuses: [running], initContainerStatuses: [running] },
  ],
])("%s", ([, own, remote, expected]) => {
  const status = mirroredStatus(podOf(own), remote, NOW);
  expect(status).toEqual({ phase: "Pending", startTime: NOW, conditions: [], ...expected });
  expect(mirroredStatus(podOf(status), remote, "later")).toEqual(status);
});

test("a kubelet's conditions are the delegate's, and the rest are the pod's own", () => {
  const pod = podOf({ conditions: conditionsOf({ PodScheduled: "True", Ready: "False", mine: "True" }) });
  const conditions = conditionsOf({ PodScheduled: "False", Ready: "True", theirs: "True" });
  expect(statesOf(mirroredStatus(pod, { conditions }, NOW))).toEqual({
    PodScheduled: "True",
    Ready: "True",
    mine: "True",
  });
});

test.for([
  [{}, "True", "False"],
  [{ gate: "False" }, "True", "False"],
  [{ gate: "True" }, "False", "False"],
  [{ gate: "True" }, "True", "True"],
])("with the readiness gate %j and a delegate whose Ready is %s, Ready is %s", ([own, Ready, expected]) => {
  const pod = podOf({ conditions: conditionsOf(own) }, { readinessGates: [{ conditionType: "gate" }] });
  expect(statesOf(mirroredStatus(pod, { conditions: conditionsOf({ Ready }) }, NOW)).Ready).toBe(expected);
});

test.for(["Succeeded", "Failed"])("a pod that has %s stays so", (phase) => {
  expect(mirroredStatus(podOf({ phase }), { phase: "Running" }, NOW)).toEqual({ phase });
  expect(finalStatus(podOf({ phase }), NOW)).toEqual({ phase });
});

test("a pod whose delegate is gone fails, with its containers and sidecars ended and known exit codes kept", () => {
  const containers = [running, { name: "done", state: { terminated: { exitCode: 3 } } }];
  const conditions = conditionsOf({ PodScheduled: "True", ContainersReady: "True", Ready: "True" });
  const pod = podOf({ phase: "Running", conditions, containerStatuses: containers, initContainerStatuses: containers });
  const ended = [137, 3].map((exitCode) => ({ state: { terminated: { exitCode } } }));
  const status = finalStatus(pod, NOW);
  expect(status).toMatchObject({ phase: "Failed", containerStatuses: ended, initContainerStatuses: ended });
  expect(statesOf(status)).toEqual({ PodScheduled: "True", ContainersReady: "False", Ready: "False" });
});
