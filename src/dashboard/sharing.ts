import { withShortGpu } from "../api/resources.ts";
import { nameOrder } from "../views/names.ts";
import { offersOf } from "../views/offers.ts";
import { briefResources } from "../views/resources.ts";
import type { Observer } from "./observer.ts";
import type { Listing, Sharing } from "./protocol.ts";

const MAX_ROWS = 500;

export function sharingOf({ advertisements, peerings, reservations }: Observer): Sharing {
  const offers = offersOf(advertisements.values(), peerings.values()).map((offer) => [
    `${offer.direction === "received" ? "from" : "to"} ${offer.cluster}`,
    offer.phase,
    briefResources(offer.resources),
    offer.namespaces.join(", "),
    offer.virtualNode ?? "",
    offer.message ?? "",
  ]);
  const bookings = reservations
    .values()
    .map(({ metadata, spec, status }) => [
      metadata.name,
      status?.phase ?? "Pending",
      briefResources(withShortGpu(status?.booked?.resources ?? spec.requestedResources)),
      spec.requester,
      status?.provider ?? "",
      status?.expiresAt ?? "",
      status?.message ?? "",
    ]);
  return {
    offers: listingOf(offers, peerings.problem ?? advertisements.problem),
    reservations: listingOf(bookings, reservations.problem),
  };
}

function listingOf(rows: string[][], problem: string | undefined): Listing {
  const order = nameOrder();
  return { rows: rows.sort(([a = ""], [b = ""]) => order(a, b)).slice(0, MAX_ROWS), total: rows.length, problem };
}
