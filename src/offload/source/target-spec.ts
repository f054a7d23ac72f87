import type { ClusterTarget, Target } from "../../api/target.ts";
import { marksOf } from "./node-labels.ts";

export type AnyTarget = Target | ClusterTarget;

/** The namespaces whose pods may go there. Undefined for all. */
export function namespacesOf({ metadata, spec }: AnyTarget): string[] | undefined {
  if (metadata.namespace !== undefined) return [metadata.namespace];
  return "namespaces" in spec && spec.namespaces ? [...new Set(spec.namespaces)] : undefined;
}

export function takesNamespace(target: AnyTarget, namespace = ""): boolean {
  return namespacesOf(target)?.includes(namespace) ?? true;
}

/** What a pod can have chosen a Target's node by, as far as the Target alone tells. */
export function nodeLabelsOf(target: AnyTarget): Record<string, string> {
  return { ...target.metadata.labels, ...marksOf(target) };
}
