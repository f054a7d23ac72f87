import { clusters } from "../api/cluster.ts";
import { candidatesOf, type Selection, select } from "../api/selection.ts";
import { compileSelector, type Selector, SelectorError, type SelectorSpec } from "../api/selector.ts";
import { isForbidden } from "../kube/errors.ts";
import { type Member, memberOf } from "../views/member.ts";
import { nameOrder } from "../views/names.ts";
import { undecidedNote } from "../views/selection.ts";
import type { Context } from "./context.ts";
import { note } from "./terminal.ts";

interface Names {
  /** In the order in which a person counts. */
  names: string[];
  /** Names and paths that were written out in full, and are no cluster. */
  unknown: string[];
}

export const NO_MATCH = "no cluster matches; a glob matches a whole name, or with a / a whole path";

/** Throws what an origin would say of the selector, and warns of the clusters that it cannot judge. */
export function selectAmong(selector: Selector, members: readonly Member[]): Selection<Member> {
  const selection = select(selector, candidatesOf(members));
  if (selection.problem) throw new SelectorError(selection.problem);
  const undecided = undecidedNote(selection);
  if (undecided) note(`warning: ${undecided}; \`clustercontroller tree\` says what to do`);
  return selection;
}

/** Checks the selector at once, and gives the look-up to run when there is a context. */
export function clusterLookUp(spec: SelectorSpec): (context: Context) => Promise<Names> {
  const selector = compileSelector(spec);
  return async ({ client }) => {
    try {
      const members = (await client.resource(clusters).list()).map(memberOf);
      const { matched, revoked, unknown } = selectAmong(selector, members);
      return { names: [...matched, ...revoked].map(({ name }) => name).sort(nameOrder()), unknown };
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
