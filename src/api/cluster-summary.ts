import * as z from "zod";
import type { Kind } from "./kind.ts";
import type { KubeObject } from "./meta.ts";
import { resourceListSchema } from "./resources.ts";

export const MULTICLUSTER_GROUP = "multicluster.admiralty.io";
export const SUMMARY_NAME = "singleton";

const schema = z
  .object({
    capacity: resourceListSchema.optional().describe("The sum over the ready nodes that are not virtual."),
    allocatable: resourceListSchema.optional().describe("What of that is for pods."),
  })
  .describe("The size of this cluster, for those who run pods in it. There is one, named singleton.");

export type ClusterSummary = KubeObject & z.infer<typeof schema>;

export const clusterSummaries: Kind<ClusterSummary> = {
  apiVersion: `${MULTICLUSTER_GROUP}/v1alpha1`,
  kind: "ClusterSummary",
  plural: "clustersummaries",
  shortNames: ["mcsum"],
  namespaced: false,
  schema,
  columns: [
    { name: "CPU", type: "string", jsonPath: ".allocatable.cpu" },
    { name: "Memory", type: "string", jsonPath: ".allocatable.memory" },
    { name: "Pods", type: "string", jsonPath: ".allocatable.pods" },
  ],
};
