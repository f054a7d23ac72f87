import { serviceAccounts } from "../../api/core.ts";
import { type DelegatePod, delegatePods } from "../../api/delegate-pod.ts";
import { oldestFirst } from "../../api/meta.ts";
import { LEAVE_ANNOTATION, PEER_LABEL } from "../../api/peering.ts";
import { withFullGpu } from "../../api/resources.ts";
import { sources } from "../../api/source.ts";
import { isFinished, type Pod } from "../../api/workloads.ts";
import { type Amounts, addTo, amountsOf, exceeding, resourceListOf } from "../../kube/amounts.ts";
import type { KubeClient } from "../../kube/client.ts";
import { asMeant, endDelegate } from "../../kube/delegate-lifeline.ts";
import { KeptObjects, type Wanted } from "../../kube/kept-objects.ts";
import { podRequests } from "../../kube/pod-requests.ts";
import { ignoreNotFound } from "../../kube/status.ts";
import { timestamp } from "../../runtime/clock.ts";
import type { Runtime } from "../../runtime/runtime.ts";

export interface Terms {
  user: string | undefined;
  /** A service account to keep, in the daemon's namespace. */
  account: string | undefined;
  namespaces: readonly string[];
  /** Those of them that take new pods. In the others, the running ones may stay. */
  open: readonly string[];
  /** The most that its pods may request together. */
  resources: Amounts;
}

/** What lets each consumer in: its Sources, which the offload module enforces, and its service account. */
export class Admittance {
  readonly #client: KubeClient;
  readonly #namespace: string;
  readonly #kept: KeptObjects;

  constructor(client: KubeClient, namespace: string, onChange: (peer: string) => void, runtime: Runtime) {
    this.#client = client;
    this.#namespace = namespace;
    this.#kept = new KeptObjects(
      { client, purpose: "peering", neverAdopts: true, resources: [sources, serviceAccounts], onChange },
      runtime,
    );
  }

  /** Ends the consumer's access, and with it its delegates. Gives whether it had any. */
  revoke(peer: string): Promise<boolean> {
    return this.#kept.keep(peer, []);
  }

  async keep(peer: string, terms: Terms): Promise<void> {
    const wanted: Wanted[] = [];
    const labels = { [PEER_LABEL]: peer };
    if (terms.account) {
      wanted.push({
        resource: serviceAccounts,
        object: { metadata: { name: terms.account, namespace: this.#namespace, labels } },
      });
    }
    for (const namespace of terms.user === undefined ? [] : terms.namespaces) {
      const room = terms.open.includes(namespace) ? withFullGpu(resourceListOf(terms.resources)) : {};
      // Never empty: an apply can drop an empty map, and a Source without one has no limit.
      const spec = { userName: terms.user, allow: { resources: { pods: "0", ...room } } };
      wanted.push({ resource: sources, object: { metadata: { name: `peer-${peer}`, namespace, labels }, spec } });
    }
    await this.#kept.keep(peer, wanted);
  }

  async delegatesOf(user: string | undefined, namespaces: readonly string[]): Promise<DelegatePod[]> {
    if (user === undefined) return [];
    const lists = await Promise.all(
      namespaces.map((namespace) => this.#client.resource(delegatePods, namespace).list()),
    );
    return lists
      .flat()
      .filter(({ spec }) => spec.user === user)
      .map(asMeant);
  }

  /** The consumer evicts its pod, as far as its budgets allow. Without a time, it may stay after all. */
  async askToLeave({ metadata }: DelegatePod, byMs: number | undefined): Promise<void> {
    const { name, namespace, uid, annotations, deletionTimestamp } = metadata;
    const by = byMs === undefined ? undefined : timestamp(byMs);
    if (deletionTimestamp || annotations?.[LEAVE_ANNOTATION] === by) return;
    const patch = { metadata: { uid, annotations: { [LEAVE_ANNOTATION]: by ?? null } } };
    await this.#client.resource(delegatePods, namespace).patch(name, patch).catch(ignoreNotFound);
  }

  end(delegate: DelegatePod): Promise<void> {
    return endDelegate(this.#client.resource(delegatePods, delegate.metadata.namespace), delegate);
  }
}

/** The newest delegates, without which the rest fit. */
export function surplusOf(delegates: readonly DelegatePod[], resources: Amounts): DelegatePod[] {
  const limit = amountsOf(withFullGpu(resourceListOf(resources)));
  const surplus: DelegatePod[] = [];
  let kept: Amounts = new Map();
  for (const delegate of delegates.toSorted(oldestFirst)) {
    const { metadata, spec, status } = delegate;
    const pod: Pod = { metadata, spec: spec.template.spec, status: status?.pod };
    if (metadata.deletionTimestamp || status?.phase !== "Accepted" || isFinished(pod)) continue;
    const total = addTo(new Map(kept), podRequests(pod));
    if (exceeding(total, limit).length === 0) kept = total;
    else surplus.push(delegate);
  }
  return surplus;
}
