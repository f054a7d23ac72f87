import { prunesTooMany } from "../mass-removal.ts";
import { identityOf, isBuiltIn, type Outline, outlinesOf } from "./identity.ts";
import { placesFor } from "./layouts.ts";
import { deletes } from "./merge.ts";
import { patchesOf } from "./patches.ts";
import type { Revision } from "./revision.ts";

const HOLDS_DATA = ["Namespace", "CustomResourceDefinition", "PersistentVolumeClaim", "PersistentVolume"];

/** How many of its objects a cluster could have pruned on going from one revision to the other, and how many it had. */
export function droppedBy(before: Revision, after: Revision): { dropped: number; of: number } {
  const deletedBefore = deletedByVariants(before);
  const deleted = [...deletedByVariants(after)].flatMap(([deletion, identity]) =>
    deletedBefore.has(deletion) ? [] : identity,
  );
  const choosers = [before, after].flatMap(({ layouts = [] }) => layouts.flatMap(({ chosenBy }) => chosenBy));
  const weights = [[], ...[...new Set(choosers)].map((name) => [name])].map((variants) => {
    const staying = new Set(objectsFor(after, variants).map((object) => identityOf(object, after.namespace)));
    for (const identity of deleted) staying.delete(identity);
    const had = objectsFor(before, variants);
    const dropped = had.filter((object) => isPrunable(object) && !staying.has(identityOf(object, before.namespace)));
    return { dropped: dropped.length, of: had.length };
  });
  return (
    weights.find(({ dropped, of }) => prunesTooMany(dropped, of)) ??
    weights.reduce((a, b) => (b.dropped > a.dropped ? b : a))
  );
}

function objectsFor(revision: Revision, variants: readonly string[]): Outline[] {
  const outlines = outlinesOf(revision);
  return placesFor(revision, variants).flatMap((place) => outlines[place] ?? []);
}

/** The objects that patches delete, by variant and object. */
function deletedByVariants(revision: Revision): Map<string, string> {
  const deleted = new Map<string, string>();
  for (const variant of revision.variants) {
    const places = new Set(patchesOf(revision, variant).flatMap(({ body, targets }) => (deletes(body) ? targets : [])));
    for (const object of outlinesOf(revision).filter((_, place) => places.has(place))) {
      const identity = identityOf(object, revision.namespace);
      deleted.set(`${variant.name}/${identity}`, identity);
    }
  }
  return deleted;
}

export function isPrunable(object: Outline): boolean {
  return isBuiltIn(object) && HOLDS_DATA.includes(object.kind) ? object.prune === "true" : object.prune !== "false";
}
