import { DELEGATE_LABEL } from "../api/delegate-pod.ts";
import { PEER_LABEL } from "../api/peering.ts";
import { GPU } from "../api/resources.ts";
import { isReady, isVirtual, type Node, type Pod } from "../api/workloads.ts";
import { type Amounts, addTo, amountsOf, asScheduled, positive } from "../kube/amounts.ts";
import { podRequests } from "../kube/pod-requests.ts";
import { entry } from "../runtime/collections.ts";

/** All that is kept of a node. */
interface NodeFacts {
  /** Ready, and not virtual. */
  counts: boolean;
  /** A pod without tolerations could be placed on it. */
  open: boolean;
  capacity: Amounts;
  allocatable: Amounts;
}

/** All that is kept of a pod that is bound and unfinished. */
export interface PodFacts {
  node: string;
  requests: Amounts;
  /** The cluster that it runs for, under a Peering. */
  peer?: string;
}

type Sums = Record<"capacity" | "allocatable" | "allocated" | "available", Amounts>;

export function nodeFacts(node: Node): NodeFacts {
  const isTainted = node.spec?.taints?.some(({ effect }) => effect !== "PreferNoSchedule");
  return {
    counts: isReady(node) && !isVirtual(node),
    open: !node.spec?.unschedulable && !isTainted,
    capacity: asScheduled(amountsOf(node.status?.capacity)),
    allocatable: asScheduled(amountsOf(node.status?.allocatable)),
  };
}

export function podFacts(pod: Pod): PodFacts {
  const peer = pod.metadata.labels?.[DELEGATE_LABEL] && pod.metadata.labels[PEER_LABEL];
  return { node: pod.spec.nodeName ?? "", requests: podRequests(pod), ...(peer && { peer }) };
}

/** The cluster's sums. Each event takes one node's share out, changes it and puts it back, whatever the cluster's size. */
export class Tally {
  readonly sums: Sums = { capacity: new Map(), allocatable: new Map(), allocated: new Map(), available: new Map() };
  /** What peers' pods request on the open nodes, under keys such as `austin/cpu`. */
  readonly lent: Amounts = new Map();
  readonly #nodes = new Map<string, NodeFacts>();
  /** By the name of a node, which may not have been seen yet. */
  readonly #requested = new Map<string, Amounts>();
  readonly #lentOn = new Map<string, Amounts>();

  counts(node: string): boolean {
    return this.#nodes.get(node)?.counts ?? false;
  }

  setNode(name: string, facts: NodeFacts | undefined): void {
    this.#share(name, -1n);
    if (facts) this.#nodes.set(name, facts);
    else this.#nodes.delete(name);
    this.#share(name, 1n);
  }

  setPod(current: PodFacts | undefined, previous: PodFacts | undefined): void {
    if (previous) this.#request(previous, -1n);
    if (current) this.#request(current, 1n);
  }

  #request({ node, requests, peer }: PodFacts, sign: 1n | -1n): void {
    this.#share(node, -1n);
    const requested = entry(this.#requested, node, () => new Map());
    if (addTo(requested, requests, sign).size === 0) this.#requested.delete(node);
    if (peer !== undefined) {
      const lent = new Map([...requests].map(([name, nanos]) => [`${peer}/${name === GPU ? "gpu" : name}`, nanos]));
      if (
        addTo(
          entry(this.#lentOn, node, () => new Map()),
          lent,
          sign,
        ).size === 0
      )
        this.#lentOn.delete(node);
    }
    this.#share(node, 1n);
  }

  #share(name: string, sign: 1n | -1n): void {
    const node = this.#nodes.get(name);
    if (!node?.counts) return;
    const requested: Amounts = this.#requested.get(name) ?? new Map();
    addTo(this.sums.capacity, node.capacity, sign);
    addTo(this.sums.allocatable, node.allocatable, sign);
    addTo(this.sums.allocated, requested, sign);
    // Node by node, so that one which is overfull takes nothing from the others.
    const free = positive(addTo(new Map(node.allocatable), requested, -1n));
    if (node.open) addTo(this.lent, this.#lentOn.get(name) ?? new Map(), sign);
    if (node.open && free.has("pods")) addTo(this.sums.available, free, sign);
  }
}
