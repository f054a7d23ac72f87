import { expect, test } from "vitest";
import { resourceListOf } from "../../src/kube/amounts.ts";
import { podRequests } from "../../src/kube/pod-requests.ts";

const asking = (cpu) => ({ requests: { cpu } });
const holding = (cpu, allocated, reason?) => ({
  resources: asking(cpu),
  allocatedResources: { cpu: allocated },
  conditions: reason && [{ type: "PodResizePending", status: "True", reason }],
});

test.for([
  ["has not started", "2", {}, "2"],
  ["is shrinking", "1", holding("3", "1"), "3"],
  ["was resized twice", "1", holding("2", "4"), "4"],
  ["waits to grow", "5", holding("1", "1", "Deferred"), "5"],
  ["can never grow", "500", holding("1", "1", "Infeasible"), "1"],
  ["leaves it to its containers", undefined, holding("3", "3"), "100m"],
])("pod-level resources of a pod that %s", ([, cpu, status, takes]) => {
  const spec = { resources: cpu && asking(cpu), containers: [{ name: "a", resources: asking("100m") }] };
  expect(resourceListOf(podRequests({ metadata: { name: "a" }, spec, status }))).toEqual({ cpu: takes, pods: "1" });
});
