/** Which clusters a preview is about, and what each is compared with. */
import { isDeepStrictEqual } from "node:util";
import { DELIVERY_DEFAULTS, type DeliverySpec } from "../../api/delivery-spec.ts";
import { select } from "../../api/selection.ts";
import { compileSelector, SelectorError } from "../../api/selector.ts";
import type { Fleet, Listing } from "../../tree/membership/fleet.ts";
import type { PreviewQuestion, Target } from "./question.ts";
import type { Finding } from "./result.ts";

/** A cluster to ask, or what is known of it without asking. */
export type Errand = { cluster: string; selection?: Finding["selection"] } & (
  | { against: PreviewQuestion["against"] }
  | { state: "NotAsked" | "Frozen" }
);

export function driftErrands(current: DeliverySpec, fleet: Fleet, holders: readonly string[]): Errand[] {
  return Array.from(clustersOf(current, fleet, holders), (cluster): Errand => ({ cluster, against: "Current" }));
}

/** Throws the SelectorError that would make the Delivery Invalid. */
export function changeErrands(
  { current, proposed }: { current: DeliverySpec | undefined; proposed: DeliverySpec },
  fleet: Fleet,
  holders: readonly string[],
  targetOf: (listing: Listing) => Target,
): Errand[] {
  const selector = compileSelector(proposed);
  const { matched, problem } = select(selector, fleet);
  // As at the origin, a selector is judged only when it is new.
  if (problem && !isDeepStrictEqual(selectorsOf(current), selectorsOf(proposed))) throw new SelectorError(problem);
  const before = clustersOf(current, fleet, holders);
  const errands = matched.map((listing): Errand => {
    const cluster = listing.name;
    const had = before.delete(cluster);
    if (listing.labelsLost) return { cluster, state: "Frozen" };
    return { cluster, selection: had ? undefined : "Added", against: targetOf(listing) };
  });
  for (const cluster of before) errands.push(leaving(cluster, fleet.get(cluster), proposed));
  return errands;
}

function selectorsOf(spec: DeliverySpec | undefined): unknown[] {
  return [spec?.clusterSelector, spec?.clusterLabelSelector];
}

function leaving(cluster: string, listing: Listing | undefined, { onDelete }: DeliverySpec): Errand {
  if (listing?.labelsLost) return { cluster, state: "Frozen" };
  if ((onDelete ?? DELIVERY_DEFAULTS.onDelete) === "Keep") return { cluster, selection: "Kept", state: "NotAsked" };
  return { cluster, selection: "Removed", against: "Removal" };
}

/** Those that have the delivery, or are to get it. A cluster that is offline may not have said so since the start. */
function clustersOf(spec: DeliverySpec | undefined, fleet: Fleet, holders: readonly string[]): Set<string> {
  const isMember = (name: string): boolean => fleet.get(name) !== undefined && fleet.get(name)?.phase !== "Revoked";
  return new Set([...selectedBy(spec, fleet), ...holders.filter(isMember)]);
}

/** A selector that is at fault has sent nothing, and a change may be what mends it. */
function selectedBy(spec: DeliverySpec | undefined, fleet: Fleet): string[] {
  try {
    const selection = spec && select(compileSelector(spec), fleet);
    return selection && !selection.problem ? selection.matched.map(({ name }) => name) : [];
  } catch (error) {
    if (error instanceof SelectorError) return [];
    throw error;
  }
}
