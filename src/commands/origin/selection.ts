import { ROOT } from "../../api/cluster.ts";
import type { Selector } from "../../api/selector.ts";
import type { Fleet } from "../../tree/membership/fleet.ts";

/** The clusters that a selector matches, and the literals in it that name none, which will fail. */
export function resolve(selector: Selector, fleet: Fleet): Set<string> {
  const candidates = selector.exact ? selector.literals.flatMap((name) => fleet.get(name) ?? []) : fleet.all();
  const selected = new Set<string>();
  for (const cluster of candidates) {
    if (cluster.phase !== "Revoked" && selector.matches(cluster)) selected.add(cluster.name);
  }
  for (const literal of selector.literals) {
    const cluster = fleet.get(literal.slice(literal.lastIndexOf("/") + 1));
    if (!cluster || (literal.includes("/") && cluster.path !== literal)) selected.add(belowRoot(literal));
    else if (cluster.phase === "Revoked" && selector.matches(cluster)) selected.add(cluster.name);
  }
  return selected;
}

/** A path keeps a slash, so that it can never be taken for the name of a cluster elsewhere. */
function belowRoot(literal: string): string {
  const rest = literal.slice(ROOT.length + 1);
  return literal.startsWith(`${ROOT}/`) && rest.includes("/") ? rest : literal;
}
