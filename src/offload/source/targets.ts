import { type DelegatePod, delegatePods } from "../../api/delegate-pod.ts";
import { condition } from "../../api/meta.ts";
import { clusterTargets, TARGET_FINALIZER, targets } from "../../api/target.ts";
import { nodeNameOf } from "../../api/virtual-node.ts";
import { type Pod, pods } from "../../api/workloads.ts";
import { endDelegate } from "../../kube/delegate-lifeline.ts";
import type { Events } from "../../kube/events.ts";
import { hasFinalizer, setFinalizer } from "../../kube/finalizers.ts";
import { Informer } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { writeStatus } from "../../kube/status.ts";
import { timestamp } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { Listeners } from "../../runtime/listeners.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Health, Remote } from "./remote.ts";
import { Remotes, type RemotesOptions } from "./remotes.ts";
import type { AnyTarget } from "./target-spec.ts";
import { vanishedTargetOf } from "./target-trace.ts";
import { NodeNameTaken, RENEW_EVERY_MS, type VirtualNodes } from "./virtual-nodes.ts";

/** How long a deleted Target waits for a cluster that does not answer. */
const FAREWELL_MS = 10_000;

export interface TargetsOptions extends RemotesOptions {
  nodes: VirtualNodes;
  events: Events;
}

/** A Target and the session with it, if there is one. */
export interface Destination {
  node: string;
  target: AnyTarget;
  remote: Remote | undefined;
}

/** Keeps a session and a virtual node for each Target and ClusterTarget. Their key is the name of that node. */
export class Targets {
  /** A Target has come, gone, or changed in health. */
  readonly onChange = new Listeners();
  readonly onDelegate = new Listeners<[node: string, delegate: DelegatePod]>();
  readonly synced: Promise<unknown>;
  readonly #options: TargetsOptions;
  readonly #runtime: Runtime;
  readonly #caches: Record<"targets" | "clusterTargets", Informer<AnyTarget>>;
  readonly #targets = new Map<string, AnyTarget>();
  readonly #leavingSinceMs = new Map<string, number>();
  readonly #remotes: Remotes;
  readonly #queue: WorkQueue;

  constructor(options: TargetsOptions, runtime: Runtime) {
    const { client, nodes } = options;
    this.#options = options;
    this.#runtime = runtime;
    this.#queue = new WorkQueue({
      ...runtime,
      name: "targets",
      concurrency: 8,
      reconcile: (node) => this.#reconcile(node),
    });
    this.#remotes = new Remotes(
      options,
      {
        review: (node) => this.#queue.add(node),
        onChange: () => this.onChange.emit(),
        onDelegate: (node, delegate) => this.onDelegate.emit(node, delegate),
      },
      runtime,
    );
    this.#caches = {
      targets: new Informer(client.resource<AnyTarget>(targets), runtime),
      clusterTargets: new Informer(client.resource<AnyTarget>(clusterTargets), runtime),
    };
    const caches = Object.values(this.#caches);
    for (const cache of caches) {
      cache.onChange((_key, current, previous) => {
        const target = current ?? previous;
        if (!target) return;
        const node = nodeNameOf(target);
        if (current) this.#targets.set(node, current);
        else this.#targets.delete(node);
        this.#queue.add(node);
        if (current?.metadata.generation !== previous?.metadata.generation) this.onChange.emit();
      });
    }
    nodes.cache.onChange((node, current, previous) => {
      this.#queue.add(node);
      if (!this.#targets.has(node) && !(current && previous)) this.onChange.emit();
    });
    this.synced = Promise.all([...caches, nodes.cache].map((cache) => cache.whenSynced()));
    this.synced.catch(() => {});
  }

  /** A Target that has vanished counts as being deleted for as long as its node is there. */
  get(node: string): Destination | undefined {
    const stored = this.#options.nodes.get(node);
    const target = this.#targets.get(node) ?? (stored && vanishedTargetOf(stored));
    return target && { node, target, remote: this.#remotes.get(node) };
  }

  all(): Destination[] {
    const names = new Set([...this.#targets.keys(), ...this.#options.nodes.cache.keys()]);
    return [...names].flatMap((node) => this.get(node) ?? []);
  }

  async #reconcile(node: string): Promise<void> {
    await this.synced;
    let target = this.get(node)?.target;
    if (!target?.metadata.deletionTimestamp) this.#leavingSinceMs.delete(node);
    if (!target) {
      this.#remotes.close(node);
      await this.#release(node);
      return;
    }
    const { deletionTimestamp } = target.metadata;
    if (!deletionTimestamp) target = await this.#setFinalizer(target, "present");
    let health = this.#remotes.connect(node, target);
    if (deletionTimestamp) return this.#leave(node, target, health);
    this.#queue.addAfter(node, RENEW_EVERY_MS);
    try {
      await this.#options.nodes.keep(target, health, this.#remotes.get(node)?.summary);
    } catch (error) {
      if (!(error instanceof NodeNameTaken)) throw error;
      health = { ready: false, reason: "NodeNameTaken", message: error.message };
    }
    if (health) await this.#show(target, node, health);
  }

  /** Its pods get to stop gracefully if the target answers. If it does not, they are released all the same. */
  async #leave(node: string, target: AnyTarget, health: Health | undefined): Promise<void> {
    const { clock, log } = this.#runtime;
    const isHeld = hasFinalizer(target, TARGET_FINALIZER);
    if (!isHeld && !this.#options.nodes.get(node)) return;
    const sinceMs = this.#leavingSinceMs.get(node) ?? clock.monotonicMs();
    this.#leavingSinceMs.set(node, sinceMs);
    const remote = this.#remotes.get(node);
    await this.#options.nodes.cordon(node);
    const bound = await this.#podsOn(node);
    for (const pod of bound.filter(({ metadata }) => !metadata.deletionTimestamp)) await this.#delete(pod, undefined);
    const left = remote?.delegates() ?? [];
    const isPending = left.length > 0 || remote?.isCreating;
    let trouble = health?.ready ? undefined : (health?.message ?? "it has not answered");
    try {
      for (const delegate of left.filter(({ metadata }) => !metadata.deletionTimestamp)) {
        if (!remote?.isUsable) break;
        const objects = remote.client.resource(delegatePods, delegate.metadata.namespace);
        await endDelegate(objects.within({ timeoutMs: FAREWELL_MS }), delegate);
      }
    } catch (error) {
      trouble = messageOf(error);
    }
    const graceMs =
      Math.max(0, ...left.map(({ spec }) => Number(spec.template.spec.terminationGracePeriodSeconds ?? 0))) * 1000;
    const isHopeless = !remote && health !== undefined;
    const patienceMs = isHopeless ? 0 : FAREWELL_MS + (trouble ? 0 : graceMs);
    if (trouble || isPending) {
      if (clock.monotonicMs() - sinceMs < patienceMs) return this.#queue.addAfter(node, 250);
      const what = `DelegatePods of ${Math.max(bound.length, left.length)} pod(s) may be left in the target`;
      const cure = "delete them there, or delete its Source";
      const message = `${what} (${trouble ?? "they have not ended"}); ${cure}`;
      log.warn({ target: target.metadata.name }, message);
      // Whoever may write a node can make up a vanished Target, and must learn nothing of the Secret that it names.
      this.#options.events.record(target, "Warning", "DelegatesLeft", isHeld ? message : `${what}; ${cure}`);
    }
    await this.#release(node);
    await this.#setFinalizer(target, "absent");
  }

  /** Nothing will finish deleting the pods of a node that has no Target, so that is done here. */
  async #release(node: string): Promise<void> {
    if (!this.#options.nodes.get(node)) return;
    for (const pod of await this.#podsOn(node)) await this.#delete(pod, 0);
    await this.#options.nodes.remove(node);
  }

  #podsOn(node: string): Promise<Pod[]> {
    return this.#options.client.resource(pods).list({ fieldSelector: `spec.nodeName=${node}` });
  }

  #delete({ metadata: { namespace, name, uid } }: Pod, gracePeriodSeconds: number | undefined): Promise<boolean> {
    return this.#options.client.resource(pods, namespace).delete(name, { uid, gracePeriodSeconds });
  }

  async #show(target: AnyTarget, virtualNode: string, { ready, reason, message }: Health): Promise<void> {
    const next = {
      type: "Ready",
      status: ready ? "True" : "False",
      reason,
      message,
      observedGeneration: target.metadata.generation,
    } as const;
    const status = {
      virtualNode,
      conditions: [condition(target.status?.conditions, next, timestamp(this.#runtime.clock.wallMs()))],
    };
    await writeStatus(this.#objectsOf(target), this.#cacheOf(target), target, status);
  }

  #setFinalizer(target: AnyTarget, wanted: "present" | "absent"): Promise<AnyTarget> {
    return setFinalizer(this.#objectsOf(target), this.#cacheOf(target), target, TARGET_FINALIZER, wanted);
  }

  #cacheOf({ metadata }: AnyTarget): Informer<AnyTarget> {
    return metadata.namespace === undefined ? this.#caches.clusterTargets : this.#caches.targets;
  }

  #objectsOf({ metadata }: AnyTarget): Objects<AnyTarget> {
    return this.#options.client.resource<AnyTarget>(metadata.namespace === undefined ? clusterTargets : targets);
  }
}
