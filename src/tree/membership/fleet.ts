import type { ClusterStatus } from "../../api/cluster.ts";
import { type Cluster, JOINED_ANNOTATION, VALUES_WITHHELD_ANNOTATION } from "../../api/cluster.ts";
import type { Selectable } from "../../api/selector.ts";
import { type Directory, shownPath } from "./directory.ts";
import { hasLostLabels } from "./lost-labels.ts";

/** A cluster of the origin's home subtree. */
export interface Listing extends Selectable {
  phase: ClusterStatus["phase"];
  joinedAtMs: number;
  /** Its `spec.values`. */
  values?: Record<string, unknown> | undefined;
  /** It has values, but too many to be passed down to this origin. */
  valuesWithheld?: boolean | undefined;
  timeZone?: string | undefined;
}

/** The clusters that an origin selects among. */
export interface Fleet {
  /** False while a selector could miss a cluster. */
  readonly complete: boolean;
  get(name: string): Listing | undefined;
  all(): Listing[];
  onChange(listener: (name: string) => void): void;
}

/** The fleet, as this cluster's Cluster objects show it. */
export function fleetOf(directory: Directory, isComplete: () => boolean): Fleet {
  return {
    get complete() {
      return isComplete();
    },
    get(name) {
      const cluster = directory.get(name);
      return cluster && listingOf(cluster);
    },
    all: () => directory.cache.values().map(listingOf),
    onChange: (listener) => directory.cache.onChange(listener),
  };
}

export function listingOf(cluster: Cluster): Listing {
  const { name, labels, annotations } = cluster.metadata;
  const joinedAtMs = Number(annotations?.[JOINED_ANNOTATION]) || 0;
  // The status lags behind the spec: on a revocation, and again when a replacement takes the name.
  const shown = cluster.status?.phase === "Revoked" ? undefined : cluster.status?.phase;
  const phase = cluster.spec?.revoked ? "Revoked" : shown;
  const { values, timeZone } = cluster.spec ?? {};
  const valuesWithheld = annotations?.[VALUES_WITHHELD_ANNOTATION] !== undefined || undefined;
  const labelsLost = hasLostLabels(cluster);
  return { name, labels, labelsLost, path: shownPath(cluster), phase, joinedAtMs, values, valuesWithheld, timeZone };
}
