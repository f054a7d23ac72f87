import { parse } from "yaml";
import * as z from "zod";
import { labelMatcher, labelSelectorProblem } from "../../api/label-selector.ts";
import type { Cost } from "../../api/resources.ts";
import { CONSTRAINTS_ANNOTATION } from "../../api/target.ts";
import { type Node, type Pod, VIRTUAL_NODE_TAINT } from "../../api/workloads.ts";
import { type Amounts, amountsOf } from "../../kube/amounts.ts";
import { priceOf } from "../../kube/price.ts";
import { messageOf } from "../../runtime/errors.ts";
import { isRecord, parseValue } from "../../runtime/parse.ts";
import { valuesAt } from "../files.ts";
import { anchorOf } from "./template.ts";

const MAX_CONSTRAINTS_LENGTH = 16 * 1024;

// All are strict: a misspelled field that was dropped would let the pod go where its author did not want it.
const requirement = z
  .strictObject({
    key: z.string(),
    operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
    values: z.array(z.string()).optional(),
  })
  .superRefine((one, context) => {
    const message = labelSelectorProblem({ matchExpressions: [one] });
    if (message) context.addIssue({ code: "custom", message });
  });
const term = z.strictObject({
  matchExpressions: z.array(requirement).optional(),
  matchFields: z.array(requirement).optional(),
});
const toleration = z.strictObject({
  key: z.string().optional(),
  operator: z.enum(["Equal", "Exists"]).optional(),
  value: z.string().optional(),
  effect: z.enum(["", "NoSchedule", "PreferNoSchedule", "NoExecute"]).optional(),
  tolerationSeconds: z.number().optional(),
});

const constraintsSchema = z.strictObject({
  nodeSelector: z.record(z.string(), z.string()).optional(),
  tolerations: z.array(toleration).optional(),
  affinity: z
    .strictObject({
      nodeAffinity: z.strictObject({
        requiredDuringSchedulingIgnoredDuringExecution: z.strictObject({ nodeSelectorTerms: z.array(term) }).optional(),
        preferredDuringSchedulingIgnoredDuringExecution: z
          .array(z.strictObject({ weight: z.number(), preference: term }))
          .optional(),
      }),
    })
    .optional(),
});
type Constraints = z.infer<typeof constraintsSchema>;

/** A target that takes the pod's namespace. */
interface Option {
  name: string;
  node: Node | undefined;
  isLocal: boolean;
  /** Why it cannot be used now. */
  trouble: string | undefined;
  cost: Cost | undefined;
  /** What the pods that we have placed there request. */
  requested: Amounts;
}

export interface Ranking {
  /** Best first. */
  candidates: string[];
  /** Why each of the others is not one. */
  excluded: Map<string, string>;
}

/** Throws, naming the field, if the annotation is wrong. */
export function constraintsOf(annotations: Record<string, unknown> | undefined): Constraints {
  const text = String(annotations?.[CONSTRAINTS_ANNOTATION] ?? "");
  if (text.length > MAX_CONSTRAINTS_LENGTH) throw new Error(`${CONSTRAINTS_ANNOTATION} is over the limit of 16 KiB`);
  const what = `the annotation ${CONSTRAINTS_ANNOTATION}`;
  let value: unknown;
  try {
    value = text ? parse(text, { logLevel: "error" }) : undefined;
  } catch (error) {
    throw new Error(`${what} is not YAML: ${messageOf(error).split("\n")[0]}`);
  }
  return parseValue(constraintsSchema, value ?? {}, what);
}

/**
 * The order in which to ask the targets: this cluster, then the preferred, the cheapest and the emptiest.
 * Size excludes none. Only a target's own scheduler knows what fits, and one that is empty may scale up.
 */
export function rank(pod: Pod, requests: Amounts, constraints: Constraints, options: readonly Option[]): Ranking {
  const excluded = new Map<string, string>();
  const preferences = constraints.affinity?.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  const scored = options.flatMap((option) => {
    const { name, node } = option;
    const obstacle =
      option.trouble ?? (node ? obstacleTo(pod, constraints, node, option.isLocal) : "it has no node yet");
    if (obstacle !== undefined || !node) {
      excluded.set(name, obstacle ?? "");
      return [];
    }
    const preference = preferences.reduce(
      (sum, { weight, preference }) => sum + (meets(node, preference) ? weight : 0),
      0,
    );
    return [
      {
        name,
        key: [
          option.isLocal ? 0 : 1,
          -preference,
          priceOf(requests, option.cost),
          fullness(node, option.requested, requests),
        ],
      },
    ];
  });
  scored.sort((a, b) => {
    const index = a.key.findIndex((value, at) => value !== b.key[at]);
    return (index < 0 ? a.name < b.name : (a.key[index] ?? 0) < (b.key[index] ?? 0)) ? -1 : 1;
  });
  return { candidates: scored.map(({ name }) => name), excluded };
}

function obstacleTo(pod: Pod, constraints: Constraints, node: Node, isLocal: boolean): string | undefined {
  if (node.spec?.unschedulable) return "it is cordoned";
  const tolerations = [...valuesAt(pod.spec, "tolerations").filter(isRecord), ...(constraints.tolerations ?? [])];
  const taint = node.spec?.taints?.find(
    ({ key, value = "", effect }) =>
      // Kubernetes' own taints only echo the node's conditions, and later than we know them.
      !(key === VIRTUAL_NODE_TAINT || key.startsWith("node.kubernetes.io/") || effect === "PreferNoSchedule") &&
      !tolerations.some(
        (t) =>
          (t.key || key) === key &&
          (t.effect || effect) === effect &&
          (t.operator === "Exists" || (t.value ?? "") === value),
      ),
  );
  if (taint) return `it has the taint ${taint.key}`;
  const terms = constraints.affinity?.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const isChosen =
    labelMatcher({ matchLabels: constraints.nodeSelector })(node.metadata.labels) &&
    (terms?.some((one) => meets(node, one)) ?? true);
  if (!isChosen) return "it does not meet the pod's scheduling constraints";
  return isLocal ? undefined : anchorOf(pod);
}

/** As in Kubernetes, no node meets an empty term. */
function meets({ metadata }: Node, { matchExpressions = [], matchFields = [] }: z.infer<typeof term>): boolean {
  return (
    matchExpressions.length + matchFields.length > 0 &&
    labelMatcher({ matchExpressions })(metadata.labels) &&
    labelMatcher({ matchExpressions: matchFields })({ "metadata.name": metadata.name })
  );
}

/** The share of its scarcest resource that would be taken, with this pod on it. */
function fullness(node: Node, requested: Amounts, requests: Amounts): number {
  const allocatable = amountsOf(node.status?.allocatable);
  const shares = [...new Set([...requests.keys(), "cpu", "memory"])].map((name) => {
    const taken = (requested.get(name) ?? 0n) + (requests.get(name) ?? 0n);
    return taken === 0n ? 0 : Number(taken) / Number(allocatable.get(name) ?? 0n);
  });
  return Math.max(...shares);
}
