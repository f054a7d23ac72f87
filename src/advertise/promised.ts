import { lentTo, PROMISED } from "../api/lent.ts";
import { type Peering, peerOf, RESERVATION_LABEL } from "../api/peering.ts";
import { type ResourceList, type Resources, withShortGpu } from "../api/resources.ts";
import { type Amounts, addTo, amountsOf, positive, resourceListOf } from "../kube/amounts.ts";
import { groupBy } from "../runtime/collections.ts";

/** The fixed amounts of Peerings made by hand that are not in use yet, which the broker must not book. */
export function promisedByHand(resources: Resources, peerings: readonly Peering[]): ResourceList {
  const byHand = peerings.filter(
    ({ metadata, status }) => !metadata.labels?.[RESERVATION_LABEL] && status?.phase !== "Expired",
  );
  const promised: Amounts = new Map();
  for (const [peer, its] of groupBy(byHand, peerOf)) {
    const unused = addTo(new Map(), amountsOf(lentTo(resources, peer)), -1n);
    for (const { spec } of its) addTo(unused, positive(amountsOf(withShortGpu(spec.resources ?? {}))));
    addTo(promised, positive(unused));
  }
  const known = Object.entries(resourceListOf(promised)).filter(([name]) => name in (resources.available ?? {}));
  return Object.fromEntries(known.map(([name, amount]) => [`${PROMISED}/${name}`, amount]));
}
