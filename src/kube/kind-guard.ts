import type { KubeObject, Resource } from "../api/meta.ts";

/** Kubernetes deletes a CRD's objects one by one, just as a user would. A guard tells an informer which it was. */
export interface KindGuard {
  /** For one list and the watches that follow it. Undefined for a resource that it does not guard. */
  begin(resource: Resource, held: () => KubeObject[]): Promise<Vouch | undefined>;
}

/** Resolves if the CRD has stood since the list began. Otherwise it throws, and `begin` waits until the kind is back. */
export type Vouch = () => Promise<void>;
