/** What the deletion of a Delivery means. Nothing here does I/O. */
import { type Delivery, REMOVAL_FINALIZER, REMOVE_ANNOTATION } from "../../api/delivery.ts";
import { hasFinalizer } from "../../kube/finalizers.ts";
import { isPartOf } from "../revision/pack.ts";
import { hasDelivery } from "./departures.ts";
import type { Memory } from "./memory.ts";
import type { Sighting } from "./sighting.ts";

export function needsFinalizer(delivery: Delivery): boolean {
  return delivery.spec.onDelete === "Remove" || isMarkedForRemoval(delivery);
}

/** Whoever takes the finalizer off by hand wants the Delivery gone, and nothing else. A suspended one removes nothing. */
export function lastOrderOf(last: Delivery | undefined): "Keep" | "Remove" {
  if (!last) return "Keep";
  const isGuarded = last.metadata.deletionTimestamp !== undefined && hasFinalizer(last, REMOVAL_FINALIZER);
  const { onDelete, suspend } = last.spec;
  return isMarkedForRemoval(last) || (isGuarded && onDelete === "Remove" && !suspend) ? "Remove" : "Keep";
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
  for (const { listing, contact, holds, retired } of sightings) {
    // An order for one that never could take the delivery would be stored for ever.
    const isStranger = contact === "Unsupported" && !hasDelivery(ties.get(listing.name));
    if (retired || isStranger) clusters.delete(listing.name);
    else if (holds) clusters.add(listing.name);
  }
  const farewells = { Keep: [] as string[], Remove: [] as string[] };
  for (const name of clusters) farewells[ties.get(name)?.is === "Keeping" ? "Keep" : action].push(name);
  return farewells;
}

/** A Delivery that is not being deleted takes its source or its values from this Secret. */
export function readsSecret({ metadata, spec }: Delivery, secret: string): boolean {
  const values = [...(spec.clusterValuesFrom ?? []), ...(spec.helm?.valuesFrom ?? [])];
  const refs = [spec.source.secretRef, ...values.map(({ secretRef }) => secretRef)];
  return !metadata.deletionTimestamp && refs.some((ref) => ref && isPartOf(secret, ref.name));
}

export function isMarkedForRemoval({ metadata }: Delivery): boolean {
  return metadata.uid !== undefined && metadata.annotations?.[REMOVE_ANNOTATION] === metadata.uid;
}
