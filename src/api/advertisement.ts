import * as z from "zod";
import { clusterName } from "./cluster.ts";
import type { Kind } from "./kind.ts";
import { conditionsSchema, type KubeObject, time } from "./meta.ts";
import { cidrSchema, costSchema, figuresSchema, resourceListSchema, resourcesSchema } from "./resources.ts";

export const OWN_ADVERTISEMENT = "cluster-advertisement";

const offer = z.object({
  resources: resourceListSchema.describe("How much this cluster's pods may request there."),
  namespaces: z.array(clusterName).min(1).max(1024).describe("Where they may run."),
  podCIDR: cidrSchema.optional().describe("The sender's pod range."),
  ttlSeconds: z
    .int()
    .min(1)
    .max(30 * 86_400)
    .describe("It expires this long after it was last refreshed, by this cluster's clock."),
  closing: z.boolean().optional().describe("It takes no new pods, and will be withdrawn."),
  returnServer: z.string().max(512).optional().describe("The sender's API, if it is not reached through the tree."),
  credential: z
    .string()
    .max(128 * 1024)
    .optional()
    .describe("A kubeconfig for that, which only this cluster's daemon can read."),
});

export const advertisementSpecSchema = z.object({
  clusterID: figuresSchema.shape.clusterID,
  resources: resourcesSchema.optional().describe("The cluster's resources. The daemon fills them in."),
  cost: costSchema.optional().describe("Your prices. The daemon leaves them as they are."),
  offer: offer.optional().describe("Set only on one that another cluster sent, which is named after that cluster."),
  timestamp: time.optional().describe("When the figures were taken."),
});

export const advertisementStatusSchema = z.object({
  phase: z
    .enum(["Active", "Pending", "Accepted", "Refused", "Expired"])
    .optional()
    .describe("Active for this cluster's own. The others are the policy's answer to an offer."),
  virtualNode: z.string().optional().describe("The node that stands for an accepted offer."),
  podCIDR: cidrSchema.optional().describe("The sender's pod range, as it was accepted."),
  remappedPodCIDR: cidrSchema
    .optional()
    .describe("The range in which the sender's pods appear here, if its own is taken."),
  path: z.string().optional().describe("The sender's proven home path, if the offer came through the tree."),
  user: z
    .string()
    .max(256)
    .optional()
    .describe("Whom the sender must let in, where this cluster reaches it through the tree."),
  sealingKey: z.string().max(64).optional().describe("The public key to which the sender encrypts its credential."),
  observedGeneration: z.int().optional().describe("The generation of the offer that was last judged."),
  published: z.boolean().optional().describe("True once the root has these figures."),
  message: z.string().optional().describe("What last happened."),
  lastUpdateTime: time.optional().describe("When the daemon last refreshed it."),
  conditions: conditionsSchema
    .optional()
    .describe("MetricsAvailable says why there is no used figure, if there is none."),
});

const schema = z
  .object({
    spec: advertisementSpecSchema.optional().describe("What the cluster has, and what it costs."),
    status: advertisementStatusSchema.optional().describe("Whether the figures are current."),
  })
  .describe(
    "A cluster's resources. The daemon keeps cluster-advertisement, and fills in any other that you create without an offer.",
  );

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
    { name: "Offered CPU", type: "string", jsonPath: ".spec.offer.resources.cpu" },
    { name: "Updated", type: "date", jsonPath: ".status.lastUpdateTime" },
    { name: "Cluster ID", type: "string", jsonPath: ".spec.clusterID", priority: 1 },
  ],
};
