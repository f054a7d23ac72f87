import { GROUP } from "../../api/kind.ts";
import { SCHEDULER_NAME } from "../../api/target.ts";
import { isFinished, type Pod, pods } from "../../api/workloads.ts";
import { type Amounts, addTo } from "../../kube/amounts.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer, keyOf } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { podRequests } from "../../kube/pod-requests.ts";
import { Scope } from "../../kube/scope.ts";
import { writeStatus } from "../../kube/status.ts";
import { entry } from "../../runtime/collections.ts";
import { Listeners } from "../../runtime/listeners.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { isElected } from "./template.ts";

/** The virtual node that is being asked to take a pod. It is stored before the delegate is made. */
export const CANDIDATE_ANNOTATION = `${GROUP}/candidate`;

/** The one virtual node where a pod may have a delegate. */
export function nodeOf({ metadata, spec }: Pod): string | undefined {
  return spec.nodeName || metadata.annotations?.[CANDIDATE_ANNOTATION];
}

/** Of a bound pod. */
export function hadDelegate(pod: Pod): boolean {
  return pod.status?.startTime !== undefined || (isElected(pod) && !!pod.metadata.annotations?.[CANDIDATE_ANNOTATION]);
}

/** The pods that are elected, and those that another scheduler has bound to a virtual node. No other pod is watched. */
export class SourcePods {
  readonly onChange = new Listeners<[key: string, previous: Pod | undefined]>();
  readonly #client: KubeClient;
  readonly #runtime: Runtime;
  readonly #elected: Informer<Pod>;
  readonly #byNode = new Map<string, { cache: Informer<Pod>; scope: Scope }>();
  readonly #pods = new Map<string, Pod>();
  readonly #requested = new Map<string, Amounts>();

  constructor(client: KubeClient, runtime: Runtime) {
    this.#client = client;
    this.#runtime = runtime;
    this.#elected = this.#follow(`spec.schedulerName=${SCHEDULER_NAME}`, runtime.signal);
  }

  whenSynced(): Promise<void> {
    return this.#elected.whenSynced();
  }

  get(key: string): Pod | undefined {
    return this.#pods.get(key);
  }

  keys(): string[] {
    return [...this.#pods.keys()];
  }

  /** By the pods that are bound to this node, or being placed there. */
  requestedOn(node: string): Amounts {
    return this.#requested.get(node) ?? new Map();
  }

  /** Follows the pods of exactly these nodes. */
  setNodes(nodes: readonly string[]): void {
    for (const [node, { cache, scope }] of this.#byNode) {
      if (nodes.includes(node)) continue;
      scope.abort();
      this.#byNode.delete(node);
      for (const pod of cache.values()) this.#set(keyOf(pod), undefined, pod);
    }
    for (const node of nodes.filter((name) => !this.#byNode.has(name))) {
      const scope = new Scope(this.#runtime.signal);
      const cache = this.#follow(`spec.nodeName=${node},spec.schedulerName!=${SCHEDULER_NAME}`, scope.signal);
      this.#byNode.set(node, { cache, scope });
    }
  }

  objectsOf(namespace: string | undefined): Objects<Pod> {
    return this.#client.resource(pods, namespace);
  }

  writeStatus(pod: Pod, status: Pod["status"]): Promise<Pod> {
    return writeStatus(this.objectsOf(pod.metadata.namespace), this, pod, status);
  }

  /** Takes in the answer to a write of ours. */
  observe(pod: Pod): Pod {
    const cache =
      pod.spec.schedulerName === SCHEDULER_NAME ? this.#elected : this.#byNode.get(pod.spec.nodeName ?? "")?.cache;
    cache?.observe(pod);
    return pod;
  }

  async bind({ metadata: { namespace, name, uid, resourceVersion } }: Pod, node: string): Promise<void> {
    await this.#client.json({
      method: "POST",
      path: `/api/v1/namespaces/${namespace}/pods/${name}/binding`,
      body: {
        apiVersion: "v1",
        kind: "Binding",
        metadata: { name, uid, resourceVersion },
        target: { kind: "Node", name: node },
      },
    });
  }

  #follow(fieldSelector: string, signal: AbortSignal): Informer<Pod> {
    const cache = new Informer(this.#client.resource(pods), { ...this.#runtime, signal, fieldSelector });
    cache.onChange((key, current, previous) => this.#set(key, current, previous));
    return cache;
  }

  #set(key: string, current: Pod | undefined, previous: Pod | undefined): void {
    const held = this.#pods.get(key);
    // A pod of the same name may have come already, through another cache.
    if (!current && held?.metadata.uid !== previous?.metadata.uid) return;
    this.#count(held, -1n);
    this.#count(current, 1n);
    if (current) this.#pods.set(key, current);
    else this.#pods.delete(key);
    this.onChange.emit(key, held);
  }

  #count(pod: Pod | undefined, sign: 1n | -1n): void {
    const node = pod && !isFinished(pod) ? nodeOf(pod) : undefined;
    if (!pod || node === undefined) return;
    const requested = entry(this.#requested, node, () => new Map());
    if (addTo(requested, podRequests(pod), sign).size === 0) this.#requested.delete(node);
  }
}
