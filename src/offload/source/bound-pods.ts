import { type DelegatePod, delegatePods, hasRunItsCourse, lifelineOf } from "../../api/delegate-pod.ts";
import { LEAVE_ANNOTATION } from "../../api/peering.ts";
import { isFinished, type Pod, type PodStatus, VIRTUAL_NODE_TAINT } from "../../api/workloads.ts";
import { asMeant } from "../../kube/delegate-lifeline.ts";
import { isForbidden } from "../../kube/errors.ts";
import { keyOf } from "../../kube/informer.ts";
import { timestamp } from "../../runtime/clock.ts";
import { FilesTooLarge } from "../sealing.ts";
import { isUsable, NotTaken, RECALL_EVERY_MS, type Usable } from "./delegator.ts";
import { DISRUPTION, disruptedStatus, isDisrupted, patienceMsFor } from "./drain.ts";
import { shouldBeHome } from "./keep-home.ts";
import type { OffloadParts } from "./parts.ts";
import { finalStatus, mirroredStatus, remapped } from "./pod-status.ts";
import { hadDelegate } from "./source-pods.ts";
import { takesNamespace } from "./target-spec.ts";
import type { Destination } from "./targets.ts";
import { anchorOf, delegateNameOf, isElected, neverOffloaded } from "./template.ts";

const NEVER_ASKED = `it tolerates every taint, but does not ask to be offloaded; to ask, name the taint ${VIRTUAL_NODE_TAINT}`;
const ASK_AGAIN_MS = 10_000;
const UNWATCHED_EVERY_MS = 3000;
const DELEGATE_GONE = "its delegate is gone from the target";

/** Is the kubelet of the pods on virtual nodes: shows their delegates' status, and carries deletion both ways. */
export class BoundPods {
  readonly #parts: OffloadParts;

  constructor(parts: OffloadParts) {
    this.#parts = parts;
  }

  async tend(pod: Pod, destination: Destination): Promise<void> {
    const { again, clock, delegator, events, isBeingDeleted } = this.#parts;
    // Kubernetes deletes a namespace's Targets only after its pods, so a cluster that never returns would hold it for ever.
    if (pod.metadata.deletionTimestamp && isBeingDeleted(pod.metadata.namespace ?? "")) {
      const patienceMs = patienceMsFor(pod, destination.remote?.health?.ready === false, clock.wallMs());
      if (patienceMs <= 0) return this.#finish(pod);
      again(keyOf(pod), Math.min(patienceMs, ASK_AGAIN_MS));
    }
    const hadOne = hadDelegate(pod);
    const obstacle = obstacleTo(pod, destination);
    if (obstacle !== undefined) {
      if (pod.metadata.deletionTimestamp) {
        const isClear = !hadOne || (await delegator.recall(pod, destination));
        return isClear ? this.#finish(pod) : again(keyOf(pod), RECALL_EVERY_MS);
      }
      if (hadOne && !takesNamespace(destination.target, pod.metadata.namespace))
        return this.#followUnwatched(pod, destination);
      if (hadOne) return this.#evict(pod, obstacle);
      events.record(pod, "Warning", "NotOffloaded", obstacle);
      return;
    }
    // As on a node that is out of touch, nothing is known and nothing is deleted.
    if (!isUsable(destination)) return;
    const delegate = delegator.find(pod, destination);
    if (delegate) return this.#follow(pod, destination, delegate);

    if (pod.metadata.deletionTimestamp) {
      if (await delegator.isGone(pod, destination)) await this.#finish(pod);
    } else if (isFinished(pod)) {
      delegator.forget(keyOf(pod));
    } else if (hadOne) {
      if (await delegator.isGone(pod, destination)) await this.#evict(pod, DELEGATE_GONE);
    } else if (!isElected(pod) && shouldBeHome(pod)) {
      events.record(pod, "Warning", "NotOffloaded", NEVER_ASKED);
    } else if (!destination.target.metadata.deletionTimestamp) {
      const nodeLabels = this.#parts.nodes.cache.get(destination.node)?.metadata.labels;
      await delegator.create(pod, destination, nodeLabels).catch((error: unknown) => this.#complain(pod, error));
    }
  }

  /** It ran here before the Target was narrowed, and a budget may hold it for a while. */
  async #followUnwatched(pod: Pod, destination: Destination): Promise<void> {
    const { again, targets } = this.#parts;
    targets.noteUnwelcome(destination.node);
    if (!isUsable(destination) || isFinished(pod)) return;
    again(keyOf(pod), UNWATCHED_EVERY_MS);
    const delegate = await destination.remote.client
      .resource(delegatePods, pod.metadata.namespace)
      .get(delegateNameOf(pod, destination.node))
      // No Source lets us in there, so the target ends the delegate itself.
      .catch((error: unknown) => (isForbidden(error) ? undefined : Promise.reject(error)));
    await (delegate ? this.#follow(pod, destination, asMeant(delegate)) : this.#evict(pod, DELEGATE_GONE));
  }

  async #follow(given: Pod, destination: Usable, delegate: DelegatePod): Promise<void> {
    const { clock, delegator, events } = this.#parts;
    const { phase, message = "" } = delegate.status ?? {};
    const remote = reportOn(given, delegate);
    const { deletionTimestamp, deletionGracePeriodSeconds } = given.metadata;
    if (deletionTimestamp) await delegator.withdraw(destination.remote, delegate, deletionGracePeriodSeconds);
    // The target may yet spare one that has a lifeline, and says Evicted if it does not.
    const isDoomed = !!delegate.metadata.deletionTimestamp && lifelineOf(delegate) !== "offered";
    const isLeaving = phase === "Evicted" || (isDoomed && !hasRunItsCourse(delegate));
    // Before its status is shown, or a crash would leave a pod that was told to stop looking as if it had finished.
    if (isLeaving && !deletionTimestamp && !isFinished(given))
      return this.#evict(given, "the target is deleting its delegate");
    const pod = remote
      ? await this.#parts.pods.writeStatus(
          given,
          mirroredStatus(given, remapped(remote, destination.target.spec.podCIDR), timestamp(clock.wallMs())),
        )
      : given;
    if (deletionTimestamp) return;
    if (isFinished(pod)) return delegator.forget(keyOf(pod));
    if (delegate.metadata.annotations?.[LEAVE_ANNOTATION]) this.#parts.targets.noteUnwelcome(destination.node);
    const unscheduled = remote?.conditions?.find(({ type, status }) => type === "PodScheduled" && status === "False");
    if (phase === "Refused") events.record(pod, "Warning", "NotOffloaded", `the target refused it: ${message}`);
    else if (unscheduled) events.record(pod, "Warning", "FailedScheduling", `in the target: ${unscheduled.message}`);
    await delegator.refresh(pod, destination, delegate).catch((error: unknown) => this.#complain(pod, error));
  }

  #complain(pod: Pod, error: unknown): void {
    if (!(error instanceof NotTaken || error instanceof FilesTooLarge)) throw error;
    this.#parts.events.record(pod, "Warning", "NotOffloaded", error.message);
    this.#parts.again(keyOf(pod), ASK_AGAIN_MS);
  }

  async #evict(pod: Pod, why: string): Promise<void> {
    const { namespace, name, uid } = pod.metadata;
    const { clock, events, pods } = this.#parts;
    events.record(pod, "Warning", "Evicted", why);
    await pods.writeStatus(pod, disruptedStatus(pod, why, timestamp(clock.wallMs())));
    await pods.objectsOf(namespace).delete(name, { uid });
  }

  /** What a kubelet does once the containers have stopped. */
  async #finish(pod: Pod): Promise<void> {
    const { namespace, name, uid, deletionGracePeriodSeconds } = pod.metadata;
    await this.#parts.pods.writeStatus(pod, finalStatus(pod, timestamp(this.#parts.clock.wallMs())));
    if (deletionGracePeriodSeconds !== 0)
      await this.#parts.pods.objectsOf(namespace).delete(name, { uid, gracePeriodSeconds: 0 });
  }
}

/** Once an evicted pod is on its way out, nothing that its delegate says takes the eviction back. */
function reportOn(pod: Pod, { status }: DelegatePod): PodStatus | undefined {
  if (!status?.pod || !pod.metadata.deletionTimestamp || !isDisrupted(pod)) return status?.pod;
  return { ...status.pod, conditions: status.pod.conditions?.filter(({ type }) => type !== DISRUPTION) };
}

/** Why a pod that is bound to this virtual node gets no delegate. */
function obstacleTo(pod: Pod, { node, target }: Destination): string | undefined {
  const { namespace } = pod.metadata;
  if (!takesNamespace(target, namespace)) return `${node} does not take the pods of namespace ${namespace}`;
  return neverOffloaded(pod) ?? (target.spec.self ? undefined : anchorOf(pod));
}
