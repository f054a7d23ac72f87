import { isIP } from "node:net";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import type { ClusterSummary } from "../../api/cluster-summary.ts";
import { GROUP } from "../../api/kind.ts";
import type { Labels } from "../../api/label-selector.ts";
import { leases, NODE_LEASE_NAMESPACE, nodeLease } from "../../api/lease.ts";
import { nodeNameOf } from "../../api/virtual-node.ts";
import { type CoreCondition, type Node, nodes, VIRTUAL_NODE_TAINT } from "../../api/workloads.ts";
import { amountsOf, resourceListOf } from "../../kube/amounts.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Events } from "../../kube/events.ts";
import { Informer } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { writeStatus } from "../../kube/status.ts";
import { timestamp } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { jsonOrUndefined } from "../../runtime/parse.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { HomeCluster } from "./home-cluster.ts";
import { admitted, labelsFor, withTrueKeys } from "./node-labels.ts";
import type { Health } from "./remote.ts";
import type { AnyTarget } from "./target-spec.ts";
import { TRACE_ANNOTATION, traceOf } from "./target-trace.ts";

/** The keys of the labels that we set, so that one taken off the Target leaves the node too. */
const LABELS_ANNOTATION = `${GROUP}/labels`;
/** The labels that the target's nodes shared when it last answered. */
const SHARED_ANNOTATION = `${GROUP}/shared-labels`;
const sharedSchema = z.record(z.string(), z.string()).catch({});
/** The cordon is ours, and so ours to lift. */
const CORDON_ANNOTATION = `${GROUP}/cordoned`;
const COST_ANNOTATION = `${GROUP}/cost`;
export const NODE_SELECTOR = `${VIRTUAL_NODE_TAINT}=clustercontroller`;
export const RENEW_EVERY_MS = 10_000;
const NO_TROUBLE = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];

/** Where the API server finds the virtual nodes' logs and exec. */
export interface KubeletEndpoint {
  host: string;
  port: number;
}

/** A real node has the name that a Target's would have. */
export class NodeNameTaken extends Error {}

/** The nodes that stand for Targets. What others add to one, such as a cordon or a taint, stays. */
export class VirtualNodes {
  readonly cache: Informer<Node>;
  readonly #client: KubeClient;
  readonly #objects: Objects<Node>;
  readonly #endpoint: KubeletEndpoint | undefined;
  readonly #events: Events;
  readonly #runtime: Runtime;
  readonly #renewedAtMs = new Map<string, number>();
  readonly #removed = new WeakSet<Node>();
  /** Followed from the first Target on. */
  #home: HomeCluster | undefined;

  constructor(client: KubeClient, endpoint: KubeletEndpoint | undefined, events: Events, runtime: Runtime) {
    this.#client = client;
    this.#objects = client.resource(nodes);
    this.#endpoint = endpoint;
    this.#events = events;
    this.#runtime = runtime;
    this.cache = new Informer(this.#objects, { ...runtime, labelSelector: NODE_SELECTOR });
  }

  /** Unlike the cache, it does not show a node for a moment after we have removed it. */
  get(name: string): Node | undefined {
    const node = this.cache.get(name);
    return node && !this.#removed.has(node) ? node : undefined;
  }

  /** As an elected pod's constraints see it, with every label under its own key. Never write it back. */
  forPlacement(name: string): Node | undefined {
    const node = this.cache.get(name);
    return node && { ...node, metadata: { ...node.metadata, labels: withTrueKeys(node.metadata.labels) } };
  }

  /** Without a health, its status stays as it is. */
  async keep(target: AnyTarget, health: Health | undefined, summary: ClusterSummary | undefined): Promise<void> {
    this.#home ??= new HomeCluster(this.#client, this.#runtime);
    await this.#home.synced;
    let node = await this.#register(target, summary, this.#home);
    const status = health && this.#statusOf(node, health, sizeOf(target) ?? summary);
    if (status) node = await writeStatus(this.#objects, this.cache, node, status);
    await this.#renewLease(node);
  }

  /** For a Target that is being deleted, so that nothing lands on its node while that drains. */
  async cordon(name: string): Promise<void> {
    const node = this.get(name);
    if (!node || node.spec?.unschedulable) return;
    const metadata = { ...node.metadata, annotations: { ...node.metadata.annotations, [CORDON_ANNOTATION]: "true" } };
    this.cache.observe(await this.#objects.update({ ...node, metadata, spec: { ...node.spec, unschedulable: true } }));
  }

  async remove(name: string): Promise<void> {
    const node = this.get(name);
    if (!node) return;
    await this.#client.resource(leases, NODE_LEASE_NAMESPACE).delete(name);
    await this.#objects.delete(name, { uid: node.metadata.uid });
    this.#removed.add(node);
    this.#renewedAtMs.delete(name);
  }

  async #register(target: AnyTarget, summary: ClusterSummary | undefined, home: HomeCluster): Promise<Node> {
    const name = nodeNameOf(target);
    const stored = this.cache.get(name) ?? (await this.#objects.get(name));
    const ourKeys = stored?.metadata.annotations?.[LABELS_ANNOTATION]?.split(",");
    if (stored && !ourKeys) throw new NodeNameTaken(`there is already a node named ${name}`);
    const shared = await this.#sharedLabels(target, summary, stored);
    const ours = labelsFor(target, shared, (key) => home.labels.has(key));
    const theirs = Object.entries(stored?.metadata.labels ?? {}).filter(([key]) => !ourKeys?.includes(key));
    const taints = stored?.spec?.taints ?? [];
    const taint = { key: VIRTUAL_NODE_TAINT, value: "clustercontroller", effect: "NoSchedule" };
    const isTainted = taints.some(({ key, effect }) => key === taint.key && effect === taint.effect);
    const cordons = target.spec.unschedulable === true;
    const {
      [CORDON_ANNOTATION]: cordoned,
      [COST_ANNOTATION]: _cost,
      ...annotations
    } = stored?.metadata.annotations ?? {};
    const { unschedulable, ...spec } = stored?.spec ?? {};
    const wanted: Node = {
      ...stored,
      metadata: {
        ...stored?.metadata,
        name,
        labels: { ...Object.fromEntries(theirs), ...ours },
        annotations: {
          ...annotations,
          ...pricesOf(target),
          ...(cordons && { [CORDON_ANNOTATION]: "true" }),
          [LABELS_ANNOTATION]: Object.keys(ours).sort().join(),
          [SHARED_ANNOTATION]: JSON.stringify(shared),
          [TRACE_ANNOTATION]: traceOf(target),
        },
      },
      spec: {
        ...spec,
        ...((cordons || (unschedulable && !cordoned)) && { unschedulable: true }),
        taints: isTainted ? taints : [...taints, taint],
      },
    };
    if (stored && isDeepStrictEqual(stored, wanted)) return stored;
    const saved = await (stored ? this.#objects.update(wanted) : this.#objects.create(wanted));
    this.cache.observe(saved);
    return saved;
  }

  async #sharedLabels(target: AnyTarget, summary: ClusterSummary | undefined, node: Node | undefined): Promise<Labels> {
    const published = summary
      ? (summary.metadata.labels ?? {})
      : sharedSchema.parse(jsonOrUndefined(node?.metadata.annotations?.[SHARED_ANNOTATION] ?? ""));
    try {
      return await admitted(published, target.spec.excludedLabelsRegexp);
    } catch (error) {
      const message = `spec.excludedLabelsRegexp cannot be used, so it excludes every label: ${messageOf(error)}`;
      this.#events.record(target, "Warning", "InvalidRegexp", message.slice(0, 1000));
      return {};
    }
  }

  /** A target that cannot be reached keeps its last size. */
  #statusOf({ metadata, status }: Node, health: Health, summary: Size | undefined): Node["status"] {
    const now = timestamp(this.#runtime.clock.wallMs());
    const settled = (next: CoreCondition): CoreCondition => {
      const old = status?.conditions?.find(({ type }) => type === next.type);
      if (old?.status === next.status && old.reason === next.reason && old.message === next.message) return old;
      const lastTransitionTime = old?.status === next.status ? old.lastTransitionTime : now;
      return Object.assign({ lastHeartbeatTime: now }, next, { lastTransitionTime });
    };
    const ours = [
      settled({
        type: "Ready",
        status: health.ready ? "True" : "False",
        reason: health.reason,
        message: health.message,
      }),
      ...NO_TROUBLE.map((type) =>
        settled({ type, status: "False", reason: "VirtualNode", message: "the target's own nodes judge this" }),
      ),
    ];
    const theirs = status?.conditions?.filter(({ type }) => !ours.some((condition) => condition.type === type)) ?? [];
    const { host = metadata.name, port = 0 } = this.#endpoint ?? {};
    // An API server dials only the types that it is told to, and kubeadm leaves out InternalDNS.
    const addressTypes = isIP(host) ? ["InternalIP"] : ["InternalDNS", "Hostname"];
    return {
      ...status,
      ...(summary?.capacity && { capacity: summary.capacity, allocatable: summary.allocatable }),
      conditions: [...ours, ...theirs],
      addresses: addressTypes.map((type) => ({ type, address: host })),
      daemonEndpoints: { kubeletEndpoint: { Port: port } },
      nodeInfo: {
        ...(status?.nodeInfo as object),
        // Upgrades check every node for version skew.
        ...(this.#home?.version && { kubeletVersion: this.#home.version }),
        operatingSystem: "linux",
      },
    };
  }

  async #renewLease({ metadata: { name, uid = "" } }: Node): Promise<void> {
    const { clock } = this.#runtime;
    if (clock.monotonicMs() - (this.#renewedAtMs.get(name) ?? Number.NEGATIVE_INFINITY) < RENEW_EVERY_MS * 0.8) return;
    await this.#client.resource(leases, NODE_LEASE_NAMESPACE).apply(nodeLease(name, uid, clock.wallMs()));
    this.#renewedAtMs.set(name, clock.monotonicMs());
  }
}

type Size = Pick<ClusterSummary, "capacity" | "allocatable">;

/** In canonical form, as the API server will give it back. */
function sizeOf({ spec }: AnyTarget): Size | undefined {
  const size = spec.resources && resourceListOf(amountsOf({ cpu: 0, memory: 0, pods: 0, ...spec.resources }));
  return size && { capacity: size, allocatable: size };
}

function pricesOf({ spec }: AnyTarget): Record<string, string> {
  return spec.cost ? { [COST_ANNOTATION]: JSON.stringify(spec.cost) } : {};
}
