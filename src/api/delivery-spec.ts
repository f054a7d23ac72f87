import * as z from "zod";
import { dnsLabel, objectName, selectors } from "./delivery-fields.ts";
import { chartSourceSchema, helmSchema, helmVariantFields } from "./delivery-helm.ts";
import { deliveryRolloutSchema } from "./delivery-rollout.ts";
import { gitSourceSchema, repositoryPathSchema } from "./delivery-source.ts";
import { GROUP } from "./kind.ts";

/** Defaults are applied in code, so that the stored object shows only what its author wrote. */
export const DELIVERY_DEFAULTS = {
  namespace: "default",
  drift: "Repair",
  prune: true,
  onDelete: "Keep",
  timeoutSeconds: 600,
  historyLimit: 10,
} as const;

/** On a delivered object: an integer. Objects go in its order, and a step waits until the one before is healthy. */
export const STEP_ANNOTATION = `${GROUP}/step`;
/** On a delivered object: "false" keeps it for good, and "true" lets one of the kinds that hold data go. */
export const PRUNE_ANNOTATION = `${GROUP}/prune`;
/** On a delivered object: "true" lets it be deleted and made again when an immutable field changes. */
export const RECREATE_ANNOTATION = `${GROUP}/recreate`;

/** With `additionalProperties`, the API server would drop the nulls, which in a manifest mean something. */
const manifestSchema = z
  .record(z.string(), z.unknown())
  .meta({ "x-kubernetes-preserve-unknown-fields": true, additionalProperties: undefined });

const target = {
  kind: z.string().min(1).max(63).describe("The kind of the objects."),
  name: z.string().max(253).optional().describe("Their name. The default is any."),
  namespace: z.string().max(63).optional().describe("Their namespace. The default is any."),
};

const sourceSchema = z
  .object({
    manifests: z.array(manifestSchema).optional().describe("The objects themselves. Keep Secrets out of here."),
    secretRef: z
      .object({
        name: objectName.describe("The name of the Secret."),
        key: z.string().min(1).max(253).describe("The key in its data."),
      })
      .optional()
      .describe(
        "A key of a Secret in this namespace: YAML or JSON, which may be gzipped, a chart's .tgz, or what `deliver` packed.",
      ),
    git: gitSourceSchema.optional(),
    chart: chartSourceSchema.optional(),
  })
  .meta({
    "x-kubernetes-validations": [
      {
        rule: "[has(self.manifests), has(self.secretRef), has(self.git), has(self.chart)].exists_one(set, set)",
        message: "set exactly one of manifests, secretRef, git and chart",
      },
    ],
  });

export const patchSchema = z.object({
  target: z.object(target).describe("The objects to patch. A patch that matches none is an error."),
  patch: z
    .unknown()
    .meta({ "x-kubernetes-preserve-unknown-fields": true })
    .describe("An object is merged in. A list is a JSON patch."),
});

export const variantSchema = z.object({
  name: dnsLabel.describe("Names the variant in messages."),
  ...selectors,
  patches: z.array(patchSchema).max(100).optional().describe("Changes to the objects, made in order."),
  path: repositoryPathSchema
    .optional()
    .describe("In place of source.git.path, such as overlays/large. The last variant that has one decides."),
  ...helmVariantFields,
});
export type Variant = z.infer<typeof variantSchema>;

export const healthRuleSchema = z.object({
  kind: target.kind,
  ready: z.string().max(316).optional().describe("The type of the condition that is True once it is healthy."),
  failed: z.string().max(316).optional().describe("The type of the condition that is True once it has failed."),
});

export const ignoreRuleSchema = z.object({
  ...target,
  paths: z
    .array(z.string().max(1024).regex(/^\//))
    .min(1)
    .max(100)
    .describe("JSON pointers, such as /spec/replicas. They are set when the object is made, and then left alone."),
});
export type IgnoreRule = z.infer<typeof ignoreRuleSchema>;

export const deliverySpecSchema = z
  .object({
    ...selectors,
    namespace: dnsLabel
      .optional()
      .describe("The namespace for objects that name none. It is made if it is missing. The default is default."),
    source: sourceSchema.describe("What the clusters should run. A change to it is a new revision."),
    helm: helmSchema.optional(),
    variants: z
      .array(variantSchema)
      .max(100)
      .optional()
      .describe("What differs between clusters. Each that matches a cluster applies to it, in order."),
    clusterValuesFrom: z
      .array(
        z.object({
          secretRef: z
            .object({ name: objectName.describe("The name of the Secret.") })
            .describe("A Secret in this namespace. Each key is a cluster's name, and holds its values as YAML."),
        }),
      )
      .max(100)
      .optional()
      .describe("Values for placeholders, laid over the Cluster's own in order. Each cluster is sent only its own."),
    dependsOn: z
      .array(objectName)
      .max(100)
      .optional()
      .describe("Deliveries of this namespace that must be Ready in a cluster before this one begins there."),
    health: z.array(healthRuleSchema).max(100).optional().describe("The conditions that tell a kind's health."),
    drift: z
      .enum(["Repair", "Report"])
      .optional()
      .describe("Repair, the default, undoes changes to what was delivered. Report only shows them."),
    ignore: z.array(ignoreRuleSchema).max(100).optional().describe("Fields that others may change."),
    prune: z
      .boolean()
      .optional()
      .describe("Whether objects that a new revision drops are deleted. The default is true."),
    onDelete: z
      .enum(["Keep", "Remove"])
      .optional()
      .describe(
        "What becomes of the objects when this is deleted, or a cluster is no longer selected. " +
          "Keep, the default, leaves them running, and ends repair and ownership.",
      ),
    timeoutSeconds: z
      .int()
      .min(1)
      .max(86_400)
      .optional()
      .describe("How long one cluster may take to become Ready. The default is 600."),
    confirmSeconds: z
      .int()
      .min(5)
      .max(3600)
      .optional()
      .describe("A cluster that cannot dial a parent for this long after a change takes the change back by itself."),
    rollout: deliveryRolloutSchema
      .optional()
      .describe("How a new revision spreads. Without this it goes to every cluster at once, whatever fails."),
    suspend: z.boolean().optional().describe("While true, nothing is sent, repaired or removed. Drift still shows."),
    historyLimit: z.int().min(2).max(100).optional().describe("How many revisions are kept. The default is 10."),
  })
  .meta({
    "x-kubernetes-validations": [
      {
        rule: "has(self.clusterSelector) || has(self.clusterLabelSelector)",
        message: 'set clusterSelector or clusterLabelSelector; "*" selects every cluster',
      },
    ],
  });
export type DeliverySpec = z.infer<typeof deliverySpecSchema>;
