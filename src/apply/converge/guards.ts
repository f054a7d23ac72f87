/** What is never deleted unasked. */
import { PRUNE_ANNOTATION, RECREATE_ANNOTATION } from "../../api/delivery-spec.ts";
import { annotationsOf, type Fields, refOf } from "../manifest.ts";
import { groupKindOf } from "./keys.ts";

export const RELEASE_ANNOTATION = "meta.helm.sh/release-name";
export const RESOURCE_POLICY = "helm.sh/resource-policy";

const HOLDS_DATA = new Set([
  "/Namespace",
  "/PersistentVolume",
  "/PersistentVolumeClaim",
  "apiextensions.k8s.io/CustomResourceDefinition",
]);

export function mayPrune(live: Fields): boolean {
  const { [PRUNE_ANNOTATION]: wish, [RELEASE_ANNOTATION]: release, [RESOURCE_POLICY]: policy } = annotationsOf(live);
  const isKeptByHelm = release !== undefined && String(policy).trim().toLowerCase() === "keep";
  return holdsData(live) || isKeptByHelm ? wish === "true" : wish !== "false";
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
