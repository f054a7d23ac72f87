/**
 * The fields of a PodSpec that choose a node, as a user writes them in an annotation.
 * All are strict: a misspelled field that was dropped would let the pod go where its author did not want it.
 */
import * as z from "zod";
import { type LabelSelector, labelKeyProblem, labelSelectorProblem } from "./label-selector.ts";

export const NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name";

/** Admiralty reads the annotation as a whole PodSpec, so these may be there. They choose nothing. */
const OTHER_FIELDS =
  `activeDeadlineSeconds automountServiceAccountToken containers dnsConfig dnsPolicy enableServiceLinks
  ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers hostname imagePullSecrets initContainers nodeName
  os overhead preemptionPolicy priority priorityClassName readinessGates resourceClaims resources restartPolicy
  runtimeClassName schedulerName schedulingGates securityContext serviceAccount serviceAccountName setHostnameAsFQDN
  shareProcessNamespace subdomain terminationGracePeriodSeconds volumes`.split(/\s+/);

function refusing<T>(problemOf: (value: T) => string | undefined): (value: T, context: z.RefinementCtx) => void {
  return (value, context) => {
    const message = problemOf(value);
    if (message) context.addIssue({ code: "custom", message });
  };
}

/** As in Admiralty, `spot: true` needs no quotes. */
const text = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const labelKey = z.string().superRefine(refusing(labelKeyProblem));
const SET_OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist"] as const;

const nodeRequirement = z
  .strictObject({ key: z.string(), operator: z.enum([...SET_OPERATORS, "Gt", "Lt"]), values: z.array(text).optional() })
  .superRefine(
    refusing(({ key, operator, values }) => {
      if (operator !== "Gt" && operator !== "Lt")
        return labelSelectorProblem({ matchExpressions: [{ key, operator, values }] });
      return /^-?\d+$/.test(values?.join() ?? "") ? undefined : `${operator} on the label ${key} needs one integer`;
    }),
  );
export type NodeRequirement = z.infer<typeof nodeRequirement>;

const nodeTerm = z.strictObject({
  matchExpressions: z.array(nodeRequirement).optional(),
  matchFields: z.array(nodeRequirement).optional(),
});
export type NodeTerm = z.infer<typeof nodeTerm>;

const toleration = z.strictObject({
  key: z.string().optional(),
  operator: z.enum(["", "Equal", "Exists"]).optional(),
  value: text.optional(),
  effect: z.enum(["", "NoSchedule", "PreferNoSchedule", "NoExecute"]).optional(),
  tolerationSeconds: z.number().optional(),
});

const selector = z
  .strictObject({
    matchLabels: z.record(z.string(), text).optional(),
    matchExpressions: z
      .array(z.strictObject({ key: z.string(), operator: z.enum(SET_OPERATORS), values: z.array(text).optional() }))
      .optional(),
  })
  .superRefine(refusing<LabelSelector>(labelSelectorProblem));

const podsByDomain = {
  topologyKey: labelKey,
  labelSelector: selector.optional(),
  matchLabelKeys: z.array(labelKey).optional(),
};

const podTerm = z.strictObject({
  ...podsByDomain,
  mismatchLabelKeys: z.array(labelKey).optional(),
  namespaces: z.array(text).optional(),
  namespaceSelector: selector.optional(),
});
export type PodTerm = z.infer<typeof podTerm>;

const podAffinity = z.strictObject({
  requiredDuringSchedulingIgnoredDuringExecution: z.array(podTerm).optional(),
  preferredDuringSchedulingIgnoredDuringExecution: z
    .array(z.strictObject({ weight: z.number(), podAffinityTerm: podTerm }))
    .optional(),
});

const inclusionPolicy = z.enum(["Honor", "Ignore"]).optional();
const spread = z.strictObject({
  ...podsByDomain,
  maxSkew: z.int().min(1),
  whenUnsatisfiable: z.enum(["DoNotSchedule", "ScheduleAnyway"]),
  minDomains: z.int().min(1).optional(),
  nodeAffinityPolicy: inclusionPolicy,
  nodeTaintsPolicy: inclusionPolicy,
});
export type Spread = z.infer<typeof spread>;

export const constraintsSchema = z.strictObject({
  ...(Object.fromEntries(OTHER_FIELDS.map((field) => [field, z.unknown().optional()])) as object),
  nodeSelector: z.record(z.string(), text).optional(),
  tolerations: z.array(toleration).optional(),
  affinity: z
    .strictObject({
      nodeAffinity: z
        .strictObject({
          requiredDuringSchedulingIgnoredDuringExecution: z
            .strictObject({ nodeSelectorTerms: z.array(nodeTerm) })
            .optional(),
          preferredDuringSchedulingIgnoredDuringExecution: z
            .array(z.strictObject({ weight: z.number(), preference: nodeTerm }))
            .optional(),
        })
        .optional(),
      podAffinity: podAffinity.optional(),
      podAntiAffinity: podAffinity.optional(),
    })
    .optional(),
  topologySpreadConstraints: z.array(spread).optional(),
});
export type Constraints = z.infer<typeof constraintsSchema>;
