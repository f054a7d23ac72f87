import { clusters } from "../api/cluster.ts";
import { compileSelector, type SelectorSpec } from "../api/selector.ts";
import { isForbidden } from "../kube/errors.ts";
import { memberOf } from "../views/member.ts";
import { nameOrder } from "../views/names.ts";
import type { Context } from "./context.ts";

interface Selection {
  /** In the order in which a person counts. */
  names: string[];
  /** Names and paths that were written out in full, and are no cluster. */
  unknown: string[];
}

export const NO_MATCH = "no cluster matches; a glob matches a whole name, or with a / a whole path";

/** Checks the selector at once, and gives the look-up to run when there is a context. */
export function clusterLookUp(spec: SelectorSpec): (context: Context) => Promise<Selection> {
  const selector = compileSelector(spec);
  return async ({ client }) => {
    try {
      const members = (await client.resource(clusters).list()).map(memberOf);
      const known = new Set(members.flatMap(({ name, path }) => [name, path]));
      const named = new Set(selector.literals);
      // A revoked cluster will never answer again, so a wildcard passes over it.
      const matched = members
        .filter((member) => selector.matches(member))
        .filter(({ name, path, phase }) => phase !== "Revoked" || named.has(name) || named.has(path));
      return {
        names: matched.map(({ name }) => name).sort(nameOrder()),
        unknown: selector.literals.filter((literal) => !known.has(literal)),
      };
    } catch (error) {
      if (!isForbidden(error)) throw error;
      // A user may have rights in a few clusters, and none to see the fleet.
      if (selector.exact && !spec.clusterLabelSelector) {
        return { names: selector.literals.toSorted(nameOrder()), unknown: [] };
      }
      throw new Error(`${error.message}; without that right, select clusters by their full names`);
    }
  };
}
