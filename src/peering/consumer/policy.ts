import { isDeepStrictEqual } from "node:util";
import { type Cidr, firstFree, formatCidr, overlaps, parseCidr } from "../../api/cidr.ts";
import type { AdvertisementPolicy } from "../../api/peering.ts";
import type { Cost } from "../../api/resources.ts";
import { compileSelector, type Selector } from "../../api/selector.ts";
import { messageOf } from "../../runtime/errors.ts";

const PRICES = ["cpuCost", "memoryCost", "gpuCost", "storageCost"] as const;
const cidrs = (...texts: string[]): Cidr[] => texts.flatMap((text) => parseCidr(text) ?? []);
/** Where remapped ranges come from, the least commonly used first. */
const POOLS = cidrs("10.128.0.0/9", "172.16.0.0/12", "100.64.0.0/10", "10.0.0.0/9", "192.168.0.0/16", "fd00::/8");
/** The usual ranges of Services and of container runtimes' bridges. */
const USUALLY_TAKEN = cidrs("10.96.0.0/12", "10.42.0.0/15", "10.152.183.0/24", "10.244.0.0/16", "172.17.0.0/16");

/** An offer, and what was decided about it before. */
export interface Bid {
  name: string;
  /** The sender's home path, if it came through the tree. */
  path: string | undefined;
  cost: Cost | undefined;
  podCIDR: string | undefined;
  expired: boolean;
  /** There is no way to reach the sender's API. */
  unreachable: boolean;
  wasAccepted: boolean;
  /** Its `podCIDR` at that time. */
  acceptedPodCIDR: string | undefined;
  remappedPodCIDR: string | undefined;
}

export interface Decision {
  phase: "Pending" | "Accepted" | "Refused" | "Expired";
  message: string;
  remappedPodCIDR?: string | undefined;
}

export interface Rules extends Pick<NonNullable<AdvertisementPolicy["spec"]>, "maxAccepted" | "maxCost"> {
  accept: Pick<Selector, "matches"> | undefined;
  refuse: Selector | undefined;
  reserved: Cidr[];
}

/** Throws, naming the field, if the policy cannot be read. */
export function rulesOf({ spec = {} }: AdvertisementPolicy): Rules {
  const selector = (field: "accept" | "refuse"): Selector | undefined => {
    try {
      return spec[field]?.trim() ? compileSelector({ clusterSelector: spec[field] }) : undefined;
    } catch (error) {
      throw new Error(`${field}: ${messageOf(error)}`);
    }
  };
  const unreadable = spec.reservedSubnets?.find((text) => !parseCidr(text));
  if (unreadable !== undefined) throw new Error(`reservedSubnets: ${unreadable} is not a CIDR range`);
  return {
    ...spec,
    accept: selector("accept"),
    refuse: selector("refuse"),
    reserved: cidrs(...(spec.reservedSubnets ?? [])),
  };
}

/** For a policy that cannot be read: those accepted stay so, and still get ranges that do not overlap. */
export function holdingRules(accepted: readonly string[], reservedSubnets: readonly string[] = []): Rules {
  return {
    accept: { matches: ({ name }) => accepted.includes(name) },
    refuse: undefined,
    reserved: cidrs(...reservedSubnets),
  };
}

/**
 * Decides on all offers at once, given oldest first. Those accepted before keep their place and their range.
 * No peer may appear in `own`. `avoided` is only kept clear of when a range is chosen.
 * `inUse` has the range of each sender that still has a node, which no other gets while that is drained.
 */
export function decide(
  bids: readonly Bid[],
  rules: Rules | undefined,
  own: readonly Cidr[],
  avoided: readonly Cidr[],
  inUse: ReadonlyMap<string, Cidr> = new Map(),
): Map<string, Decision> {
  const decisions = new Map<string, Decision>();
  const accepted: Bid[] = [];
  for (const bid of bids.toSorted((a, b) => Number(b.wasAccepted) - Number(a.wasAccepted))) {
    const objection = objectionTo(bid, rules, accepted.length);
    if (objection) decisions.set(bid.name, objection);
    else accepted.push(bid);
  }

  const draining = [...inUse].flatMap(([name, range]) => (accepted.some((bid) => bid.name === name) ? [] : range));
  const ranges = place(accepted, [...own, ...draining, ...(rules?.reserved ?? [])], avoided);
  const homeless = accepted.find((bid) => bid.podCIDR !== undefined && !ranges.has(bid));
  if (homeless) {
    // Once more without it, so that it uses up none of `maxAccepted`.
    const others = bids.filter((bid) => bid !== homeless);
    const message = `its pod range ${homeless.podCIDR} is taken, and no other of that size is free`;
    return decide(others, rules, own, avoided, inUse).set(homeless.name, { phase: "Refused", message });
  }
  for (const bid of accepted) {
    const range = ranges.get(bid);
    const remappedPodCIDR = range && range.first !== rangeOf(bid.podCIDR)?.first ? formatCidr(range) : undefined;
    decisions.set(bid.name, { phase: "Accepted", message: "the policy accepts it", remappedPodCIDR });
  }
  return decisions;
}

/** Each gets the first that is free of: the range that it holds, the one that it offers, and any of that size. */
function place(bids: readonly Bid[], barred: readonly Cidr[], avoided: readonly Cidr[]): Map<Bid, Cidr> {
  const ranges = new Map<Bid, Cidr>();
  const taken = [...barred];
  const spare = (offered: Cidr): Cidr | undefined => {
    const obstacles = [...taken, ...avoided, ...USUALLY_TAKEN];
    const pools = POOLS.filter(({ bits }) => bits === offered.bits);
    return pools.flatMap((pool) => firstFree(pool, offered.prefix, obstacles) ?? [])[0];
  };
  for (const choose of [heldRange, (offered: Cidr) => offered, spare]) {
    for (const bid of bids) {
      const offered = ranges.has(bid) ? undefined : rangeOf(bid.podCIDR);
      const range = offered && choose(offered, bid);
      if (!range || taken.some((other) => overlaps(other, range))) continue;
      ranges.set(bid, range);
      taken.push(range);
    }
  }
  return ranges;
}

/** A sender that changes its range holds nothing by that, or it could push a younger peer out of its own. */
function heldRange(offered: Cidr, bid: Bid): Cidr | undefined {
  const remapped = rangeOf(bid.remappedPodCIDR);
  if (remapped) return remapped.bits === offered.bits && remapped.prefix === offered.prefix ? remapped : undefined;
  return isDeepStrictEqual(rangeOf(bid.acceptedPodCIDR), offered) ? offered : undefined;
}

function rangeOf(text: string | undefined): Cidr | undefined {
  return text === undefined ? undefined : parseCidr(text);
}

function objectionTo(bid: Bid, rules: Rules | undefined, acceptedCount: number): Decision | undefined {
  const sender = { name: bid.name, path: bid.path ?? bid.name };
  const refused = (message: string): Decision => ({ phase: "Refused", message });
  if (bid.expired) return { phase: "Expired", message: "its sender has not refreshed it in time" };
  if (bid.podCIDR !== undefined && !parseCidr(bid.podCIDR))
    return refused(`its pod range ${bid.podCIDR} is not a CIDR range`);
  if (rules?.refuse?.matches(sender)) return refused(`the policy refuses ${bid.name}`);
  if (!rules?.accept?.matches(sender)) {
    return {
      phase: "Pending",
      message: `no policy accepts it yet; in the consumer, run \`clustercontroller peer accept ${bid.name}\``,
    };
  }
  const { maxCost, maxAccepted = Number.POSITIVE_INFINITY } = rules;
  const isPriced = PRICES.some((price) => Number(bid.cost?.[price]) > 0);
  if (isPriced && maxCost?.currency && bid.cost?.currency?.toUpperCase() !== maxCost.currency.toUpperCase()) {
    return refused(`its prices are not in ${maxCost.currency}`);
  }
  const dear = PRICES.find((price) => Number(bid.cost?.[price]) > Number(maxCost?.[price]));
  if (dear) return refused(`its ${dear} of ${bid.cost?.[dear]} is over the policy's ${maxCost?.[dear]}`);
  if (bid.unreachable)
    return { phase: "Pending", message: "the consumer is in no tree, so the Peering needs a returnServer" };
  return acceptedCount < maxAccepted
    ? undefined
    : refused(`the policy's limit of ${maxAccepted} accepted offers is reached`);
}
