/** What is never deleted unasked. */
import { PRUNE_ANNOTATION, RECREATE_ANNOTATION } from "../../api/delivery-spec.ts";
import { annotationsOf, type Fields, refOf } from "../manifest.ts";
import { groupKindOf } from "./keys.ts";

const HOLDS_DATA = new Set([
  "/Namespace",
  "/PersistentVolume",
  "/PersistentVolumeClaim",
  "apiextensions.k8s.io/CustomResourceDefinition",
]);

export function mayPrune(live: Fields): boolean {
  const wish = annotationsOf(live)[PRUNE_ANNOTATION];
  return holdsData(live) ? wish === "true" : wish !== "false";
}

/** Why an object may not be deleted and made again, if it may not. `isImplied` stands in for the annotation. */
export function barToRecreating(manifest: Fields, live: Fields, isImplied: boolean): string | undefined {
  if (holdsData(live)) return `a ${live.kind} is never recreated`;
  const wish = annotationsOf(manifest)[RECREATE_ANNOTATION];
  if (wish === "true" || (isImplied && wish !== "false" && mayPrune(live))) return undefined;
  return `to have it deleted and made again, annotate it ${RECREATE_ANNOTATION}: "true"`;
}

function holdsData(object: Fields): boolean {
  return HOLDS_DATA.has(groupKindOf(refOf(object)));
}
