import { PEER_LABEL } from "../../api/peering.ts";
import { type Allowance, type ClusterSource, clusterSources, type Source, sources, usersOf } from "../../api/source.ts";
import { amountsOf, raiseTo, resourceListOf } from "../../kube/amounts.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import type { Runtime } from "../../runtime/runtime.ts";

/** This cluster's Sources and ClusterSources: who may send pods, and with what allowance. */
export class SourceIndex {
  readonly sources: Informer<Source>;
  readonly clusterSources: Informer<ClusterSource>;

  constructor(client: KubeClient, runtime: Runtime) {
    this.sources = new Informer(client.resource(sources), runtime);
    this.clusterSources = new Informer(client.resource(clusterSources), runtime);
  }

  whenSynced(): Promise<unknown> {
    return Promise.all([this.sources.whenSynced(), this.clusterSources.whenSynced()]);
  }

  onChange(listener: () => void): void {
    this.sources.onChange(listener);
    this.clusterSources.onChange(listener);
  }

  /** Those that name the user, in any namespace. */
  naming(user: string): (Source | ClusterSource)[] {
    return [...this.sources.values(), ...this.clusterSources.values()].filter(
      (source) => !source.metadata.deletionTimestamp && usersOf(source).includes(user),
    );
  }

  /** All that the user's Sources allow in a namespace, taken together. Undefined if it has none there. */
  allowanceOf(user: string, namespace: string): Allowance | undefined {
    const here = this.naming(user).filter(({ metadata }) => (metadata.namespace ?? namespace) === namespace);
    const allowances = here.map(({ spec }) => spec.allow ?? {});
    const limits = allowances.flatMap(({ resources }) => (resources ? [amountsOf(resources)] : []));
    if (allowances.length === 0) return undefined;
    return {
      peer: here.map(({ metadata }) => metadata.labels?.[PEER_LABEL]).find(Boolean),
      resources:
        limits.length === here.length
          ? resourceListOf(limits.reduce((most, limit) => raiseTo(most, limit)))
          : undefined,
      serviceAccounts: allowances.flatMap(({ serviceAccounts = [] }) => serviceAccounts),
      podSecurity: allowances.some(({ podSecurity }) => podSecurity === "privileged") ? "privileged" : "baseline",
    };
  }
}
