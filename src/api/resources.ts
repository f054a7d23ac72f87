import * as z from "zod";

export const GPU = "nvidia.com/gpu";

const QUANTITY = /^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$/;

export const quantitySchema = z
  .union([z.int(), z.string().max(64).regex(QUANTITY)])
  .meta({ "x-kubernetes-int-or-string": true, pattern: QUANTITY.source });

export const resourceListSchema = z.record(z.string(), quantitySchema);
export type ResourceList = z.infer<typeof resourceListSchema>;

export const resourcesSchema = z.object({
  capacity: resourceListSchema.optional().describe("The hardware of the ready nodes. gpu is nvidia.com/gpu."),
  allocatable: resourceListSchema.optional().describe("What of that is for pods."),
  allocated: resourceListSchema.optional().describe("What the unfinished pods on those nodes request."),
  available: resourceListSchema.optional().describe("What is left on the nodes that are neither cordoned nor tainted."),
  lent: resourceListSchema
    .optional()
    .describe("What each peer's pods request on those nodes, under keys such as austin/cpu."),
  used: resourceListSchema.optional().describe("What the nodes really use. Only where metrics.k8s.io is served."),
});
export type Resources = z.infer<typeof resourcesSchema>;

const price = z
  .string()
  .max(32)
  .regex(/^\d+(\.\d+)?$/);

export const costSchema = z.object({
  cpuCost: price.optional().describe('For one core for an hour, such as "0.03".'),
  memoryCost: price.optional().describe("For one GiB for an hour."),
  gpuCost: price.optional().describe("For one GPU for an hour."),
  storageCost: price.optional().describe("For one GiB of storage for an hour."),
  currency: z
    .string()
    .max(16)
    .regex(/^[A-Za-z]*$/)
    .optional()
    .describe("Such as EUR."),
});
export type Cost = z.infer<typeof costSchema>;

export const cidrSchema = z
  .string()
  .max(49)
  .regex(/^[0-9a-fA-F:.]+\/\d{1,3}$/);

/** What a cluster reports to the root. */
export const figuresSchema = z.object({
  clusterID: z.string().max(64).optional().describe("The UID of the cluster's kube-system namespace."),
  resources: resourcesSchema.optional().describe("The cluster's resources. They are stale while it is offline."),
  cost: costSchema.optional().describe("Its prices, from its cluster-advertisement."),
});
export type Figures = z.infer<typeof figuresSchema>;

/** Advertisements call NVIDIA's GPUs `gpu`. */
export function withShortGpu<T>(list: Record<string, T>): Record<string, T> {
  return renamed(list, GPU, "gpu");
}

export function withFullGpu<T>(list: Record<string, T>): Record<string, T> {
  return renamed(list, "gpu", GPU);
}

function renamed<T>(list: Record<string, T>, from: string, to: string): Record<string, T> {
  return Object.fromEntries(Object.entries(list).map(([name, value]) => [name === from ? to : name, value]));
}
