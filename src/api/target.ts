import * as z from "zod";
import { clusterName } from "./cluster.ts";
import { MULTICLUSTER_GROUP } from "./cluster-summary.ts";
import { GROUP, type Kind, type PrinterColumn } from "./kind.ts";
import { conditionsSchema, type KubeObject } from "./meta.ts";
import { cidrSchema, costSchema, resourceListSchema } from "./resources.ts";

/** A namespace with this label set to `enabled` has its elected pods offloaded. */
export const NAMESPACE_LABEL = "multicluster-scheduler";
export const ELECT_ANNOTATION = `${MULTICLUSTER_GROUP}/elect`;
/** YAML with the scheduling fields of a PodSpec, which choose among the virtual nodes. */
export const CONSTRAINTS_ANNOTATION = `${MULTICLUSTER_GROUP}/proxy-pod-scheduling-constraints`;
/** The pod's own scheduling fields choose among the virtual nodes, and stay behind. */
export const SPEC_CONSTRAINTS_ANNOTATION = `${MULTICLUSTER_GROUP}/use-constraints-from-spec-for-proxy-pod-scheduling`;
/** The webhook gives it to elected pods, so that the local scheduler keeps off. */
export const SCHEDULER_NAME = "clustercontroller";
/** Holds a Target until its delegates are withdrawn, or it is clear that they cannot be. */
export const TARGET_FINALIZER = `${GROUP}/target`;

const secretFields = {
  name: z.string().max(253).describe("The Secret's name."),
  key: z.string().max(253).optional().describe("The key that holds the kubeconfig. The default is config."),
  context: z.string().optional().describe("The context to use. The default is the kubeconfig's current one."),
};

const commonFields = {
  self: z.boolean().optional().describe("The target is this very cluster. It is tried first, so pods burst from it."),
  cluster: clusterName.optional().describe("A cluster of this fleet, reached through the tree."),
  resources: resourceListSchema
    .optional()
    .describe("The size of its virtual node. By default, that of the whole target."),
  excludedLabelsRegexp: z
    .string()
    .max(4096)
    .optional()
    .describe(
      "Keeps labels of the target's nodes off its virtual node: those whose key=value it matches, in part or whole.",
    ),
  unschedulable: z.boolean().optional().describe("Cordons its virtual node."),
  podCIDR: z
    .object({
      actual: cidrSchema.describe("The target's pod range."),
      shown: cidrSchema.describe("A range of the same size."),
    })
    .optional()
    .describe("Its pods report their addresses in the shown range. A network layer must translate between the two."),
  cost: costSchema
    .optional()
    .describe("What the target costs. Cheaper ones are tried first, and those with no price last."),
};

const oneWay = {
  "x-kubernetes-validations": [
    {
      rule: "[has(self.kubeconfigSecret), has(self.cluster), has(self.self) && self.self].exists_one(way, way)",
      message: "set exactly one of kubeconfigSecret, cluster and self",
    },
    {
      rule: "!has(self.cluster) || !has(oldSelf.cluster) || self.cluster == oldSelf.cluster",
      message: "cluster cannot be changed, since that would leave its delegates behind; create another Target",
    },
  ],
};

const status = z
  .object({
    virtualNode: z.string().optional().describe("The node that stands for the target here."),
    conditions: conditionsSchema.optional().describe("Ready says whether pods can be sent there, and if not, why."),
  })
  .optional()
  .describe("Whether the target can be used.");

const kubeconfigSecret = "A Secret with a kubeconfig for the target. It must be HTTPS, and name no file or program.";

const targetSchema = z
  .object({
    spec: z
      .object({ kubeconfigSecret: z.object(secretFields).optional().describe(kubeconfigSecret), ...commonFields })
      .meta(oneWay)
      .describe("How to reach the target."),
    status,
  })
  .describe("A cluster where this namespace's pods may run. It needs a Source there.");

const clusterTargetSchema = z
  .object({
    spec: z
      .object({
        kubeconfigSecret: z
          .object({ namespace: z.string().max(63).describe("The Secret's namespace."), ...secretFields })
          .optional()
          .describe(kubeconfigSecret),
        ...commonFields,
        namespaces: z
          .array(clusterName)
          .min(1)
          .max(256)
          .optional()
          .describe("Only these namespaces' pods go there. A Source in each then does in place of a ClusterSource."),
      })
      .meta(oneWay)
      .describe("How to reach the target."),
    status,
  })
  .describe("A cluster where any namespace's pods may run. It needs a ClusterSource there.");

export type Target = KubeObject & z.infer<typeof targetSchema>;
export type ClusterTarget = KubeObject & z.infer<typeof clusterTargetSchema>;

const columns: PrinterColumn[] = [
  { name: "Ready", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: "Reason", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
  { name: "Node", type: "string", jsonPath: ".status.virtualNode" },
  { name: "Message", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1 },
];

const apiVersion = `${MULTICLUSTER_GROUP}/v1alpha1`;

export const targets: Kind<Target> = {
  apiVersion,
  kind: "Target",
  plural: "targets",
  shortNames: ["tg"],
  namespaced: true,
  schema: targetSchema,
  columns,
};

export const clusterTargets: Kind<ClusterTarget> = {
  apiVersion,
  kind: "ClusterTarget",
  plural: "clustertargets",
  shortNames: ["ctg"],
  namespaced: false,
  schema: clusterTargetSchema,
  columns,
};
