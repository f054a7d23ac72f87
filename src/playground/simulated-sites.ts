import { ROOT } from "../api/cluster.ts";
import { serviceAccounts } from "../api/core.ts";
import { GPU, type ResourceList } from "../api/resources.ts";
import { pods } from "../api/workloads.ts";
import type { KubeClient } from "../kube/client.ts";
import { addSimulatedNode, SIMULATED_LABEL } from "./simulated-nodes.ts";

interface Site {
  nodes: number;
  /** Of each node. */
  allocatable: ResourceList;
  /** What each pod requests, by its name. */
  pods: Record<string, ResourceList>;
}

const WEB = { cpu: "500m", memory: "1Gi" };

const SITES: Record<string, Site> = {
  [ROOT]: { nodes: 1, allocatable: { cpu: "4", memory: "16Gi" }, pods: { web: WEB } },
  eu: {
    nodes: 3,
    allocatable: { cpu: "8", memory: "32Gi" },
    pods: { web: WEB, database: { cpu: "4", memory: "16Gi" } },
  },
  us: { nodes: 2, allocatable: { cpu: "8", memory: "32Gi" }, pods: { web: WEB } },
  paris: { nodes: 1, allocatable: { cpu: "2", memory: "4Gi" }, pods: { web: WEB } },
  austin: {
    nodes: 1,
    allocatable: { cpu: "32", memory: "128Gi", [GPU]: "4" },
    pods: { training: { cpu: "8", memory: "32Gi", [GPU]: "1" } },
  },
};

export function simulatedNodeName(index: number): string {
  return `simulated-${index + 1}`;
}

/** Gives one of the playground's clusters its nodes and pods. */
export async function furnishSite(client: KubeClient, cluster: string): Promise<void> {
  const site = SITES[cluster];
  if (!site) return;
  const nodeName = (index: number): string => simulatedNodeName(index % site.nodes);
  for (let index = 0; index < site.nodes; index++) {
    await addSimulatedNode(client, { name: nodeName(index), allocatable: site.allocatable });
  }
  // The playground runs no controller manager to make this account, and no real scheduler to bind the pods.
  await client.resource(serviceAccounts, "default").create({ metadata: { name: "default" } });
  for (const [index, [name, limits]] of Object.entries(site.pods).entries()) {
    await client.resource(pods, "default").create({
      metadata: { name, labels: { [SIMULATED_LABEL]: "true" } },
      spec: { nodeName: nodeName(index), containers: [{ name, image: "simulated", resources: { limits } }] },
    });
  }
}
