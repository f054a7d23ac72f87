import * as z from "zod";
import type { Kind } from "./kind.ts";
import { conditionsSchema, type KubeObject, time } from "./meta.ts";
import { costSchema, figuresSchema, resourcesSchema } from "./resources.ts";

export const OWN_ADVERTISEMENT = "cluster-advertisement";

const spec = z.object({
  clusterID: figuresSchema.shape.clusterID,
  resources: resourcesSchema.optional().describe("The cluster's resources. The daemon fills them in."),
  cost: costSchema.optional().describe("Your prices. The daemon leaves them as they are."),
  timestamp: time.optional().describe("When the figures were taken."),
});

const status = z.object({
  phase: z.enum(["Active"]).optional().describe("Active once the daemon keeps it up to date."),
  published: z.boolean().optional().describe("True once the root has these figures."),
  message: z.string().optional().describe("What last happened."),
  lastUpdateTime: time.optional().describe("When the daemon last refreshed it."),
  conditions: conditionsSchema
    .optional()
    .describe("MetricsAvailable says why there is no used figure, if there is none."),
});

const schema = z
  .object({
    spec: spec.optional().describe("What the cluster has, and what it costs."),
    status: status.optional().describe("Whether the figures are current."),
  })
  .describe("A cluster's resources. The daemon keeps cluster-advertisement, and fills in any other that you create.");

export type Advertisement = KubeObject & z.infer<typeof schema>;

export const advertisements: Kind<Advertisement> = {
  apiVersion: "rear.fluidos.eu/v1alpha1",
  kind: "Advertisement",
  plural: "advertisements",
  namespaced: false,
  schema,
  columns: [
    { name: "Phase", type: "string", jsonPath: ".status.phase" },
    { name: "Free CPU", type: "string", jsonPath: ".spec.resources.available.cpu" },
    { name: "Free Memory", type: "string", jsonPath: ".spec.resources.available.memory" },
    { name: "Published", type: "boolean", jsonPath: ".status.published" },
    { name: "Updated", type: "date", jsonPath: ".status.lastUpdateTime" },
    { name: "Cluster ID", type: "string", jsonPath: ".spec.clusterID", priority: 1 },
  ],
};
