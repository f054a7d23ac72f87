import * as z from "zod";
import { MULTICLUSTER_GROUP } from "./cluster-summary.ts";
import type { Kind, PrinterColumn } from "./kind.ts";
import { conditionsSchema, type KubeObject } from "./meta.ts";
import { resourceListSchema } from "./resources.ts";

const allowSchema = z.object({
  serviceAccounts: z
    .array(z.string().max(253))
    .max(256)
    .optional()
    .describe("The service accounts here that its pods may run as, with their tokens. Other pods get no token."),
  resources: resourceListSchema
    .optional()
    .describe(
      "The most that its pods may request together, in all namespaces. What is not listed, pods too, counts as none.",
    ),
  podSecurity: z
    .enum(["baseline", "privileged"])
    .optional()
    .describe("The Pod Security level that its pods must meet. The default is baseline."),
});
/** `peer` is set where a Peering made the Source. */
export type Allowance = z.infer<typeof allowSchema> & { peer?: string | undefined };

const commonFields = {
  userName: z.string().max(512).optional().describe("A user, such as spiffe://paris/ns/batch/id/default."),
  allow: allowSchema.optional().describe("Widens what its pods may do."),
};

const status = z
  .object({ conditions: conditionsSchema.optional().describe("Ready is True once its roles are bound.") })
  .optional()
  .describe("Whether the source has been let in.");

const objectName = z
  .string()
  .max(253)
  .regex(/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/);

const sourceSchema = z
  .object({
    spec: z
      .object({
        ...commonFields,
        serviceAccountName: z
          .string()
          .max(253)
          .regex(/^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$/)
          .optional()
          .describe("A service account in this namespace. It is created if missing."),
      })
      .default({})
      .describe("Who may send pods. If it names nobody, nobody may."),
    status,
  })
  .describe("Lets another cluster run pods in this namespace.");

const clusterSourceSchema = z
  .object({
    spec: z
      .object({
        ...commonFields,
        serviceAccount: z
          .object({ name: objectName.describe("Its name."), namespace: objectName.describe("Its namespace.") })
          .optional()
          .describe("A service account. It is created if missing."),
      })
      .default({})
      .describe("Who may send pods. If it names nobody, nobody may."),
    status,
  })
  .describe("Lets another cluster run pods in any namespace but the system's.");

export type Source = KubeObject & z.infer<typeof sourceSchema>;
export type ClusterSource = KubeObject & z.infer<typeof clusterSourceSchema>;

export function serviceAccountOf({
  metadata,
  spec,
}: Source | ClusterSource): { name: string; namespace: string } | undefined {
  if ("serviceAccount" in spec) return spec.serviceAccount;
  const name = "serviceAccountName" in spec ? spec.serviceAccountName : undefined;
  return name ? { name, namespace: metadata.namespace ?? "" } : undefined;
}

/** The names under which the API server knows those whom it lets in. */
export function usersOf(source: Source | ClusterSource): string[] {
  const account = serviceAccountOf(source);
  return [source.spec.userName, account && `system:serviceaccount:${account.namespace}:${account.name}`].flatMap(
    (user) => user || [],
  );
}

/** Who a Target is in a cluster that it reaches through the tree. */
export function sourceIdentity(cluster: string, namespace: string): string {
  return `spiffe://${cluster}/ns/${namespace}/id/default`;
}

const columns: PrinterColumn[] = [
  { name: "User", type: "string", jsonPath: ".spec.userName" },
  { name: "Ready", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
];

const apiVersion = `${MULTICLUSTER_GROUP}/v1alpha1`;

export const sources: Kind<Source> = {
  apiVersion,
  kind: "Source",
  plural: "sources",
  shortNames: ["src"],
  namespaced: true,
  schema: sourceSchema,
  columns,
};

export const clusterSources: Kind<ClusterSource> = {
  apiVersion,
  kind: "ClusterSource",
  plural: "clustersources",
  shortNames: ["csrc"],
  namespaced: false,
  schema: clusterSourceSchema,
  columns,
};
