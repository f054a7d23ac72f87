/** Pods and nodes, as raw JSON. Only the fields that we read are named; the rest pass through untouched. */
import type { KubeObject, Resource } from "./meta.ts";
import type { ResourceList } from "./resources.ts";

interface Requirements {
  requests?: ResourceList;
  limits?: ResourceList;
}

export interface Container {
  name: string;
  resources?: Requirements;
  restartPolicy?: string;
  [field: string]: unknown;
}

export interface ContainerStatus {
  name: string;
  resources?: Requirements;
  allocatedResources?: ResourceList;
  [field: string]: unknown;
}

export interface CoreCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

export interface PodSpec {
  containers: Container[];
  initContainers?: Container[];
  nodeName?: string;
  resources?: Requirements;
  overhead?: ResourceList;
  [field: string]: unknown;
}

export interface PodStatus {
  phase?: string;
  conditions?: CoreCondition[];
  containerStatuses?: ContainerStatus[];
  initContainerStatuses?: ContainerStatus[];
  /** Before Kubernetes 1.33. */
  resize?: string;
  [field: string]: unknown;
}

export interface Pod extends KubeObject {
  spec: PodSpec;
  status?: PodStatus;
}

export interface Node extends KubeObject {
  spec?: { unschedulable?: boolean; taints?: Taint[]; podCIDR?: string; podCIDRs?: string[] };
  status?: {
    capacity?: ResourceList;
    allocatable?: ResourceList;
    conditions?: CoreCondition[];
    [field: string]: unknown;
  };
}

export const pods: Resource<Pod> = { apiVersion: "v1", kind: "Pod", plural: "pods", namespaced: true };
export const nodes: Resource<Node> = { apiVersion: "v1", kind: "Node", plural: "nodes", namespaced: false };

export const VIRTUAL_NODE_LABELS = { type: "virtual-kubelet" } as const;
export const VIRTUAL_NODE_TAINT = "virtual-kubelet.io/provider";

export function isVirtual({ metadata, spec }: Node): boolean {
  return (
    metadata.labels?.type === VIRTUAL_NODE_LABELS.type || !!spec?.taints?.some(({ key }) => key === VIRTUAL_NODE_TAINT)
  );
}

export function isReady(object: Node | Pod): boolean {
  return !!object.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
}

export function isFinished({ status }: Pod): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}
