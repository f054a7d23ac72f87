import pLimit, { type LimitFunction } from "p-limit";
import type { DelegatePod } from "../../api/delegate-pod.ts";
import type { ResourceList } from "../../api/resources.ts";
import { isFinished, type Pod } from "../../api/workloads.ts";
import { addTo, amountsOf, exceeding } from "../../kube/amounts.ts";
import type { KubeClient } from "../../kube/client.ts";
import { type Informer, keyOf } from "../../kube/informer.ts";
import { podRequests } from "../../kube/pod-requests.ts";
import { entry } from "../../runtime/collections.ts";
import { Refusal } from "./vetting.ts";

/** Holds a source's pods to its Source's `allow.resources`. */
export class Quota {
  readonly #client: KubeClient;
  readonly #delegates: Informer<DelegatePod>;
  readonly #pods: Informer<Pod>;
  /** One source's pods start one at a time, so that two cannot take the same room. */
  readonly #turns = new Map<string, LimitFunction>();

  constructor(client: KubeClient, delegates: Informer<DelegatePod>, pods: Informer<Pod>) {
    this.#client = client;
    this.#delegates = delegates;
    this.#pods = pods;
  }

  /** Calls `create`, which must put the pod in the cache, or throws a Refusal. */
  async admit(pod: Pod, user: string, limit: ResourceList, create: () => Promise<void>): Promise<void> {
    // Its real requests are known only after this cluster's defaults and admission.
    const path = `/api/v1/namespaces/${pod.metadata.namespace}/pods?dryRun=All`;
    const asked = podRequests(await this.#client.json<Pod>({ method: "POST", path, body: pod }));
    await entry(this.#turns, user, () => pLimit(1))(async () => {
      const total = new Map(asked);
      for (const other of this.#pods.values()) {
        if (!isFinished(other) && this.#delegates.get(keyOf(other))?.spec.user === user)
          addTo(total, podRequests(other));
      }
      const over = exceeding(total, amountsOf(limit)).filter((name) => asked.has(name));
      if (over.length > 0) throw new Refusal(`it would take more ${over.sort().join(" and ")} than is offered`);
      await create();
    });
  }
}
