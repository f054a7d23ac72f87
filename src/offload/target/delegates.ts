import {
  DELEGATE_FINALIZER,
  DELEGATE_LABEL,
  type DelegateEvent,
  type DelegatePod,
  type DelegateStatus,
  delegatePods,
  hasRunItsCourse,
} from "../../api/delegate-pod.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { Allowance } from "../../api/source.ts";
import { isFinished, isReady, type Pod, pods } from "../../api/workloads.ts";
import type { KubeClient } from "../../kube/client.ts";
import { asMeant, endDelegate } from "../../kube/delegate-lifeline.ts";
import { ApiError, isConflict, isTransient } from "../../kube/errors.ts";
import { hasFinalizer, setFinalizer } from "../../kube/finalizers.ts";
import { Informer } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { ignoreNotFound, writeStatus } from "../../kube/status.ts";
import { type Clock, timestamp } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Copies } from "./copies.ts";
import { statusOf, withReady } from "./delegate-status.ts";
import { editOf, takesEdits, withApplied } from "./edits.ts";
import { PodEvents } from "./pod-events.ts";
import { Quota } from "./quota.ts";
import type { SourceIndex } from "./source-index.ts";
import { isSystemNamespace, podFor, Refusal } from "./vetting.ts";

/** A quota may free up, or a service account appear. */
const RECONSIDER_MS = 10_000;
const RECONSIDER_EDIT_MS = 60_000;
/** A source chooses its pods' grace period, but not how long they stay once its Source, or their DelegatePod, is gone. */
export const UNWELCOME_GRACE_SECONDS = 30;

interface DelegatesOptions {
  client: KubeClient;
  sources: SourceIndex;
  copies: Copies;
  /** The daemon's own name in its API server, and its namespace. */
  user: string;
  namespace: string;
}

/** In the target: checks each DelegatePod, runs its pod once, and shows that pod's status on it. */
export class Delegates {
  readonly cache: Informer<DelegatePod>;
  readonly pods: Informer<Pod>;
  readonly #options: DelegatesOptions;
  readonly #clock: Clock;
  readonly #objects: Objects<DelegatePod>;
  readonly #quota: Quota;
  readonly #queue: WorkQueue;
  readonly #events: PodEvents;
  readonly #synced: Promise<unknown>;

  constructor(options: DelegatesOptions, runtime: Runtime) {
    const { client, sources, copies } = options;
    this.#options = options;
    this.#clock = runtime.clock;
    this.#objects = client.resource(delegatePods);
    this.cache = new Informer(this.#objects, { ...runtime, keep: asMeant });
    this.pods = new Informer(client.resource(pods), { ...runtime, labelSelector: DELEGATE_LABEL });
    this.#quota = new Quota(client, this.cache, this.pods);
    this.#queue = new WorkQueue({
      ...runtime,
      name: "delegates",
      concurrency: 16,
      reconcile: (key) => this.#reconcile(key),
    });
    this.#events = new PodEvents(client, this.pods, (key, delayMs) => this.#queue.addAfter(key, delayMs), runtime);
    this.#synced = Promise.all([
      this.cache.whenSynced(),
      this.pods.whenSynced(),
      sources.whenSynced(),
      copies.whenSynced(),
    ]);
    this.#synced.catch(() => {});
    const add = (key: string): void => this.#queue.add(key);
    this.cache.onChange(add);
    this.pods.onChange(add);
    copies.onChange.add(add);
    sources.onChange(() => this.cache.keys().forEach(add));
  }

  async #reconcile(key: string): Promise<void> {
    await this.#synced;
    const delegate = this.cache.get(key);
    const found = this.pods.get(key);
    const owner = found?.metadata.ownerReferences?.find(({ kind }) => kind === delegatePods.kind);
    if (found && owner && owner.uid !== delegate?.metadata.uid) return this.#collectOrphan(found, owner.uid);
    const pod = owner && found;
    if (!delegate) return this.#options.copies.sync(key, undefined);
    if (delegate.metadata.deletionTimestamp) return this.#finish(key, delegate, pod);

    const allowance = this.#allowanceOf(delegate);
    const hadPod = delegate.status?.phase === "Accepted" || delegate.status?.phase === "Evicted";
    if ((pod || hadPod) && allowance instanceof Refusal) {
      await endDelegate(this.#delegatesOf(delegate), delegate);
    } else if (pod && !(allowance instanceof Refusal)) {
      const refusals = await this.#edit(key, pod, delegate, allowance);
      const counted = await this.#count(pod, delegate);
      await this.#show(counted, statusOf(pod, counted, [...this.#events.of(pod, delegate), ...refusals]));
      await this.#options.copies.sync(key, delegate);
    } else if (hadPod) {
      if (!hasRunItsCourse(delegate)) await this.#show(delegate, { ...delegate.status, phase: "Evicted" });
    } else {
      await this.#start(key, delegate, allowance);
    }
  }

  #allowanceOf({ metadata: { namespace = "" }, spec }: DelegatePod): Allowance | "local" | Refusal {
    if (spec.local && spec.user === this.#options.user) return "local";
    if (isSystemNamespace(namespace, this.#options.namespace)) return new Refusal(`${namespace} is a system namespace`);
    const allowance = this.#options.sources.allowanceOf(spec.user, namespace);
    return allowance ?? new Refusal(`no Source lets ${spec.user} into namespace ${namespace}`);
  }

  async #start(key: string, delegate: DelegatePod, allowance: Allowance | "local" | Refusal): Promise<void> {
    try {
      if (allowance instanceof Refusal) {
        // It may have got as far as its copies while it had a Source.
        await this.#options.copies.sync(key, undefined);
        throw allowance;
      }
      const pod = withApplied(podFor(delegate, allowance), delegate.spec.template);
      await this.#options.copies.sync(key, delegate);
      // This also queues the next turn, which shows its status.
      const create = async (): Promise<void> => this.pods.observe(await this.#podsOf(delegate).create(pod));
      const limit = allowance === "local" ? undefined : allowance.resources;
      await (limit ? this.#quota.admit(pod, delegate.spec.user, limit, create) : create());
    } catch (error) {
      const isRefusal = error instanceof ApiError && !isTransient(error) && error.status !== 401;
      if (!(error instanceof Refusal || isRefusal)) throw error;
      // Our own pod may be missing from the cache only for a moment, as after a lost answer.
      if (isConflict(error) && (await this.#hasPod(delegate))) throw error;
      await this.#show(delegate, { phase: "Refused", message: error.message.slice(0, 2000) });
      this.#queue.addAfter(key, RECONSIDER_MS);
    }
  }

  /** Gives what the source should hear of it. An edit that fails never holds up the pod's status. */
  async #edit(key: string, pod: Pod, delegate: DelegatePod, allowance: Allowance | "local"): Promise<DelegateEvent[]> {
    const { name, resourceVersion, deletionTimestamp } = pod.metadata;
    if (deletionTimestamp || isFinished(pod)) return [];
    const warning = (message: string): DelegateEvent[] => [{ type: "Warning", reason: "NotEdited", message }];
    try {
      const { patch, asNew, withheld } = editOf(pod, delegate, allowance);
      if (patch && asNew && allowance !== "local") await this.#askAdmission(asNew);
      if (patch)
        this.pods.observe(
          await this.#podsOf(pod).patch(name, { ...patch, metadata: { ...patch.metadata, resourceVersion } }),
        );
      return withheld.length > 0 ? warning(`the target has set ${withheld.join(", ")} itself`) : [];
    } catch (error) {
      if (isConflict(error)) throw error;
      if (!(error instanceof Refusal))
        this.#queue.addAfter(key, isTransient(error) ? RECONSIDER_MS : RECONSIDER_EDIT_MS);
      return takesEdits(pod) ? warning(`the target refused the edit: ${messageOf(error)}`) : [];
    }
  }

  /** Many a policy judges only new pods. Quota is judged last, and the pod has its share and its name already. */
  async #askAdmission(pod: Pod): Promise<void> {
    const path = `/api/v1/namespaces/${pod.metadata.namespace}/pods?dryRun=All`;
    try {
      await this.#options.client.json({ method: "POST", path, body: pod });
    } catch (error) {
      const overQuota = `pods "${pod.metadata.name}" is forbidden: exceeded quota: `;
      if (!isConflict(error) && !(error instanceof ApiError && error.message.startsWith(overQuota))) throw error;
    }
  }

  /**
   * With `self`, a budget selects both a pod and its delegate. A delegate that is expected exactly while it is healthy
   * cancels out. This comes before the status, whose arrival on the source pod has the budget worked out again.
   */
  async #count(pod: Pod, delegate: DelegatePod): Promise<DelegatePod> {
    const replicas = isReady(pod) ? 1 : 0;
    // An older CRD has no such field. An evicted delegate must weigh on the budget until its source pod does.
    const isRight = (delegate.spec.replicas ?? replicas) === replicas || pod.metadata.deletionTimestamp;
    if (isRight || this.#allowanceOf(delegate) !== "local") return delegate;
    const { name, resourceVersion } = delegate.metadata;
    const saved = await this.#delegatesOf(delegate).patch(name, { metadata: { resourceVersion }, spec: { replicas } });
    this.cache.observe(saved);
    return asMeant(saved);
  }

  async #hasPod(delegate: DelegatePod): Promise<boolean> {
    const pod = await this.#podsOf(delegate).get(delegate.metadata.name);
    return !!pod?.metadata.ownerReferences?.some(({ uid }) => uid === delegate.metadata.uid);
  }

  async #finish(key: string, delegate: DelegatePod, pod: Pod | undefined): Promise<void> {
    if (pod) {
      const isWelcome = !(this.#allowanceOf(delegate) instanceof Refusal);
      await this.#stop(pod, delegate.spec.gracePeriodSeconds, isWelcome);
      await this.#show(delegate, statusOf(pod, delegate, delegate.status?.events ?? []));
      return;
    }
    if (!hasFinalizer(delegate, DELEGATE_FINALIZER) || (await this.#hasPod(delegate))) return;
    await this.#options.copies.sync(key, undefined);
    // An update could round a large number in the spec, which only its source may change.
    const objects = this.#delegatesOf(delegate);
    await setFinalizer(objects, this.cache, delegate, DELEGATE_FINALIZER, "absent", "patch").catch(ignoreNotFound);
  }

  /** Two caches can disagree for a moment, so the API server has the last word before anything is deleted. */
  async #collectOrphan(pod: Pod, ownerUid: string): Promise<void> {
    if ((await this.#delegatesOf(pod).get(pod.metadata.name))?.metadata.uid === ownerUid) return;
    await this.#stop(pod, undefined, false);
  }

  /** Deletes the pod, or shortens a deletion that would let an unwelcome one stay too long. */
  async #stop(pod: Pod, askedSeconds: number | undefined, isWelcome: boolean): Promise<void> {
    const { name, uid, deletionTimestamp, deletionGracePeriodSeconds = askedSeconds } = pod.metadata;
    const overstays =
      !isWelcome &&
      Number(deletionGracePeriodSeconds ?? pod.spec.terminationGracePeriodSeconds) > UNWELCOME_GRACE_SECONDS;
    const gracePeriodSeconds = overstays ? UNWELCOME_GRACE_SECONDS : askedSeconds;
    if (!deletionTimestamp || overstays) await this.#podsOf(pod).delete(name, { uid, gracePeriodSeconds });
  }

  async #show(delegate: DelegatePod, shown: DelegateStatus): Promise<void> {
    const status = withReady(shown, delegate.status, timestamp(this.#clock.wallMs()));
    await writeStatus(this.#objects, this.cache, delegate, status).catch(ignoreNotFound);
  }

  #podsOf({ metadata }: KubeObject): Objects<Pod> {
    return this.#options.client.resource(pods, metadata.namespace);
  }

  #delegatesOf({ metadata }: KubeObject): Objects<DelegatePod> {
    return this.#options.client.resource(delegatePods, metadata.namespace);
  }
}
