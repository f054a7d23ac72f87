/**
 * A pod that tolerates every taint has not asked to leave its cluster, but the scheduler would favour a virtual node
 * for it, as the largest and emptiest. Only the pod's own affinity can keep it off.
 */
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { SCHEDULER_NAME } from "../../api/target.ts";
import { type Pod, VIRTUAL_NODE_LABELS, VIRTUAL_NODE_TAINT } from "../../api/workloads.ts";
import { isRecord } from "../../runtime/parse.ts";
import { valuesAt } from "../files.ts";
import { isOurs, ROLE_LABEL } from "./node-labels.ts";

const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
const NOT_VIRTUAL = { key: VIRTUAL_NODE_TAINT, operator: "NotIn", values: ["clustercontroller"] };

const requirements = z.array(z.looseObject({ key: z.string(), values: z.array(z.string()).optional() })).optional();
const termSchema = z.looseObject({ matchExpressions: requirements, matchFields: requirements });
const nodeAffinitySchema = z.looseObject({
  [REQUIRED]: z.object({ nodeSelectorTerms: z.array(termSchema) }).optional(),
});

export const choiceOfNodeSchema = z.object({
  nodeSelector: z.record(z.string(), z.string()).optional(),
  affinity: z.looseObject({ nodeAffinity: nodeAffinitySchema.optional() }).optional(),
});

/** For the API server, which calls the webhook for no other pod. */
export const TOLERATES_BY_CHANCE = [
  { name: "not-elected", expression: `object.spec.schedulerName != '${SCHEDULER_NAME}'` },
  {
    name: "tolerates-every-taint",
    expression: `has(object.spec.tolerations) &&
      object.spec.tolerations.exists(t, !has(t.key) && (!has(t.effect) || t.effect == 'NoSchedule')) &&
      !object.spec.tolerations.exists(t, has(t.key) && t.key == '${VIRTUAL_NODE_TAINT}')`,
  },
];

/** The JSON patch that keeps such a pod on real nodes. What it says of virtual nodes itself is left as it is. */
export function keepHome({ nodeSelector = {}, affinity }: z.infer<typeof choiceOfNodeSchema>): object[] {
  if (Object.entries(nodeSelector).some(([key, value]) => isAboutVirtualNodes({ key, values: [value] }))) return [];
  const terms = affinity?.nodeAffinity?.[REQUIRED]?.nodeSelectorTerms;
  const nodeSelectorTerms = terms?.map(narrowed) ?? [{ matchExpressions: [NOT_VIRTUAL] }];
  if (isDeepStrictEqual(terms, nodeSelectorTerms)) return [];
  const value = { ...affinity, nodeAffinity: { ...affinity?.nodeAffinity, [REQUIRED]: { nodeSelectorTerms } } };
  return [{ op: "add", path: "/spec/affinity", value }];
}

/** Whether the webhook would have kept this pod on real nodes, had it seen it. */
export function shouldBeHome({ spec }: Pod): boolean {
  const keys = valuesAt(spec, "tolerations")
    .filter(isRecord)
    .map(({ key }) => key);
  const { data } = choiceOfNodeSchema.safeParse(spec);
  return keys.includes(undefined) && !keys.includes(VIRTUAL_NODE_TAINT) && !!data && keepHome(data).length > 0;
}

function narrowed(term: z.infer<typeof termSchema>): object {
  const { matchExpressions = [], matchFields = [] } = term;
  // No node meets an empty term, and that must stay so.
  const isEmpty = matchExpressions.length + matchFields.length === 0;
  const namesItsNode = matchFields.some(({ operator }) => operator === "In");
  if (isEmpty || namesItsNode || matchExpressions.some(isAboutVirtualNodes)) return term;
  return { ...term, matchExpressions: [...matchExpressions, NOT_VIRTUAL] };
}

function isAboutVirtualNodes({ key, values = [] }: { key: string; values?: string[] | undefined }): boolean {
  if (key === "type") return values.includes(VIRTUAL_NODE_LABELS.type);
  return key === VIRTUAL_NODE_TAINT || key === ROLE_LABEL || isOurs(key);
}
