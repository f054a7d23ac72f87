/** The end of a Delivery. Only a deletion that was meant for it alone tells the clusters anything. */
import { type Delivery, REMOVAL_FINALIZER, REMOVE_ANNOTATION } from "../../api/delivery.ts";
import { hasFinalizer } from "../../kube/finalizers.ts";
import { isPartOf } from "../revision/pack.ts";
import { hasDelivery } from "./departures.ts";
import type { Memory } from "./memory.ts";
import type { Sighting } from "./sighting.ts";

/** A deletion waits this long for reachable clusters to remove the objects. The rest do so all the same. */
export const REMOVAL_WAIT_MS = 60_000;

export function needsFinalizer(delivery: Delivery): boolean {
  return delivery.spec.onDelete === "Remove" || isMarkedForRemoval(delivery);
}

/** Whoever takes the finalizer off by hand wants the Delivery gone, and nothing else. */
export function lastOrderOf(last: Delivery | undefined): "Keep" | "Remove" {
  if (!last) return "Keep";
  const isGuarded = last.metadata.deletionTimestamp !== undefined && hasFinalizer(last, REMOVAL_FINALIZER);
  return isMarkedForRemoval(last) || (isGuarded && last.spec.onDelete === "Remove") ? "Remove" : "Keep";
}

/** Who is told what. A cluster whose last order is already stored keeps that. */
export function farewellsOf(
  action: "Keep" | "Remove",
  { ties }: Memory,
  sightings: readonly Sighting[],
  addressed: readonly string[],
): Record<"Keep" | "Remove", string[]> {
  const clusters = new Set(addressed);
  for (const [name, tie] of ties) if (hasDelivery(tie)) clusters.add(name);
  for (const { listing, holds, retired } of sightings) {
    if (retired) clusters.delete(listing.name);
    else if (holds) clusters.add(listing.name);
  }
  const farewells = { Keep: [] as string[], Remove: [] as string[] };
  for (const name of clusters) farewells[ties.get(name)?.is === "Keeping" ? "Keep" : action].push(name);
  return farewells;
}

/** A Delivery that is not being deleted takes its source or its values from this Secret. */
export function readsSecret({ metadata, spec }: Delivery, secret: string): boolean {
  const refs = [spec.source.secretRef, ...(spec.clusterValuesFrom ?? []).map(({ secretRef }) => secretRef)];
  return !metadata.deletionTimestamp && refs.some((ref) => ref && isPartOf(secret, ref.name));
}

function isMarkedForRemoval({ metadata }: Delivery): boolean {
  return metadata.uid !== undefined && metadata.annotations?.[REMOVE_ANNOTATION] === metadata.uid;
}
