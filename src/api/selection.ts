import { entry } from "../runtime/collections.ts";
import { ROOT } from "./cluster.ts";
import { isSlipFor, nearestName, withoutPadding } from "./near-names.ts";
import type { Selectable, Selector } from "./selector.ts";

export interface Candidate extends Selectable {
  phase?: string | undefined;
}

/** The clusters to select among. */
export interface Candidates<T extends Candidate> {
  get(name: string): T | undefined;
  all(): readonly T[];
}

export interface Selection<T> {
  /** Never one that is revoked, which will not answer again. */
  matched: T[];
  /** The revoked clusters that were named in full. A command fails for each. */
  revoked: T[];
  /** Names and paths that were written in full, and are no cluster. A command fails for each. */
  unknown: string[];
  /** The clusters that only their labels could rule in or out, and that have lost those. */
  undecided: T[];
  /** Why nothing may be done with this selection: it seems to hold what the selector meant to spare. */
  problem: string | undefined;
}

export function candidatesOf<T extends Candidate>(all: readonly T[]): Candidates<T> {
  const byName = new Map(all.map((cluster) => [cluster.name, cluster]));
  return { get: (name) => byName.get(name), all: () => all };
}

/**
 * What a selector means in a fleet, for commands, previews and bookings alike. Exact names cost a look-up each.
 * With `among`, only those clusters can match.
 */
export function select<T extends Candidate>(
  selector: Selector,
  fleet: Candidates<T>,
  among: readonly T[] = selector.exact ? selector.literals.flatMap((name) => fleet.get(name) ?? []) : fleet.all(),
): Selection<T> {
  const [matched, undecided, revoked]: [T[], T[], Set<T>] = [[], [], new Set()];
  for (const cluster of among) {
    if (cluster.phase === "Revoked") continue;
    if (selector.matches(cluster)) matched.push(cluster);
    else if (cluster.labelsLost && selector.matchesName(cluster)) undecided.push(cluster);
  }
  const unknown: string[] = [];
  for (const literal of selector.literals) {
    const cluster = lookUp(literal, fleet);
    if (!cluster) unknown.push(belowRoot(literal));
    else if (cluster.phase === "Revoked" && selector.matches(cluster)) revoked.add(cluster);
  }
  const problem = unknownExclusion(selector, fleet, matched) ?? mistypedLabel(selector, fleet, matched);
  return { matched, revoked: [...revoked], unknown, undecided, problem };
}

function nameIn(literal: string): string {
  return literal.slice(literal.lastIndexOf("/") + 1);
}

function lookUp<T extends Candidate>(literal: string, fleet: Candidates<T>): T | undefined {
  const cluster = fleet.get(nameIn(literal));
  return literal.includes("/") && cluster?.path !== literal ? undefined : cluster;
}

/** A path keeps a slash, so that it can never be taken for the name of a cluster elsewhere. */
function belowRoot(literal: string): string {
  const rest = literal.slice(ROOT.length + 1);
  return literal.startsWith(`${ROOT}/`) && rest.includes("/") ? rest : literal;
}

function unknownExclusion(
  { exclusions }: Selector,
  fleet: Candidates<Candidate>,
  matched: readonly Candidate[],
): string | undefined {
  let homes: Set<string> | undefined;
  let padded: Map<string, Candidate> | undefined;
  for (const { term, literals, mayBeAbsent } of exclusions) {
    const absent = literals.filter((literal) => !lookUp(literal, fleet));
    if (absent.length === 0) continue;
    // A range may have gaps, but store-7 is no gap where store-007 would be selected.
    padded ??= new Map(matched.map((cluster) => [withoutPadding(cluster.name), cluster]));
    for (const literal of absent) {
      const meant = padded.get(withoutPadding(nameIn(literal)));
      if (meant && meant.name !== nameIn(literal) && !fleet.get(nameIn(literal))) return refusal(term, literal, meant);
    }
    if (mayBeAbsent || absent.length < literals.length) continue;
    // The ancestors of an origin below the root have no Cluster objects there.
    homes ??= homesIn(fleet.all());
    if (absent.some((literal) => homes?.has(literal))) continue;
    const [first = ""] = absent;
    const names = fleet.all().map(({ name }) => name);
    return refusal(term, first, fleet.get(nearestName(nameIn(first), names) ?? ""));
  }
  return undefined;
}

/** The name and the path of each cluster that is above another. */
function homesIn(clusters: readonly Candidate[]): Set<string> {
  const homes = new Set<string>();
  for (const { path } of clusters) {
    for (let end = path.indexOf("/"); end > 0; end = path.indexOf("/", end + 1)) {
      homes.add(path.slice(0, end)).add(nameIn(path.slice(0, end)));
    }
  }
  return homes;
}

function refusal(term: string, literal: string, meant: Candidate | undefined): string {
  const short = (path: string): string => (path.startsWith(`${ROOT}/`) ? path.slice(ROOT.length + 1) : path);
  const isPath = literal.includes("/");
  const cure = meant ? `did you mean ${isPath ? short(meant.path) : meant.name}?` : "correct it, or leave it out";
  return `the selector has ${term}, but there is no cluster ${isPath ? "at " : ""}${short(literal)}; ${cure}`;
}

/** A label that no cluster has just now, as in `!maintenance`, is fine, unless a selected cluster has one much like it. */
function mistypedLabel(
  { excludedLabels }: Selector,
  fleet: Candidates<Candidate>,
  matched: readonly Candidate[],
): string | undefined {
  if (excludedLabels.length === 0) return undefined;
  const selected = labelsIn(matched);
  let known: Map<string, Set<string>> | undefined;
  const inFleet = (key: string): Set<string> | undefined => {
    known ??= labelsIn(fleet.all());
    return known.get(key);
  };
  for (const { key, values = [] } of excludedLabels) {
    const meantKey = !selected.has(key) && [...selected.keys()].find((other) => isSlipFor(key, other));
    if (meantKey && !inFleet(key)) {
      return `the label selector excludes by ${key}, but no cluster has that label; did you mean ${meantKey}?`;
    }
    const others = [...(selected.get(key) ?? [])];
    for (const value of values) {
      const meant = others.find((other) => isSlipFor(value, other));
      if (meant && !inFleet(key)?.has(value)) {
        return `the label selector excludes ${key}=${value}, but no cluster has that label; did you mean ${key}=${meant}?`;
      }
    }
  }
  return undefined;
}

function labelsIn(clusters: readonly Candidate[]): Map<string, Set<string>> {
  const values = new Map<string, Set<string>>();
  for (const { labels = {} } of clusters) {
    for (const [key, value] of Object.entries(labels)) entry(values, key, () => new Set()).add(value);
  }
  return values;
}
