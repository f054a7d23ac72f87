import { expect } from "vitest";
import { leases } from "../../src/api/lease.ts";
import { isReady, pods } from "../../src/api/workloads.ts";
import { addSimulatedNode, runSimulatedKubelet, SIMULATED_LABEL } from "../../src/playground/simulated-nodes.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { log, test } from "../kube/fixtures.ts";
import { eventually } from "../support/eventually.ts";

const allocatable = { cpu: "4", memory: "8Gi" };

test("a simulated node is Ready and labelled, and has only the taints that it was given", async ({ direct }) => {
  const plain = await addSimulatedNode(direct, { name: "plain", allocatable, labels: { zone: "a" } });
  expect(isReady(plain)).toBe(true);
  expect(plain.spec.taints).toBeUndefined();
  expect(plain.metadata.labels).toMatchObject({ zone: "a", [SIMULATED_LABEL]: "true" });
  expect(plain.status.allocatable).toEqual({ ...allocatable, pods: "110" });

  const taints = [{ key: "dedicated", effect: "NoSchedule" }];
  expect((await addSimulatedNode(direct, { name: "tainted", allocatable, taints })).spec.taints).toEqual(taints);
});

test("the kubelet renews Leases, and starts and ends only its own nodes' pods", async ({ plane, direct, running }) => {
  await plane.kubectl(["create", "serviceaccount", "default"]);
  const objects = direct.resource(pods, "default");
  const create = (name, nodeName, spec = {}) =>
    objects.create({ metadata: { name }, spec: { nodeName, containers: [{ name: "main", image: "web" }], ...spec } });
  const started = (name) =>
    eventually(async () => {
      const pod = await objects.get(name);
      expect(isReady(pod)).toBe(true);
      return pod.status;
    });
  const kubelet = (signal) => {
    const after = (delayMs, callback) => systemClock.after(delayMs === 10_000 ? 50 : delayMs, callback);
    return runSimulatedKubelet(direct, { clock: { ...systemClock, after }, log, signal, random: Math.random });
  };

  const stop = new AbortController();
  const first = kubelet(AbortSignal.any([running, stop.signal]));
  await create("foreign", "real");
  const initContainers = [
    { name: "setup", image: "setup" },
    { name: "sidecar", image: "proxy", restartPolicy: "Always" },
  ];
  await create("early", "worker", { initContainers });
  await addSimulatedNode(direct, { name: "worker", allocatable });
  const early = await started("early");
  expect(early).toMatchObject({
    phase: "Running",
    podIP: expect.stringMatching(/^10\.244\./),
    initContainerStatuses: [{ state: { terminated: { exitCode: 0 } } }, { state: { running: {} } }],
    containerStatuses: [{ name: "main", image: "web", ready: true, state: { running: {} } }],
  });
  const renewals = new Set();
  await eventually(async () => {
    renewals.add((await direct.resource(leases, "kube-node-lease").get("worker")).spec.renewTime);
    expect(renewals.size).toBeGreaterThan(1);
  });

  stop.abort();
  await first;
  await create("late", "worker");
  void kubelet(running);
  expect((await started("late")).podIP).not.toBe(early.podIP);
  await objects.delete("early");
  await eventually(async () => expect(await objects.get("early")).toBeUndefined());
  expect((await objects.get("foreign")).status.phase).toBe("Pending");
});
