import { isDeepStrictEqual } from "node:util";
import { CANARY } from "./layout.ts";
import type { Change } from "./till.ts";

export const DELIVERY_BREACHES = ["astray", "removed unasked", "past the canary"] as const;

/** One state of a source. Its objects bear its place among all editions, as their stamp. */
export interface Edition {
  delivery: string;
  objects: string[];
  /** Shrunken drops so much that a person must allow it, and nobody does. Refused has an object that no cluster takes. */
  flaw?: "Shrunken" | "Refused" | undefined;
}

export interface DeliveryHistory {
  editions: readonly Edition[];
  /** By cluster, in the order of its API server. */
  changes: Record<string, readonly Change[]>;
  /** The Deliveries whose status does not say that every cluster is ready. */
  unready: readonly string[];
}

interface Violation {
  breach: (typeof DELIVERY_BREACHES)[number];
  cluster: string;
  detail: string;
}

/** It is in every edition, so its stamp tells which one a cluster runs. */
export function mainOf(delivery: string): string {
  return `${delivery}-main`;
}

/** Holds what the clusters' API servers saw against what was asked for. */
export function auditDeliveries(history: DeliveryHistory): Violation[] {
  return [...Object.keys(history.changes).flatMap((cluster) => missteps(history, cluster)), ...differences(history)];
}

/** How the clusters differ from exactly the latest editions. */
export function differences({ editions, changes }: DeliveryHistory): Violation[] {
  const latest = new Map(editions.map(({ delivery, objects }, stamp) => [delivery, { objects, stamp }]));
  return Object.entries(changes).flatMap(([cluster, seen]) => {
    const live = new Map(seen.map(({ object, data }) => [object, data]));
    const wanted = new Map(
      [...latest.values()].flatMap(({ objects, stamp }) => objects.map((one) => [one, { stamp: `${stamp}`, cluster }])),
    );
    const shown = (data: object | undefined): string => JSON.stringify(data) ?? "absent";
    return [...new Set([...wanted.keys(), ...live.keys()])]
      .filter((object) => !isDeepStrictEqual(live.get(object), wanted.get(object)))
      .map((object) => ({
        breach: "astray",
        cluster,
        detail: `${object} is ${shown(live.get(object))}, and should be ${shown(wanted.get(object))}`,
      }));
  });
}

function missteps({ editions, changes }: DeliveryHistory, cluster: string): Violation[] {
  const violations: Violation[] = [];
  const written = new Map<string, Edition | undefined>();
  for (const { object, data, isByHand } of changes[cluster] ?? []) {
    if (data) {
      const edition = editions[Number(data.stamp)];
      written.set(object, edition);
      if (edition?.flaw === "Refused" && cluster !== CANARY) {
        violations.push({ breach: "past the canary", cluster, detail: `${object} has the bad edition ${data.stamp}` });
      }
    } else if (!isByHand) {
      const running = written.get(mainOf(written.get(object)?.delivery ?? ""));
      if (running && !running.objects.includes(object) && running.flaw !== "Shrunken") continue;
      violations.push({ breach: "removed unasked", cluster, detail: `no revision that had passed dropped ${object}` });
    }
  }
  return violations;
}
