/** From a goal's manifests to the objects that they are for, in the order in which they go. */
import { STEP_ANNOTATION } from "../../api/delivery-spec.ts";
import { groupBy } from "../../runtime/collections.ts";
import { digestOf } from "../../runtime/digest.ts";
import { Definitions } from "../definitions.ts";
import { isUnwantedHook } from "../hooks.ts";
import { annotationsOf, type Fields, fieldsOf, type ObjectRef, refOf } from "../manifest.ts";
import { isCrd, isNamespace } from "../order.ts";
import { groupKindOf, keyOf } from "./keys.ts";
import type { Kinds } from "./kinds.ts";
import type { Goal, ObjectKey } from "./ports.ts";

/** A workload may be refused without these, or start with their old content. */
const NEEDED_EARLY = new Set(
  `/ConfigMap /LimitRange /PersistentVolume /ResourceQuota /Secret /Service /ServiceAccount node.k8s.io/RuntimeClass
   rbac.authorization.k8s.io/ClusterRole rbac.authorization.k8s.io/Role scheduling.k8s.io/PriorityClass
   storage.k8s.io/StorageClass`.split(/\s+/),
);
/** These send requests to a workload that may not run yet. */
const NEEDED_LAST = /^(admissionregistration|apiregistration)\.k8s\.io\//;

export interface Target {
  json: string;
  digest: string;
  step: number;
  ref: ObjectRef;
  key: ObjectKey;
  /** The keys that it may have: two, until the scope of its kind is known. */
  keys: ObjectKey[];
}

export interface Plan {
  targets: Target[];
  /** What the goal's own CRDs say. */
  definitions: Definitions;
}

const plans = new WeakMap<Goal, Plan>();

/** Asks no cluster, so each object is taken to be namespaced until it is placed. */
export function planOf(goal: Goal): Plan {
  const known = plans.get(goal);
  if (known) return known;
  const plan: Plan = { targets: [], definitions: new Definitions() };
  for (const json of goal.manifests) {
    const fields = fieldsOf(json);
    if (isUnwantedHook(fields)) continue;
    const ref = { namespace: goal.namespace, ...refOf(fields) };
    if (isCrd(ref)) plan.definitions.add(undefined, fields);
    const key = keyOf(ref);
    const keys = [key, keyOf({ ...ref, namespace: undefined })];
    plan.targets.push({ json, digest: digestOf(json).slice(0, 20), step: stepOf(fields), ref, key, keys });
  }
  plans.set(goal, plan);
  return plan;
}

/** Settles the scope of each, as far as the cluster or the goal's CRDs tell it. */
export async function placed({ targets, definitions }: Plan, kinds: Kinds): Promise<Target[]> {
  const result: Target[] = [];
  for (const target of targets) {
    const scope = (await kinds.find(target.ref).catch(() => undefined)) ?? definitions.of(target.ref);
    result.push(scope ? inScope(target, scope) : target);
  }
  return result;
}

export function inScope(target: Target, { namespaced }: { namespaced: boolean }): Target {
  const { namespace: _, ...global } = target.ref;
  const ref = namespaced ? target.ref : global;
  const key = keyOf(ref);
  return { ...target, ref, key, keys: [key] };
}

export function stepOf(object: Fields): number {
  return Number(annotationsOf(object)[STEP_ANNOTATION]) || 0;
}

/** Within a step, the kinds of one rank are applied side by side. */
export function rankOf(ref: ObjectRef): number {
  if (isNamespace(ref) || isCrd(ref)) return 0;
  if (NEEDED_EARLY.has(groupKindOf(ref))) return 1;
  if (ref.kind.endsWith("RoleBinding")) return 2;
  return NEEDED_LAST.test(ref.apiVersion) ? 4 : 3;
}

/** In groups of the same number, the lowest first. */
export function ascending<T>(items: readonly T[], numberOf: (item: T) => number): T[][] {
  return [...groupBy(items, numberOf)].sort(([a], [b]) => a - b).map(([, group]) => group);
}
