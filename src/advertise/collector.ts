import { isDeepStrictEqual } from "node:util";
import { type Resources, withShortGpu } from "../api/resources.ts";
import { isVirtual, type Node, nodes, pods } from "../api/workloads.ts";
import { type Amounts, resourceListOf } from "../kube/amounts.ts";
import type { KubeClient } from "../kube/client.ts";
import { Informer } from "../kube/informer.ts";
import { LabelCensus } from "../kube/label-census.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { nodeFacts, podFacts, Tally } from "./tally.ts";

const BOUND_AND_UNFINISHED = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed";
const ALWAYS_SHOWN = ["cpu", "memory", "pods"];

/** Follows the cluster's nodes and pods, and keeps their sums. */
export class Collector {
  readonly onChange = new Listeners();
  readonly tally = new Tally();
  /** Of the real nodes, ready or not, so that an outage changes none of the shared ones. */
  readonly labels = new LabelCensus();
  /** Until this resolves the sums are partial, and must not be shown. It rejects on abort. */
  readonly synced: Promise<unknown>;

  constructor(client: KubeClient, runtime: Runtime) {
    const nodeCache = new Informer(client.resource(nodes), {
      ...runtime,
      keep: (node: Node) => ({
        ...nodeFacts(node),
        labels: isVirtual(node) ? undefined : (node.metadata.labels ?? {}),
      }),
    });
    const podCache = new Informer(client.resource(pods), {
      ...runtime,
      fieldSelector: BOUND_AND_UNFINISHED,
      keep: podFacts,
    });
    nodeCache.onChange((name, current, previous) => {
      if (isDeepStrictEqual(current, previous)) return;
      this.tally.setNode(name, current);
      this.labels.replace(current?.labels, previous?.labels);
      this.onChange.emit();
    });
    podCache.onChange((_key, current, previous) => {
      if (isDeepStrictEqual(current, previous)) return;
      this.tally.setPod(current, previous);
      this.onChange.emit();
    });
    this.synced = Promise.all([nodeCache.whenSynced(), podCache.whenSynced()]);
    this.synced.catch(() => {});
  }

  /**
   * Each figure names every resource that the nodes have, so that none left reads as 0, not as absent.
   * It names no other, because whoever can create a pod can invent any number of them.
   */
  resources(): Resources {
    const { capacity, allocatable, allocated, available } = this.tally.sums;
    const names = [...ALWAYS_SHOWN, ...capacity.keys(), ...allocatable.keys()];
    const shown = (amounts: Amounts): Record<string, string> =>
      withShortGpu(resourceListOf(new Map(names.map((name) => [name, amounts.get(name) ?? 0n]))));
    return {
      capacity: shown(capacity),
      allocatable: shown(allocatable),
      allocated: shown(allocated),
      available: shown(available),
      ...(this.tally.lent.size > 0 && { lent: resourceListOf(this.tally.lent) }),
    };
  }
}
