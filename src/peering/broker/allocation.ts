import type { Cost } from "../../api/resources.ts";
import { type Amounts, addTo, exceeding, positive } from "../../kube/amounts.ts";
import { priceOf } from "../../kube/price.ts";
import { entry } from "../../runtime/collections.ts";

/** An online provider with fresh figures. */
export interface Provider {
  name: string;
  path: string;
  labels: Record<string, string> | undefined;
  allocatable: Amounts;
  available: Amounts;
  cost: Cost | undefined;
  /** What a peer's pods request there, which `available` has lost already. */
  lentTo(peer: string): Amounts;
}

export interface Booking {
  provider: string;
  requester: string;
  resources: Amounts;
}

export interface Wish {
  name: string;
  requester: string;
  resources: Amounts;
  priority: number;
  durationMs: number | undefined;
  allows(provider: Provider): boolean;
}

type Outcome = { provider: string } | { waiting: string };

/** What is free less what is booked. A booking counts once: its pods are out of `available`, and only its rest is taken off. */
function roomOf(provider: Provider, bookings: readonly Booking[]): Amounts {
  const booked = new Map<string, Amounts>();
  for (const { requester, resources } of bookings.filter((booking) => booking.provider === provider.name)) {
    addTo(
      entry(booked, requester, () => new Map()),
      resources,
    );
  }
  const room = new Map(provider.available);
  for (const [requester, amounts] of booked)
    addTo(room, positive(addTo(amounts, provider.lentTo(requester), -1n)), -1n);
  return positive(room);
}

/**
 * Books what fits, by priority and then in the order given: on the cheapest provider, and then the emptiest.
 * One that waits keeps lower priorities off the providers that could hold it, so that they cannot starve it.
 */
export function allocate(
  providers: readonly Provider[],
  bookings: readonly Booking[],
  wishes: readonly Wish[],
): Map<string, Outcome> {
  const outcomes = new Map<string, Outcome>();
  const rooms = new Map(providers.map((provider) => [provider, roomOf(provider, bookings)]));
  const keptFor = new Map<Provider, Wish>();
  for (const wish of wishes.toSorted((a, b) => b.priority - a.priority)) {
    const room = (provider: Provider): Amounts => rooms.get(provider) ?? new Map();
    const allowed = providers.filter((provider) => provider.name !== wish.requester && wish.allows(provider));
    const roomy = allowed.filter((provider) => exceeding(wish.resources, room(provider)).length === 0);
    const open = roomy.filter((provider) => (keptFor.get(provider)?.priority ?? wish.priority) <= wish.priority);
    const [best] = open
      .map((provider) => ({
        provider,
        price: priceOf(wish.resources, provider.cost),
        free: freeShare(provider, room(provider), wish),
      }))
      .sort((a, b) =>
        a.price === b.price ? b.free - a.free || (a.provider.name < b.provider.name ? -1 : 1) : a.price - b.price,
      );
    if (best) {
      addTo(room(best.provider), wish.resources, -1n);
      outcomes.set(wish.name, { provider: best.provider.name });
      continue;
    }
    for (const provider of allowed) {
      if (!keptFor.has(provider) && exceeding(wish.resources, provider.allocatable).length === 0)
        keptFor.set(provider, wish);
    }
    const lacking = new Set(allowed.flatMap((provider) => exceeding(wish.resources, room(provider))));
    const ahead = roomy[0] && keptFor.get(roomy[0]);
    let waiting = `none of the ${allowed.length} provider(s) has enough ${[...lacking].sort().join(", ")} free`;
    if (allowed.length === 0) waiting = "no provider matches, is online and has fresh figures";
    else if (ahead) waiting = `it waits behind ${ahead.name}, which has a higher priority`;
    outcomes.set(wish.name, { waiting });
  }
  return outcomes;
}

/** Of the scarcest resource that is asked for. */
function freeShare({ allocatable }: Provider, room: Amounts, { resources }: Wish): number {
  return Math.min(
    ...[...resources.keys()].map((name) => Number(room.get(name) ?? 0n) / Number(allocatable.get(name) ?? 1n)),
  );
}
