import { type Labels, type Requirement, requirementsOf } from "../../api/label-selector.ts";
import type { KubeObject } from "../../api/meta.ts";
import { type Constraints, NAMESPACE_NAME_LABEL, type PodTerm, type Spread } from "../../api/scheduling.ts";

/** No label can have these keys. They let one selector ask all that a rule asks of a pod. */
const NAMESPACE_KEY = "/namespace";
const LEAVING_KEY = "/leaving";
const MAX_RULES = 32;
const NO_POD: Requirement[] = [{ key: NAMESPACE_KEY, operator: "In", values: [] }];

/** What a pod asks about the other pods in a domain: the virtual nodes that share a value of `topologyKey`. */
export type Rule = { selector: Requirement[]; topologyKey: string } & (
  | { kind: "spread"; spread: Spread }
  | { kind: "near" | "apart" }
  | { kind: "preference"; weight: number }
);

/** What the rules' selectors are matched against. */
export function traitsOf({ labels, namespace = "", deletionTimestamp }: KubeObject["metadata"]): Labels {
  return { ...labels, [NAMESPACE_KEY]: namespace, ...(deletionTimestamp && { [LEAVING_KEY]: "" }) };
}

/** Throws if they are too many, or a term chooses namespaces by more than their names, since their labels are not watched. */
export function rulesOf(traits: Labels, { affinity, topologySpreadConstraints = [] }: Constraints): Rule[] {
  const { podAffinity, podAntiAffinity } = affinity ?? {};
  const about = (term: PodTerm) => ({ selector: selectorOf(term, traits), topologyKey: term.topologyKey });
  const preferences = (terms: typeof podAffinity, sign: 1 | -1): Rule[] =>
    (terms?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(({ weight, podAffinityTerm }) => ({
      kind: "preference",
      weight: sign * weight,
      ...about(podAffinityTerm),
    }));
  const near = (podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).map(about);
  const apart = (podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).map(about);
  // As in Kubernetes, only a pod that meets every required term counts for any.
  const meetsAll = near.flatMap(({ selector }) => selector);
  const rules = [
    ...topologySpreadConstraints.map((spread) => spreadRule(spread, traits)),
    ...near.map(({ topologyKey }): Rule => ({ kind: "near", selector: meetsAll, topologyKey })),
    ...apart.map((term): Rule => ({ kind: "apart", ...term })),
    ...preferences(podAffinity, 1),
    ...preferences(podAntiAffinity, -1),
  ];
  if (rules.length > MAX_RULES)
    throw new Error(`among targets, a pod may have ${MAX_RULES} spread constraints and pod affinity terms at most`);
  return rules;
}

/** As in Kubernetes, a spread counts no pod that is being deleted, and none at all if its selector is empty. */
function spreadRule(spread: Spread, traits: Labels): Rule {
  const chosen = selectorOf(spread, traits);
  const isEmpty = chosen.every(({ key }) => key === NAMESPACE_KEY);
  const selector: Requirement[] = isEmpty ? NO_POD : [...chosen, { key: LEAVING_KEY, operator: "DoesNotExist" }];
  return { kind: "spread", spread, selector, topologyKey: spread.topologyKey };
}

function selectorOf(term: PodTerm, traits: Labels): Requirement[] {
  if (!term.labelSelector) return NO_POD;
  const byOwnValue = (operator: "In" | "NotIn", keys: string[] = []): Requirement[] =>
    keys.filter((key) => Object.hasOwn(traits, key)).map((key) => ({ key, operator, values: [traits[key] ?? ""] }));
  return [
    ...requirementsOf(term.labelSelector),
    ...byOwnValue("In", term.matchLabelKeys),
    ...byOwnValue("NotIn", term.mismatchLabelKeys),
    ...namespacesOf(term, traits[NAMESPACE_KEY] ?? ""),
  ];
}

function namespacesOf({ namespaces = [], namespaceSelector }: PodTerm, own: string): Requirement[] {
  if (!namespaceSelector)
    return [{ key: NAMESPACE_KEY, operator: "In", values: namespaces.length > 0 ? namespaces : [own] }];
  const requirements = requirementsOf(namespaceSelector);
  if (
    requirements.length > 0 &&
    (namespaces.length > 0 || requirements.some(({ key }) => key !== NAMESPACE_NAME_LABEL))
  ) {
    throw new Error(
      `among targets, a namespaceSelector must be empty, or use only ${NAMESPACE_NAME_LABEL} and have no namespaces beside it; list the namespaces instead`,
    );
  }
  return requirements.map((requirement) => ({ ...requirement, key: NAMESPACE_KEY }));
}
