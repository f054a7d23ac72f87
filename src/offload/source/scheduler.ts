import type { DelegatePod } from "../../api/delegate-pod.ts";
import type { Pod } from "../../api/workloads.ts";
import { keyOf } from "../../kube/informer.ts";
import { podRequests } from "../../kube/pod-requests.ts";
import { timestamp } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { valuesAt } from "../files.ts";
import { isUsable, NotTaken, RECALL_EVERY_MS, type Usable } from "./delegator.ts";
import type { OffloadParts } from "./parts.ts";
import { constraintsOf, type Ranking, rank } from "./placement.ts";
import { Search } from "./search.ts";
import { CANDIDATE_ANNOTATION, nodeOf } from "./source-pods.ts";
import { takesNamespace } from "./target-spec.ts";
import { neverOffloaded } from "./template.ts";

/**
 * Places elected pods by asking each target's real scheduler in turn. The candidate is stored on the pod before its
 * delegate is made, and changes only once that delegate is known to be gone. So there is never a second one.
 */
export class Scheduler {
  readonly #parts: OffloadParts;
  readonly #searches = new Map<string, { uid: string | undefined; search: Search }>();

  constructor(parts: OffloadParts) {
    this.#parts = parts;
  }

  forget(podKey: string): void {
    this.#searches.delete(podKey);
  }

  /** One step for a pod that is not bound yet. */
  async place(pod: Pod): Promise<void> {
    const { targets, delegator, pods, clock, again } = this.#parts;
    if (valuesAt(pod.spec, "schedulingGates").length > 0) return;
    const recorded = targets.get(nodeOf(pod) ?? "");
    if (recorded && !(await delegator.recall(pod, recorded))) return again(keyOf(pod), RECALL_EVERY_MS);
    const current = recorded && takesNamespace(recorded.target, pod.metadata.namespace) ? recorded : undefined;
    if (current && !isUsable(current)) {
      const health = current.remote?.health;
      if (health)
        await this.#explain(pod, `waiting for ${current.node}, which may have its delegate: ${health.message}`);
      return;
    }
    const delegate = current && delegator.find(pod, current);
    if (delegate?.metadata.deletionTimestamp) return;
    if (current && delegate?.status?.phase === "Accepted" && delegate.status.node) return pods.bind(pod, current.node);

    const search = this.#searchOf(pod);
    const answer = delegate && answerOf(delegate);
    if (current && answer) search.refused(current.node, answer);
    let ranking: Ranking;
    try {
      ranking = this.#rank(pod);
    } catch (error) {
      return this.#explain(pod, messageOf(error));
    }
    // One that is being asked keeps its turn, even if another now ranks higher.
    const isBeingAsked =
      current && ranking.candidates.includes(current.node) && search.reasonOf(current.node) === undefined;
    const { node, retryAtMs } = isBeingAsked
      ? { node: current.node }
      : search.next(ranking.candidates, clock.monotonicMs());
    if (retryAtMs !== undefined) again(keyOf(pod), retryAtMs - clock.monotonicMs());

    if (current && node === current.node) {
      if (delegate) await delegator.refresh(pod, current, delegate);
      else await this.#ask(pod, current, search);
    } else if (current && delegate) {
      await delegator.withdrawUnchanged(current.remote, delegate);
    } else if (node !== nodeOf(pod) && (!current || (await delegator.isGone(pod, current)))) {
      const metadata = {
        resourceVersion: pod.metadata.resourceVersion,
        annotations: { [CANDIDATE_ANNOTATION]: node ?? null },
      };
      pods.observe(await pods.objectsOf(pod.metadata.namespace).patch(pod.metadata.name, { metadata }));
      return;
    }
    if (retryAtMs !== undefined) await this.#explain(pod, reasonsOf(pod, ranking, search));
  }

  async #ask(pod: Pod, destination: Usable, search: Search): Promise<void> {
    try {
      await this.#parts.delegator.create(pod, destination);
    } catch (error) {
      if (!(error instanceof NotTaken)) throw error;
      search.refused(destination.node, { reason: error.message, mayGrow: false });
      this.#parts.again(keyOf(pod), 0);
    }
  }

  #rank(pod: Pod): Ranking {
    const { targets, nodes, pods } = this.#parts;
    const never = neverOffloaded(pod);
    if (never) throw new Error(never);
    const options = targets
      .all()
      .filter(({ target }) => takesNamespace(target, pod.metadata.namespace) && !target.metadata.deletionTimestamp)
      .map(({ node, target, remote }) => ({
        name: node,
        node: nodes.cache.get(node),
        isLocal: target.spec.self === true,
        trouble: remote?.isUsable
          ? undefined
          : `it is not ready: ${remote?.health?.message ?? target.status?.conditions?.[0]?.message ?? "connecting"}`,
        cost: target.spec.cost,
        requested: pods.requestedOn(node),
      }));
    return rank(pod, podRequests(pod), constraintsOf(pod.metadata.annotations), options);
  }

  #searchOf(pod: Pod): Search {
    const { uid } = pod.metadata;
    const held = this.#searches.get(keyOf(pod));
    const search = held && held.uid === uid ? held.search : new Search();
    this.#searches.set(keyOf(pod), { uid, search });
    return search;
  }

  /** The reason is not Unschedulable, which would make this cluster's own autoscaler add nodes for it. */
  async #explain(pod: Pod, message: string): Promise<void> {
    const { clock, events, pods } = this.#parts;
    events.record(pod, "Warning", "FailedScheduling", message);
    const conditions = pod.status?.conditions ?? [];
    const old = conditions.find(({ type }) => type === "PodScheduled");
    if (old?.message === message) return;
    const lastTransitionTime = old?.lastTransitionTime ?? timestamp(clock.wallMs());
    const scheduled = { type: "PodScheduled", status: "False", reason: "NoTargetFits", message, lastTransitionTime };
    const status = { ...pod.status, conditions: [...conditions.filter((other) => other !== old), scheduled] };
    await pods.writeStatus(pod, status);
  }
}

/** Undefined while the target has not said no. */
function answerOf({ status }: DelegatePod): { reason: string; mayGrow: boolean } | undefined {
  if (status?.phase === "Refused") return { reason: `refused: ${status.message}`, mayGrow: false };
  if (status?.phase === "Evicted") return { reason: "it deleted the delegate", mayGrow: false };
  const scheduled = status?.pod?.conditions?.find(({ type }) => type === "PodScheduled");
  // With a nominated node, its scheduler is making room.
  if (scheduled?.status !== "False" || status?.pod?.nominatedNodeName) return undefined;
  return { reason: scheduled.message ?? "it does not fit", mayGrow: true };
}

function reasonsOf({ metadata }: Pod, { candidates, excluded }: Ranking, search: Search): string {
  const reasons = [...candidates.map((node) => [node, search.reasonOf(node)] as const), ...excluded];
  if (reasons.length === 0) return `there is no Target or ClusterTarget for namespace ${metadata.namespace}`;
  const lines = reasons.map(([node, reason]) => `${node}: ${reason?.slice(0, 400)}`).sort();
  return `no target fits. ${lines.join("; ")}`.slice(0, 4000);
}
