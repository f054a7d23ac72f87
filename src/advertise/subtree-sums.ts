import type { Resources } from "../api/resources.ts";
import { type Amounts, amountsOf, resourceListOf } from "../kube/amounts.ts";
import { entry } from "../runtime/collections.ts";

/** Not `used`: only some clusters measure it, and a partial sum would mislead beside the others. */
const SUMMED = ["capacity", "allocatable", "allocated", "available"] as const;

interface Summand {
  name: string;
  /** The home parent. */
  home?: string;
  phase: string;
  resources?: Resources;
}

/** The exact sums over a cluster and all whose home is below it. */
export interface SubtreeSum {
  /** How many clusters are in the sums. */
  counted: number;
  /** How many have figures that were left out. */
  stale: number;
  resources: Resources;
}

interface Total {
  counted: number;
  stale: number;
  figures: Map<string, Amounts>;
}

/** It has figures, but is not there to correct them. */
export function isStale({ phase, resources }: Summand): boolean {
  return resources !== undefined && phase !== "Online";
}

/** By cluster name. With `selected`, only those clusters add to the sums. A subtree with no figures has no entry. */
export function subtreeSums(fleet: readonly Summand[], selected?: ReadonlySet<string>): Map<string, SubtreeSum> {
  const homes = new Map(fleet.map(({ name, home }) => [name, home]));
  const totals = new Map<string, Total>();
  for (const cluster of fleet) {
    if (!cluster.resources || selected?.has(cluster.name) === false) continue;
    const figures = SUMMED.map((figure) => [figure, amountsOf(cluster.resources?.[figure])] as const);
    for (const name of wayUp(cluster.name, homes)) {
      const total = entry(totals, name, () => ({ counted: 0, stale: 0, figures: new Map() }));
      if (isStale(cluster)) total.stale++;
      else include(total, figures);
    }
  }
  return new Map([...totals].map(([name, total]) => [name, sumOf(total)]));
}

/** In the middle of a move, homes can name each other in a loop. */
function wayUp(from: string, homes: ReadonlyMap<string, string | undefined>): Set<string> {
  const way = new Set<string>();
  for (let name = from; homes.has(name) && !way.has(name); name = homes.get(name) ?? "") way.add(name);
  return way;
}

/** Zeros are kept, so that a subtree whose GPUs are all taken differs from one that has none. */
function include(total: Total, figures: readonly (readonly [string, Amounts])[]): void {
  total.counted++;
  for (const [figure, amounts] of figures) {
    const sum = entry(total.figures, figure, () => new Map());
    for (const [name, nanos] of amounts) sum.set(name, (sum.get(name) ?? 0n) + nanos);
  }
}

function sumOf({ counted, stale, figures }: Total): SubtreeSum {
  const resources = Object.fromEntries([...figures].map(([figure, amounts]) => [figure, resourceListOf(amounts)]));
  return { counted, stale, resources };
}
