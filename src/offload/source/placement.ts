import { parse } from "yaml";
import { type Labels, labelMatcher } from "../../api/label-selector.ts";
import type { Cost } from "../../api/resources.ts";
import { type Constraints, constraintsSchema, type NodeRequirement, type NodeTerm } from "../../api/scheduling.ts";
import { CONSTRAINTS_ANNOTATION, SPEC_CONSTRAINTS_ANNOTATION } from "../../api/target.ts";
import { type Node, type Pod, type PodSpec, VIRTUAL_NODE_TAINT } from "../../api/workloads.ts";
import { type Amounts, amountsOf } from "../../kube/amounts.ts";
import { priceOf } from "../../kube/price.ts";
import { messageOf } from "../../runtime/errors.ts";
import { isRecord, parseValue, withoutNulls } from "../../runtime/parse.ts";
import { valuesAt } from "../files.ts";
import { rulesOf } from "./pod-rules.ts";
import { anchorOf } from "./template.ts";
import { judgeOf, type Surroundings } from "./topology.ts";

const MAX_CONSTRAINTS_LENGTH = 16 * 1024;

/** Admiralty's virtual nodes have these too. On a Node they would mean something to other tools. */
const ADMIRALTY_LABELS = {
  "kubernetes.io/role": "cluster",
  "alpha.service-controller.kubernetes.io/exclude-balancer": "true",
};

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

/** What chooses among the virtual nodes. Throws, naming the field, if the annotation is wrong. */
export function constraintsOf(annotations: Record<string, unknown> = {}, spec?: PodSpec): Constraints {
  if (!(CONSTRAINTS_ANNOTATION in annotations)) {
    if (!spec || !(SPEC_CONSTRAINTS_ANNOTATION in annotations)) return {};
    // The API server has checked them.
    const { nodeSelector, tolerations, affinity, topologySpreadConstraints } = spec;
    return { nodeSelector, tolerations, affinity, topologySpreadConstraints } as Constraints;
  }
  const text = String(annotations[CONSTRAINTS_ANNOTATION] ?? "");
  if (text.length > MAX_CONSTRAINTS_LENGTH) throw new Error(`${CONSTRAINTS_ANNOTATION} is over the limit of 16 KiB`);
  const what = `the annotation ${CONSTRAINTS_ANNOTATION}`;
  let value: unknown;
  try {
    value = withoutNulls(parse(text, { logLevel: "error" }) ?? {});
  } catch (error) {
    throw new Error(`${what} is not YAML: ${messageOf(error).split("\n")[0]}`);
  }
  const constraints = parseValue(constraintsSchema, value, what);
  // For its refusals, which admission should give.
  rulesOf({}, constraints);
  return constraints;
}

/** The labels that a pod's constraints see on a virtual node. */
export function labelsForPlacement({ metadata: { name, labels } }: Node): Labels {
  return { ...ADMIRALTY_LABELS, ...labels, "kubernetes.io/hostname": name };
}

/**
 * The order in which to ask the targets: those that the pod prefers, then this cluster, the cheapest and the emptiest.
 * Size excludes none. Only a target's own scheduler knows what fits, and one that is empty may scale up.
 */
export function rank(
  pod: Pod,
  requests: Amounts,
  constraints: Constraints,
  options: readonly Option[],
  surroundings: Surroundings,
): Ranking {
  const excluded = new Map<string, string>();
  const preferences = constraints.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  const sites = options.flatMap((option) => {
    const { name, node, trouble } = option;
    const labels = surroundings.labelsOf(name);
    if (!node || !labels) {
      excluded.set(name, trouble ?? "it has no node yet");
      return [];
    }
    const barrier = trouble ?? barrierTo(pod, constraints, node);
    const meetsNodeAffinity = isChosen(name, labels, constraints);
    return [{ ...option, node, labels, barrier, meetsNodeAffinity, isTolerated: barrier === undefined }];
  });
  const judge = judgeOf(surroundings, sites);
  const scored = sites.flatMap((site) => {
    const { name, node, labels, isLocal } = site;
    const verdicts = judge(name);
    const obstacle =
      site.barrier ??
      (site.meetsNodeAffinity ? undefined : "it does not meet the pod's scheduling constraints") ??
      (isLocal ? undefined : anchorOf(pod)) ??
      verdicts.find((verdict) => verdict.obstacle)?.obstacle;
    if (obstacle !== undefined) {
      excluded.set(name, obstacle);
      return [];
    }
    const weights = [
      ...preferences.map(({ weight, preference }) => (meets(name, labels, preference) ? weight : 0)),
      ...verdicts.map(({ preference = 0 }) => preference),
    ];
    const key = [
      -sum(weights),
      sum(verdicts.map(({ crowding = 0 }) => crowding)),
      isLocal ? 0 : 1,
      priceOf(requests, site.cost),
      fullness(node, site.requested, requests),
    ];
    return [{ name, key }];
  });
  scored.sort((a, b) => {
    const index = a.key.findIndex((value, at) => value !== b.key[at]);
    return (index < 0 ? a.name < b.name : (a.key[index] ?? 0) < (b.key[index] ?? 0)) ? -1 : 1;
  });
  return { candidates: scored.map(({ name }) => name), excluded };
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** A cordon, or a taint that the pod does not tolerate. */
function barrierTo(pod: Pod, constraints: Constraints, node: Node): string | undefined {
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
  return taint && `it has the taint ${taint.key}`;
}

function isChosen(name: string, labels: Labels, { nodeSelector = {}, affinity }: Constraints): boolean {
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return (
    Object.entries(nodeSelector).every(([key, value]) => holds({ key, operator: "In", values: [value] }, labels)) &&
    (terms?.some((term) => meets(name, labels, term)) ?? true)
  );
}

/** As in Kubernetes, no node meets an empty term. */
function meets(name: string, labels: Labels, { matchExpressions = [], matchFields = [] }: NodeTerm): boolean {
  return (
    matchExpressions.length + matchFields.length > 0 &&
    matchExpressions.every((requirement) => holds(requirement, labels)) &&
    matchFields.every((requirement) => holds(requirement, { "metadata.name": name }))
  );
}

function holds({ key, operator, values = [] }: NodeRequirement, labels: Labels): boolean {
  if (operator === "Gt" || operator === "Lt") {
    const excess = /^-?\d+$/.test(labels[key] ?? "") ? Number(labels[key]) - Number(values[0]) : 0;
    return operator === "Gt" ? excess > 0 : excess < 0;
  }
  // A manifest that asks for Admiralty's virtual nodes means ours.
  const aliases = key === VIRTUAL_NODE_TAINT && values.includes("admiralty") ? ["clustercontroller"] : [];
  return labelMatcher({ matchExpressions: [{ key, operator, values: [...values, ...aliases] }] })(labels);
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
