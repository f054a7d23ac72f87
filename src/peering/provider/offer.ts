import { lentTo } from "../../api/lent.ts";
import { PEERING_DRAIN_SECONDS, type Peering } from "../../api/peering.ts";
import { type ResourceList, type Resources, withShortGpu } from "../../api/resources.ts";
import { type Amounts, addTo, amountsOf, positive } from "../../kube/amounts.ts";
import { MILLI, UNIT } from "../../kube/quantity.ts";

/** For a fixed offer that names no number of pods: one node's worth. */
const DEFAULT_PODS = 110;
export const DEFAULT_TTL_SECONDS = 3600;
const MEBIBYTE = 1024n * 1024n * UNIT;

export function namespacesOf(peerings: readonly Peering[]): string[] {
  return [...new Set(peerings.flatMap(({ spec }) => spec.namespaces))].sort();
}

export function ttlSecondsOf(peerings: readonly Peering[]): number {
  return Math.max(...peerings.map(({ spec }) => spec.ttlSeconds ?? DEFAULT_TTL_SECONDS));
}

export function drainSecondsOf(peerings: readonly Peering[]): number {
  return Math.max(...peerings.map(({ spec }) => spec.drainSeconds ?? PEERING_DRAIN_SECONDS));
}

export type Stage = "active" | "draining" | "over";

/** When it stops taking pods, and when it evicts them. Deleting it does both at once. */
export function endsOf({ metadata, spec }: Peering): { closesAtMs: number; overAtMs: number } {
  if (metadata.deletionTimestamp) return { closesAtMs: 0, overAtMs: 0 };
  const closesAtMs = spec.expiresAt === undefined ? Number.POSITIVE_INFINITY : Date.parse(spec.expiresAt);
  return { closesAtMs, overAtMs: closesAtMs + (spec.graceSeconds ?? 0) * 1000 };
}

export function stageOf(peering: Peering, nowMs: number): Stage {
  const { closesAtMs, overAtMs } = endsOf(peering);
  return nowMs < closesAtMs ? "active" : nowMs < overAtMs ? "draining" : "over";
}

/**
 * What to offer one consumer, given each consumer's active Peerings. Its own pods count as free, so its node does not
 * shrink as they land. What others were promised and have not used does not. Shares are of what the fixed amounts leave.
 */
export function offerTo(
  peer: string,
  active: ReadonlyMap<string, readonly Peering[]>,
  own: Resources | undefined,
): Amounts {
  const lent = (name: string): Amounts => amountsOf(lentTo(own, name));
  const free = addTo(amountsOf(own?.available), lent(peer));
  for (const [other, theirs] of active) {
    if (other !== peer) addTo(free, positive(addTo(fixedOf(theirs, {}), lent(other), -1n)), -1n);
  }
  const ours = active.get(peer) ?? [];
  const fixed = fixedOf(ours, { pods: DEFAULT_PODS });
  const percent = BigInt(
    Math.min(
      100,
      ours.reduce((sum, { spec }) => sum + (spec.sharePercent ?? 0), 0),
    ),
  );
  const offer: Amounts = new Map();
  for (const [name, nanos] of positive(free)) {
    const promised = (fixed.get(name) ?? 0n) < nanos ? (fixed.get(name) ?? 0n) : nanos;
    const step = name === "cpu" ? MILLI : name === "memory" ? MEBIBYTE : UNIT;
    offer.set(name, promised + (((nanos - promised) * percent) / 100n / step) * step);
  }
  return positive(offer);
}

function fixedOf(peerings: readonly Peering[], defaults: ResourceList): Amounts {
  const fixed: Amounts = new Map();
  for (const { spec } of peerings)
    if (spec.resources) addTo(fixed, positive(amountsOf({ ...defaults, ...withShortGpu(spec.resources) })));
  return fixed;
}
