import { type DelegatePod, delegatePods } from "../../api/delegate-pod.ts";
import { type Condition, condition, findCondition } from "../../api/meta.ts";
import { LEAVE_ANNOTATION } from "../../api/peering.ts";
import { clusterTargets, TARGET_FINALIZER, targets } from "../../api/target.ts";
import { nodeNameOf } from "../../api/virtual-node.ts";
import type { Pod } from "../../api/workloads.ts";
import { endDelegate } from "../../kube/delegate-lifeline.ts";
import type { Events } from "../../kube/events.ts";
import { hasFinalizer, setFinalizer } from "../../kube/finalizers.ts";
import { Informer } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { writeStatus } from "../../kube/status.ts";
import { timestamp } from "../../runtime/clock.ts";
import { entry } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/errors.ts";
import { Listeners } from "../../runtime/listeners.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { Drain, drainSecondsOf, FAREWELL_MS, patienceMsFor, type Waiting } from "./drain.ts";
import { type Health, OTHER_CLUSTER, type Remote } from "./remote.ts";
import { Remotes, type RemotesOptions } from "./remotes.ts";
import { hadDelegate } from "./source-pods.ts";
import { Sweeper } from "./sweeper.ts";
import { type AnyTarget, takesNamespace } from "./target-spec.ts";
import { vanishedTargetOf } from "./target-trace.ts";
import { delegateNameOf } from "./template.ts";
import { Trails } from "./trails.ts";
import { NodeNameTaken, RENEW_EVERY_MS, type VirtualNodes } from "./virtual-nodes.ts";

const DRAINING = "Draining";
const WHY = {
  deleted: "the Target is being deleted",
  narrowed: "the Target has given up a namespace, or a part of its offer has ended",
  moved: "the Target now leads to another cluster",
};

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
  /** When a deleted Target was first seen to have no pod left. */
  readonly #emptySinceMs = new Map<string, number>();
  /** The nodes that may have pods of a namespace that their Target has given up. */
  readonly #narrowed = new Set<string>();
  readonly #drain: Drain;
  readonly #trails: Trails;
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
    this.#drain = new Drain(client, options.events, runtime.clock);
    const trails = new Trails(client, options.namespace, runtime);
    this.#trails = trails;
    this.#remotes = new Remotes(
      options,
      {
        trailOf: (node) => trails.followed.get(node),
        review: (node) => this.#queue.add(node),
        onChange: () => this.onChange.emit(),
        onDelegate: (node, delegate) => this.onDelegate.emit(node, delegate),
      },
      runtime,
    );
    new Sweeper({ client, trails, remotes: this.#remotes }, runtime);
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
    this.synced = Promise.all([trails.loaded, ...[...caches, nodes.cache].map((cache) => cache.whenSynced())]);
    this.synced.then(
      () => {
        for (const node of trails.followed.keys()) this.#queue.add(node);
      },
      () => {},
    );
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

  /** The node has a pod of a namespace that its Target no longer takes, or one that the target has asked to leave. */
  noteUnwelcome(node: string): void {
    if (this.#narrowed.has(node)) return;
    this.#narrowed.add(node);
    this.#queue.add(node);
  }

  async #reconcile(node: string): Promise<void> {
    await this.synced;
    let target = this.get(node)?.target;
    if (!target?.metadata.deletionTimestamp) this.#emptySinceMs.delete(node);
    if (!target) {
      this.#remotes.close(node);
      this.#narrowed.delete(node);
      await this.#release(node);
      return this.#trails.leave(node);
    }
    const { deletionTimestamp } = target.metadata;
    if (!deletionTimestamp) target = await this.#setFinalizer(target, "present");
    const health = this.#remotes.connect(node, target);
    if (health === OTHER_CLUSTER) await this.#trails.stray(node);
    if (deletionTimestamp) return this.#leave(node, target, health);
    this.#queue.addAfter(node, RENEW_EVERY_MS);
    if (health?.ready) await this.#keepTrail(node, target);
    try {
      await this.#options.nodes.keep(target, health, this.#remotes.get(node)?.summary);
    } catch (error) {
      if (!(error instanceof NodeNameTaken)) throw error;
      return this.#show(target, node, { ready: false, reason: "NodeNameTaken", message: error.message }, undefined);
    }
    if (health === OTHER_CLUSTER) await this.#move(node, target);
    else if (health) await this.#show(target, node, health, await this.#narrow(node, target));
  }

  /** Evicts the pods of the namespaces that it has given up, and those that the target has asked to leave. */
  async #narrow(node: string, target: AnyTarget): Promise<Waiting | undefined> {
    if (!this.#narrowed.has(node) && !findCondition(target.status?.conditions, DRAINING)) return undefined;
    const bound = await this.#drain.podsOn(node);
    const isUnwelcome = (pod: Pod): boolean => {
      const delegate = this.#remotes.get(node)?.delegate(pod.metadata.namespace, delegateNameOf(pod, node));
      return !takesNamespace(target, pod.metadata.namespace) || !!delegate?.metadata.annotations?.[LEAVE_ANNOTATION];
    };
    const unwelcome = bound.filter((pod) => hadDelegate(pod) && isUnwelcome(pod));
    if (unwelcome.length === 0) this.#narrowed.delete(node);
    const waiting = await this.#drain.evict(unwelcome, { why: WHY.narrowed, forceAtMs: this.#forceAtMs(target) });
    // They stop only when their cluster answers, and until then the heartbeat's turns will do.
    if (waiting && this.#remotes.get(node)?.isUsable) this.#queue.addAfter(node, waiting.lookAgainMs);
    return waiting;
  }

  /** The node stands for the new cluster only once it has no pod of the first. */
  async #move(node: string, target: AnyTarget): Promise<void> {
    const waiting = await this.#empty(node, WHY.moved, this.#forceAtMs(target), true);
    await this.#show(target, node, OTHER_CLUSTER, waiting);
    if (!waiting) await this.#trails.leave(node);
  }

  /** Its pods get to stop gracefully if the target answers. If it does not, they are released all the same. */
  async #leave(node: string, target: AnyTarget, health: Health | undefined): Promise<void> {
    const { nodes } = this.#options;
    const isHeld = hasFinalizer(target, TARGET_FINALIZER);
    if (!isHeld && !nodes.get(node)) return this.#trails.leave(node);
    const remote = this.#remotes.get(node);
    await nodes.cordon(node);
    // Or the node would be taken for dead while a budget holds its pods.
    if (isHeld && nodes.get(node))
      await nodes.keep({ ...target, spec: { ...target.spec, unschedulable: true } }, health, remote?.summary);
    // To remove the finalizer by hand is to ask for no more waiting.
    const waiting = await this.#empty(node, WHY.deleted, isHeld ? this.#forceAtMs(target) : 0, health?.ready === false);
    if (waiting) {
      if (!this.#trails.followed.has(node)) await this.#keepTrail(node, target);
      const deleting = { ready: false, reason: "Deleting", message: waiting.message };
      if (isHeld) await this.#show(target, node, health?.ready === false ? health : deleting, waiting);
      return;
    }
    const trouble = await this.#endDelegates(remote, health);
    if (trouble) {
      const nowMs = this.#runtime.clock.monotonicMs();
      const sinceMs = entry(this.#emptySinceMs, node, () => nowMs);
      if (health?.ready !== false && nowMs - sinceMs < FAREWELL_MS) return this.#queue.addAfter(node, 250);
      // Whoever may write a node can make up a vanished Target, and must learn nothing of the Secret that it names.
      if (this.#trails.followed.has(node)) this.#warnOfLeftovers(target, remote, isHeld ? trouble : "it is gone");
    }
    await this.#trails.leave(node, !trouble);
    await this.#release(node);
    await this.#setFinalizer(target, "absent");
  }

  /** Pods that never had a delegate are not waited for: a DaemonSet would put its own back for ever. */
  async #empty(node: string, why: string, forceAtMs: number, isCutOff: boolean): Promise<Waiting | undefined> {
    const drain = this.#drain;
    const sent = (await drain.podsOn(node)).filter(hadDelegate);
    await drain.release(
      sent.filter((pod) => patienceMsFor(pod, isCutOff, this.#runtime.clock.wallMs()) <= 0),
      why,
    );
    const waiting = await drain.evict(sent, { why, forceAtMs });
    if (waiting) this.#queue.addAfter(node, waiting.lookAgainMs);
    return waiting;
  }

  /** Says why some may be left, if so. */
  async #endDelegates(remote: Remote | undefined, health: Health | undefined): Promise<string | undefined> {
    if (!remote?.isUsable) return health?.message ?? "it has not answered";
    const left = remote.delegates();
    try {
      for (const delegate of left.filter(({ metadata }) => !metadata.deletionTimestamp)) {
        const objects = remote.client.resource(delegatePods, delegate.metadata.namespace);
        await endDelegate(objects.within({ timeoutMs: FAREWELL_MS }), delegate);
      }
    } catch (error) {
      return messageOf(error);
    }
    return left.length > 0 || remote.isCreating ? "they have not ended" : undefined;
  }

  #warnOfLeftovers(target: AnyTarget, remote: Remote | undefined, trouble: string): void {
    const count = remote?.delegates().length;
    const what = `DelegatePods${count ? ` of ${count} pod(s)` : ""} may be left in the target`;
    const message = `${what} (${trouble}); they are ended when it answers`;
    this.#runtime.log.warn({ target: target.metadata.name }, message);
    this.#options.events.record(target, "Warning", "DelegatesLeft", message);
  }

  /** Nothing will finish deleting the pods of a node that has no Target, so that is done here. */
  async #release(node: string): Promise<void> {
    if (!this.#options.nodes.get(node)) return;
    await this.#drain.release(await this.#drain.podsOn(node), WHY.deleted);
    await this.#options.nodes.remove(node);
  }

  /** A failure must not cost the node its heartbeat. The next turn tries again. */
  async #keepTrail(node: string, target: AnyTarget): Promise<void> {
    const trail = this.#remotes.trailOf(node, target);
    if (!trail) return;
    await this.#trails.follow(trail).catch((error: unknown) => {
      this.#runtime.log.warn({ node, cause: messageOf(error) }, "cannot store the way to a target");
    });
  }

  /** It counts from a stored time, so a restart does not begin the grace anew. */
  #forceAtMs(target: AnyTarget): number {
    const since =
      target.metadata.deletionTimestamp ?? findCondition(target.status?.conditions, DRAINING)?.lastTransitionTime;
    const { seconds } = drainSecondsOf(target);
    return seconds === 0 ? 0 : Date.parse(since ?? timestamp(this.#runtime.clock.wallMs())) + seconds * 1000;
  }

  async #show(target: AnyTarget, virtualNode: string, health: Health, waiting: Waiting | undefined): Promise<void> {
    const now = timestamp(this.#runtime.clock.wallMs());
    const observedGeneration = target.metadata.generation;
    const shown = (type: string, isTrue: boolean, reason: string, message: string): Condition =>
      condition(
        target.status?.conditions,
        { type, status: isTrue ? "True" : "False", reason, message, observedGeneration },
        now,
      );
    const conditions = [shown("Ready", health.ready, health.reason, health.message)];
    const { problem } = drainSecondsOf(target);
    if (waiting)
      conditions.push(shown(DRAINING, true, waiting.reason, waiting.message + (problem ? ` (${problem})` : "")));
    await writeStatus(this.#objectsOf(target), this.#cacheOf(target), target, { virtualNode, conditions });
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
