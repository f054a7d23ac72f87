import { type Peering, RESERVATION_LABEL } from "./peering.ts";
import type { ResourceList, Resources } from "./resources.ts";

/** In a report's `lent`, what Peerings made by hand promise and do not use yet. No cluster can have this name. */
export const PROMISED = "promised.by-hand";

/** What one peer's pods request, out of a cluster's `lent` figure, whose keys are `<peer>/<resource>`. */
export function lentTo(resources: Resources | undefined, peer: string): ResourceList {
  const own = Object.entries(resources?.lent ?? {}).filter(([key]) => key.startsWith(`${peer}/`));
  return Object.fromEntries(own.map(([key, amount]) => [key.slice(peer.length + 1), amount]));
}

/**
 * The `lent` figure for the broker, which takes it for bookings in use. A peer's pods do not say under which Peering
 * they run, so one that also has a Peering made by hand is left out, and its bookings count in full.
 */
export function lentUnderBookings({ lent = {} }: Resources, peerings: readonly Peering[]): ResourceList {
  const byHand = peerings.filter(
    ({ metadata, status }) => !metadata.labels?.[RESERVATION_LABEL] && status?.phase !== "Expired",
  );
  const peers = new Set(byHand.map(({ spec }) => spec.cluster));
  return Object.fromEntries(Object.entries(lent).filter(([key]) => !peers.has(key.split("/")[0])));
}
