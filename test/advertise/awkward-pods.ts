import type { Container, PodSpec, PodStatus } from "../../src/api/workloads.ts";

type List = Record<string, string>;

export function container(name: string, requests: List, limits?: List): Container {
  return { name, image: "none", resources: { requests, limits } };
}

export const OVERHEAD = { cpu: "70m", memory: "3Mi" };

const cpu = (name: string, amount: string) => container(name, { cpu: amount });
const sidecar = (name: string, amount: string) => ({ ...cpu(name, amount), restartPolicy: "Always" });
const holding = (name: string, actual: string, allocated: string) => [
  { name, resources: { requests: { cpu: actual } }, allocatedResources: { cpu: allocated } },
];
const resizePending = (reason: string) => [{ type: "PodResizePending", status: "True", reason }];

/** Each with the CPU that it takes, worked out by hand. `since` is the oldest tested minor release that keeps its fields. */
export const AWKWARD_PODS: Record<string, { takes: string; since?: number; spec: PodSpec; status?: PodStatus }> = {
  "two-containers": { takes: "300m", spec: { containers: [cpu("a", "0.1"), cpu("b", "2e-1")] } },
  "under-a-millicore": { takes: "2m", spec: { containers: [cpu("a", "100n"), cpu("b", "100u")] } },
  "no-requests": { takes: "0", spec: { containers: [container("a", {})] } },
  "limits-only": { takes: "250m", spec: { containers: [container("a", {}, { cpu: "250m", memory: "1.5Gi" })] } },
  "large-init": {
    takes: "500m",
    spec: {
      initContainers: [cpu("i", "500m"), container("j", { cpu: "400m", memory: "1e3" })],
      containers: [container("a", { cpu: "100m", memory: "1e6", "ephemeral-storage": "1G" })],
    },
  },
  "sidecar-before-init": {
    takes: "700m",
    spec: { initContainers: [sidecar("s", "200m"), cpu("i", "500m")], containers: [cpu("a", "100m")] },
  },
  "sidecar-after-init": {
    takes: "500m",
    spec: { initContainers: [cpu("i", "500m"), sidecar("s", "200m")], containers: [cpu("a", "100m")] },
  },
  "sidecars-beside-the-rest": {
    takes: "600m",
    spec: {
      initContainers: [sidecar("s", "200m"), cpu("i", "50m"), sidecar("t", "300m")],
      containers: [cpu("a", "100m")],
    },
  },
  overhead: { takes: "170m", spec: { runtimeClassName: "sandbox", containers: [cpu("a", "100m")] } },
  "pod-level": {
    since: 34,
    takes: "970m",
    spec: {
      runtimeClassName: "sandbox",
      resources: { requests: { cpu: "900m" } },
      containers: [container("a", { cpu: "100m", memory: "100m" })],
    },
  },
  "pod-level-limits-only": {
    since: 34,
    takes: "800m",
    spec: { resources: { limits: { cpu: "800m" } }, containers: [container("a", {})] },
  },
  shrinking: {
    since: 34,
    takes: "400m",
    spec: { containers: [cpu("a", "100m")] },
    status: { containerStatuses: holding("a", "400m", "100m") },
  },
  "resized-twice": {
    since: 34,
    takes: "450m",
    spec: { containers: [cpu("a", "100m")] },
    status: { containerStatuses: holding("a", "200m", "450m") },
  },
  "shrinking-sidecar": {
    since: 34,
    takes: "430m",
    spec: { initContainers: [sidecar("s", "100m")], containers: [cpu("a", "100m")] },
    status: { initContainerStatuses: holding("s", "330m", "100m") },
  },
  "growth-deferred": {
    since: 34,
    takes: "600m",
    spec: { containers: [cpu("a", "600m")] },
    status: { containerStatuses: holding("a", "100m", "100m"), conditions: resizePending("Deferred") },
  },
  "growth-infeasible": {
    since: 34,
    takes: "100m",
    spec: { containers: [cpu("a", "500")] },
    status: { containerStatuses: holding("a", "100m", "100m"), conditions: resizePending("Infeasible") },
  },
  devices: {
    takes: "10m",
    spec: {
      containers: [
        container("a", { cpu: "10m" }, { "hugepages-2Mi": "6Mi", "nvidia.com/gpu": "1", "example.com/dongle": "2" }),
      ],
    },
  },
  succeeded: { takes: "0", spec: { containers: [cpu("a", "1")] }, status: { phase: "Succeeded" } },
  failed: { takes: "0", spec: { containers: [cpu("a", "1")] }, status: { phase: "Failed" } },
  unbound: { takes: "0", spec: { nodeName: undefined, schedulerName: "nobody", containers: [cpu("a", "1")] } },
};
