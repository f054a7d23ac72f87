import { fieldsOf, type ObjectRef, refOf } from "./manifest.ts";

export interface Manifest {
  json: string;
  ref: ObjectRef;
}

/** Namespaces and CRDs go first, since others need them. */
export function inApplyOrder(manifests: readonly string[]): Manifest[] {
  const rank = ({ ref }: Manifest): number => (isNamespace(ref) || isCrd(ref) ? 0 : 1);
  return manifests.map((json) => ({ json, ref: refOf(fieldsOf(json)) })).sort((a, b) => rank(a) - rank(b));
}

export function isNamespace({ apiVersion, kind }: ObjectRef): boolean {
  return apiVersion === "v1" && kind === "Namespace";
}

export function isCrd({ apiVersion, kind }: ObjectRef): boolean {
  return apiVersion.startsWith("apiextensions.k8s.io/") && kind === "CustomResourceDefinition";
}
