import { MAX_VALUES_BYTES } from "../../api/cluster.ts";
import type { Selectable, Selector } from "../../api/selector.ts";
import { entry } from "../../runtime/collections.ts";
import { isRecord } from "../../runtime/parse.ts";
import type { Listing } from "../../tree/membership/fleet.ts";
import type { ClusterFacts } from "../order.ts";
import { chosenBy } from "./chart-choice.ts";
import { overlay, type Values } from "./cluster-values.ts";
import { usesIn } from "./placeholders.ts";
import type { Revision } from "./revision.ts";
import { selectorOf } from "./variants.ts";

type Uses = Record<"labels" | "values", Set<string>>;

interface Needs {
  uses: Uses;
  variants: { name: string; selector: Selector; uses: Uses }[];
  /** Of each document of a chart's values. */
  documents: Map<string, Uses>;
}

const scanned = new WeakMap<Revision, Needs>();

/**
 * What one cluster needs to render a revision, and no more, so that a change to another label or value sends nothing.
 * Each value is under the key that its placeholder has. `ownValues` are laid over the Cluster's.
 */
export function factsFor(
  revision: Revision,
  listing: Selectable & Pick<Listing, "values" | "valuesWithheld">,
  ownValues?: Values,
): ClusterFacts {
  const needs = needsOf(revision);
  const variants = needs.variants.filter(({ selector }) => selector.matches(listing));
  const used = [needs.uses, ...variants.map(({ uses }) => uses), ...chartUses(revision, needs, variants)];
  const keysOf = (from: keyof Uses): string[] => used.flatMap((uses) => [...uses[from]]).sort();
  const labels = pick(keysOf("labels"), (key) => own(listing.labels ?? {}, key));
  const facts = { name: listing.name, labels, values: {}, variants: variants.map(({ name }) => name) };
  const keys = keysOf("values");
  if (keys.length === 0) return facts;

  const all = overlay(listing.values ?? {}, ownValues ?? {});
  const values = pick(keys, (key) => valueAt(all, key));
  if (listing.valuesWithheld || Buffer.byteLength(JSON.stringify(values)) > MAX_VALUES_BYTES) {
    return { ...facts, problem: `this cluster's values are over the limit of ${MAX_VALUES_BYTES / 1024} KiB` };
  }
  const rounded = Object.keys(values).find((key) => hasLostDigits(values[key]));
  if (rounded !== undefined)
    return { ...facts, problem: `the value ${rounded} has a number that is too long; put it in quotes` };
  return { ...facts, values };
}

function hasLostDigits(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === "object" && value !== null && Object.values(value).some(hasLostDigits);
}

function needsOf(revision: Revision): Needs {
  const needs = scanned.get(revision) ?? {
    uses: usesOf(revision.manifests),
    variants: revision.variants.map((variant) => ({
      name: variant.name,
      selector: selectorOf(variant),
      uses: usesOf((variant.patches ?? []).map(({ patch }) => JSON.stringify(patch ?? null))),
    })),
    documents: new Map(),
  };
  scanned.set(revision, needs);
  return needs;
}

function chartUses({ chart, variants }: Revision, { documents }: Needs, matched: Needs["variants"]): Uses[] {
  if (!chart) return [];
  const own = variants.filter((variant) => matched.some(({ name }) => name === variant.name));
  return chosenBy(chart, own).documents.map((json) => entry(documents, json, () => usesOf([json])));
}

function usesOf(texts: readonly string[]): Uses {
  const uses: Uses = { labels: new Set(), values: new Set() };
  for (const text of texts) for (const { from, key } of usesIn(text)) uses[from].add(key);
  return uses;
}

function pick<T>(keys: readonly string[], find: (key: string) => T | undefined): Record<string, T> {
  return Object.fromEntries(
    keys.flatMap((key) => {
      const found = find(key);
      return found === undefined || found === null ? [] : [[key, found]];
    }),
  );
}

/** A dot goes down into a map or a list, unless a key has that dot in it. The longest key wins. */
function valueAt(values: unknown, path: string): unknown {
  if (!isRecord(values) && !Array.isArray(values)) return undefined;
  for (let end = path.length; end > 0; end = path.lastIndexOf(".", end - 1)) {
    const inner = own(values as Values, path.slice(0, end));
    const found = end === path.length ? inner : valueAt(inner, path.slice(end + 1));
    if (found !== undefined) return found;
  }
  return undefined;
}

/** Not `constructor`, nor a list's `length`. */
function own<T>(map: Readonly<Record<string, T>>, key: string): T | undefined {
  return Object.prototype.propertyIsEnumerable.call(map, key) ? map[key] : undefined;
}
