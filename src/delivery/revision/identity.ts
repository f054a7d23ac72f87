/** Which object a manifest is for, as far as that can be told without asking a cluster. */

import { groupOf } from "../../api/crd.ts";
import { PRUNE_ANNOTATION, RECREATE_ANNOTATION, STEP_ANNOTATION } from "../../api/delivery-spec.ts";
import { annotationsOf, type Fields, fieldsOf, manifestProblem, type ObjectRef, refOf } from "../../apply/manifest.ts";
import { pacer } from "./pace.ts";
import type { Revision } from "./revision.ts";

const CLUSTER_SCOPED: ReadonlySet<string> = new Set(
  `APIService CSIDriver ClusterRole ClusterRoleBinding CustomResourceDefinition FlowSchema GatewayClass IngressClass
   MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass PriorityLevelConfiguration RuntimeClass
   StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration`.split(/\s+/),
);

export interface Outline extends ObjectRef {
  /** Its prune annotation. */
  prune: unknown;
}

const outlines = new WeakMap<Revision, Outline[]>();

/** Each manifest as it was written, in order. */
export function outlinesOf(revision: Revision): Outline[] {
  const found = outlines.get(revision) ?? revision.manifests.map(outlineOf);
  outlines.set(revision, found);
  return found;
}

/** Lets other work run meanwhile. After it, `outlinesOf` costs nothing. */
export async function readOutlines(revision: Revision): Promise<void> {
  if (outlines.has(revision)) return;
  const pace = pacer();
  const found: Outline[] = [];
  for (const json of revision.manifests) {
    found.push(outlineOf(json));
    await pace(json.length);
  }
  outlines.set(revision, found);
}

function outlineOf(json: string): Outline {
  const fields = fieldsOf(json);
  return { ...refOf(fields), prune: annotationsOf(fields)[PRUNE_ANNOTATION] };
}

export function isBuiltIn({ apiVersion }: { apiVersion?: unknown }): boolean {
  return typeof apiVersion === "string" && /^[^.]*$|\.k8s\.io$/.test(groupOf({ apiVersion }));
}

/** The same for every version of a kind. A custom kind is taken to be namespaced. */
export function identityOf(ref: ObjectRef, defaultNamespace: string): string {
  const namespace = isBuiltIn(ref) && CLUSTER_SCOPED.has(ref.kind) ? "" : (ref.namespace ?? defaultNamespace);
  return [groupOf(ref), ref.kind, namespace, ref.name].join("/");
}

/** Why an object with no placeholders left cannot be delivered. It quotes nothing. */
export function objectProblem(object: Fields): string | undefined {
  const annotations = annotationsOf(object);
  const isNot = (annotation: string, form: RegExp): boolean => {
    const value = annotations[annotation];
    return value !== undefined && (typeof value !== "string" || !form.test(value));
  };
  if (isNot(STEP_ANNOTATION, /^-?\d{1,9}$/)) return `needs an integer in quotes for ${STEP_ANNOTATION}, such as "1"`;
  const guard = [PRUNE_ANNOTATION, RECREATE_ANNOTATION].find((annotation) => isNot(annotation, /^(true|false)$/));
  return guard ? `needs "true" or "false", in quotes, for ${guard}` : manifestProblem(object);
}
