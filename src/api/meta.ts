import * as z from "zod";

export const LAST_APPLIED_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration";

/** On an object that was put back after its CRD was deleted: the UID that it had before. */
export const FIRST_UID_ANNOTATION = "clustercontroller.io/first-uid";

interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
}

export interface ObjectMeta {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
}

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: ObjectMeta;
}

/** Where objects of type T live in an API server. */
export interface Resource<T extends KubeObject = KubeObject> {
  /** `v1`, or `group/version`. */
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
  /** Never set. It carries T to the client's methods. */
  objectType?: T;
}

export function firstUidOf({ metadata }: KubeObject): string {
  return metadata.annotations?.[FIRST_UID_ANNOTATION] ?? metadata.uid ?? "";
}

export function apiPathOf(apiVersion: string): string {
  return apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
}

export const time = z.string().meta({ format: "date-time" });

const conditionSchema = z.object({
  type: z.string().describe("What the condition is about."),
  status: z.enum(["True", "False", "Unknown"]).describe("Whether it holds."),
  reason: z.string().describe("Why, in one word that a program can test."),
  message: z.string().describe("Why, for a person."),
  lastTransitionTime: time.describe("When the status last changed."),
  observedGeneration: z.int().optional().describe("The generation that this was judged from."),
});
export type Condition = z.infer<typeof conditionSchema>;

export const conditionsSchema = z
  .array(conditionSchema)
  .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] });

/** The condition as of now. It keeps the old transition time unless its status changed. */
export function condition(
  previous: readonly Condition[] | undefined,
  next: Omit<Condition, "lastTransitionTime">,
  now: string,
): Condition {
  const old = findCondition(previous, next.type);
  return { ...next, lastTransitionTime: old?.status === next.status ? old.lastTransitionTime : now };
}

export function findCondition(conditions: readonly Condition[] | undefined, type: string): Condition | undefined {
  return conditions?.find((candidate) => candidate.type === type);
}

/** For `sort`. Creation times have only whole seconds, so names decide among equals. */
export function oldestFirst(a: KubeObject, b: KubeObject): number {
  const age = ({ metadata }: KubeObject): string => `${metadata.creationTimestamp}/${metadata.name}`;
  return age(a) < age(b) ? -1 : 1;
}
