/**
 * Judges virtual nodes by the other pods on them: topology spread, pod affinity and anti-affinity.
 * A target may yet refuse a pod that is being placed. So such a pod takes room in its domain, but opens none for others.
 */
import type { Labels } from "../../api/label-selector.ts";
import type { Spread } from "../../api/scheduling.ts";
import type { Company, Counts } from "./census.ts";

export interface Surroundings extends Company {
  /** Of any virtual node. */
  labelsOf(node: string): Labels | undefined;
}

/** A virtual node that takes the pod's namespace. */
export interface Site {
  name: string;
  meetsNodeAffinity: boolean;
  isTolerated: boolean;
}

export interface Verdict {
  obstacle?: string | undefined;
  /** The sum of the weights of preferred affinities, less that of anti-affinities. */
  preference?: number;
  /** Rises with the pods that a ScheduleAnyway spread would have it join. */
  crowding?: number;
}

type Judge = (node: string) => Verdict;
type Selected = Company["selected"][number];

/** Gives a function with each rule's verdict on a node. */
export function judgeOf(surroundings: Surroundings, sites: readonly Site[]): (node: string) => Verdict[] {
  const { selected, repelling } = surroundings;
  const domainsBy = (key: string): Domains => new Domains(key, surroundings);
  const required = selected.flatMap(({ rule }) =>
    rule.kind === "spread" && rule.spread.whenUnsatisfiable === "DoNotSchedule" ? domainsBy(rule.topologyKey) : [],
  );
  const labelled = sites.filter(({ name }) => required.every((domains) => domains.of(name) !== undefined));
  const judges = selected.map((pods): Judge => {
    const { rule } = pods;
    const domains = domainsBy(rule.topologyKey);
    if (rule.kind === "spread") return spreadJudge(rule.spread, pods, domains, labelled);
    if (rule.kind === "near") return nearJudge(pods, domains);
    if (rule.kind !== "preference")
      return apartJudge(pods.placed, domains, "the pod's anti-affinity keeps it from a pod there");
    const placed = domains.sum(pods.placed);
    return (node) => ({ preference: rule.weight * (placed.get(domains.of(node)) ?? 0) });
  });
  for (const { topologyKey, placed } of repelling)
    judges.push(apartJudge(placed, domainsBy(topologyKey), "the anti-affinity of a pod there keeps this one away"));
  return (node) => judges.map((judge) => judge(node));
}

function spreadJudge(spread: Spread, pods: Selected, domains: Domains, sites: readonly Site[]): Judge {
  const { topologyKey, maxSkew, minDomains = 1, nodeAffinityPolicy, nodeTaintsPolicy } = spread;
  const eligible = sites
    .filter(({ meetsNodeAffinity }) => meetsNodeAffinity || nodeAffinityPolicy === "Ignore")
    .filter(({ isTolerated }) => isTolerated || nodeTaintsPolicy !== "Honor");
  const onEligible = (counts: Counts): Counts => new Map(eligible.map(({ name }) => [name, counts.get(name) ?? 0]));
  const placed = domains.sum(onEligible(pods.placed));
  if (spread.whenUnsatisfiable === "ScheduleAnyway")
    return (node) => ({ crowding: placed.get(domains.of(node)) ?? Number.POSITIVE_INFINITY });
  const bound = domains.sum(onEligible(pods.bound));
  const fewest = bound.size < minDomains ? 0 : Math.min(...bound.values());
  return (node) => {
    const domain = domains.of(node);
    if (domain === undefined) return { obstacle: `it lacks the label ${topologyKey}, which the pod is spread by` };
    const skew = (placed.get(domain) ?? 0) + (pods.selectsItself ? 1 : 0) - fewest;
    return skew > maxSkew ? { obstacle: `the spread by ${topologyKey} would pass its maxSkew of ${maxSkew}` } : {};
  };
}

function nearJudge({ placed, bound, selectsItself }: Selected, domains: Domains): Judge {
  // Or pods that must be near each other could never start.
  const isFirst = selectsItself && domains.sum(placed).size === 0;
  const company = domains.sum(bound);
  return (node) => {
    const domain = domains.of(node);
    const isNear = domain !== undefined && (isFirst || company.has(domain));
    return isNear ? {} : { obstacle: "it has no pod that the pod's affinity asks for" };
  };
}

function apartJudge(placed: Counts, domains: Domains, obstacle: string): Judge {
  const taken = domains.sum(placed);
  return (node) => (taken.has(domains.of(node)) ? { obstacle } : {});
}

/** The virtual nodes, grouped by their values of one label. A node without it is in no domain. */
class Domains {
  readonly #key: string;
  readonly #surroundings: Surroundings;

  constructor(key: string, surroundings: Surroundings) {
    this.#key = key;
    this.#surroundings = surroundings;
  }

  of(node: string): string | undefined {
    const labels = this.#surroundings.labelsOf(node) ?? {};
    return Object.hasOwn(labels, this.#key) ? labels[this.#key] : undefined;
  }

  sum(counts: Counts): ReadonlyMap<string | undefined, number> {
    const sums = new Map<string, number>();
    for (const [node, count] of counts) {
      const domain = this.of(node);
      if (domain !== undefined) sums.set(domain, (sums.get(domain) ?? 0) + count);
    }
    return sums;
  }
}
