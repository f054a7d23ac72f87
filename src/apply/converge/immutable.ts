import type { RawResponse } from "../../kube/exchange.ts";
import type { Fields } from "../manifest.ts";
import { causesOf } from "../refusal.ts";
import { literalDifferences } from "./drift.ts";

/** Kubernetes has no code for it, and each kind has its own words. */
const IMMUTABLE =
  /immutable|may not (change once set|be changed)|cannot change roleRef|updates to .* are forbidden|pod updates may not/;
/** Where a refusal names only the spec, these are the parts of it that are not to blame. */
const MUTABLE: Record<string, RegExp> = {
  StatefulSet: /^spec\.(replicas|ordinals|template|updateStrategy|minReady|revisionHistory|persistentVolumeClaimRet)/,
  PersistentVolumeClaim: /^spec\.(resources\.requests|volumeAttributesClassName)/,
  Pod: /^spec\.(tolerations|activeDeadlineSeconds|\w*[cC]ontainers\[\d+\]\.image$)/,
};

/** The fields that an update was refused for changing. */
export function immutableFieldsOf(response: RawResponse, manifest: Fields, live: Fields): string[] {
  const causes = response.status === 422 ? causesOf(response).filter(({ message }) => IMMUTABLE.test(message)) : [];
  const changed = (): string[] =>
    literalDifferences(manifest.spec, live.spec, "spec").filter((field) => !MUTABLE[String(live.kind)]?.test(field));
  const fields = causes.flatMap(({ field }) => (field === "spec" && changed().length > 0 ? changed() : [field]));
  return [...new Set(fields)];
}
