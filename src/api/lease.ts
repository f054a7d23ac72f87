import type { KubeObject, Resource } from "./meta.ts";

export const NODE_LEASE_NAMESPACE = "kube-node-lease";
/** A real kubelet's default. */
const NODE_LEASE_SECONDS = 40;

export interface Lease extends KubeObject {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

export const leases: Resource<Lease> = {
  apiVersion: "coordination.k8s.io/v1",
  kind: "Lease",
  plural: "leases",
  namespaced: true,
};

/** A Lease time, which must have six fractional digits. */
export function microTime(timeMs: number): string {
  return new Date(timeMs).toISOString().replace("Z", "000Z");
}

/** What a kubelet applies to show that its node is alive. */
export function nodeLease(name: string, uid: string, nowMs: number): Lease {
  return {
    metadata: { name, ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid }] },
    spec: { holderIdentity: name, leaseDurationSeconds: NODE_LEASE_SECONDS, renewTime: microTime(nowMs) },
  };
}
