import { type Selection, select } from "../../api/selection.ts";
import type { Selector } from "../../api/selector.ts";
import type { Fleet, Listing } from "../../tree/membership/fleet.ts";
import { InvalidCommand } from "./plan.ts";

/**
 * The clusters that a selector matches, and the literals in it that name none, which will fail.
 * Throws InvalidCommand if it excludes something that the fleet does not have.
 */
export function resolve(selector: Selector, fleet: Fleet): Set<string> {
  const selection = select(selector, fleet);
  if (selection.problem) throw new InvalidCommand("InvalidSelector", selection.problem);
  return namesIn(selection);
}

/** For a run that has begun, whose selector was accepted then. A cluster that it excludes may have gone since. */
export function resolveAgain(selector: Selector, fleet: Fleet): Set<string> {
  return namesIn(select(selector, fleet));
}

function namesIn({ matched, revoked, unknown }: Selection<Listing>): Set<string> {
  return new Set([...[...matched, ...revoked].map(({ name }) => name), ...unknown]);
}
