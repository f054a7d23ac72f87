import { isDeepStrictEqual } from "node:util";
import type { DelegatePod } from "../../api/delegate-pod.ts";
import type { Labels } from "../../api/label-selector.ts";
import type { Constraints } from "../../api/scheduling.ts";
import { isFinished, type Pod } from "../../api/workloads.ts";
import { keyOf } from "../../kube/informer.ts";
import { podRequests } from "../../kube/pod-requests.ts";
import { timestamp } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { valuesAt } from "../files.ts";
import { Census, type Member } from "./census.ts";
import { isUsable, NotTaken, RECALL_EVERY_MS, type Usable } from "./delegator.ts";
import type { OffloadParts } from "./parts.ts";
import { constraintsOf, labelsForPlacement, type Ranking, rank } from "./placement.ts";
import { type Rule, rulesOf, traitsOf } from "./pod-rules.ts";
import { Search } from "./search.ts";
import { CANDIDATE_ANNOTATION, nodeOf } from "./source-pods.ts";
import { takesNamespace } from "./target-spec.ts";
import { isElected, neverOffloaded } from "./template.ts";

/**
 * Places elected pods by asking each target's real scheduler in turn. The candidate is stored on the pod before its
 * delegate is made, and changes only once that delegate is known to be gone. So there is never a second one.
 */
export class Scheduler {
  readonly #parts: OffloadParts;
  readonly #searches = new Map<string, { uid: string | undefined; search: Search }>();
  readonly #census: Census;
  /** The candidates that are being stored. Pods that are placed meanwhile must count them. */
  readonly #claims = new Map<string, string | undefined>();

  constructor(parts: OffloadParts) {
    this.#parts = parts;
    this.#census = new Census((podKey) => parts.again(podKey, 0));
    parts.pods.onChange.add((podKey) => this.#count(podKey));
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
    let constraints: Constraints;
    let ranking: Ranking | undefined;
    try {
      constraints = constraintsOf(pod.metadata.annotations, pod.spec);
      ranking = this.#rank(pod, constraints);
    } catch (error) {
      return this.#explain(pod, messageOf(error));
    }
    if (!ranking) return;
    // One that is being asked keeps its turn, even if another now ranks higher.
    const isBeingAsked =
      current && ranking.candidates.includes(current.node) && search.reasonOf(current.node) === undefined;
    const { node, retryAtMs } = isBeingAsked
      ? { node: current.node }
      : search.next(ranking.candidates, clock.monotonicMs());
    if (retryAtMs === undefined) this.#census.stopWaiting(keyOf(pod));
    else {
      again(keyOf(pod), retryAtMs - clock.monotonicMs());
      this.#census.wait(keyOf(pod), JSON.stringify([pod.metadata.namespace, constraints]));
    }

    if (current && node === current.node) {
      if (delegate) await delegator.refresh(pod, current, delegate);
      else await this.#ask(pod, current, search);
    } else if (current && delegate) {
      await delegator.withdrawUnchanged(current.remote, delegate);
    } else if (node !== nodeOf(pod) && (await this.#move(pod, current, node))) {
      return;
    }
    if (retryAtMs !== undefined) await this.#explain(pod, reasonsOf(pod, ranking, search));
  }

  /** Stores another candidate, unless the last still has a delegate. */
  async #move(pod: Pod, from: Usable | undefined, node: string | undefined): Promise<boolean> {
    const { delegator, pods } = this.#parts;
    const podKey = keyOf(pod);
    this.#claims.set(podKey, node);
    this.#count(podKey);
    try {
      if (from && !(await delegator.isGone(pod, from))) return false;
      const metadata = {
        resourceVersion: pod.metadata.resourceVersion,
        annotations: { [CANDIDATE_ANNOTATION]: node ?? null },
      };
      pods.observe(await pods.objectsOf(pod.metadata.namespace).patch(pod.metadata.name, { metadata }));
      return true;
    } finally {
      this.#claims.delete(podKey);
      this.#count(podKey);
    }
  }

  #count(podKey: string): void {
    const pod = this.#parts.pods.get(podKey);
    const member = pod && memberOf(pod, this.#claims.get(podKey));
    if (!isDeepStrictEqual(member, this.#census.get(podKey))) this.#census.set(podKey, member);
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

  /** Undefined for a pod that has ended. */
  #rank(pod: Pod, constraints: Constraints): Ranking | undefined {
    const { targets, nodes, pods } = this.#parts;
    const never = neverOffloaded(pod);
    if (never) throw new Error(never);
    // For its refusals, which admission has not given if the constraints are the spec's.
    rulesOf({}, constraints);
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
    const member = this.#census.get(keyOf(pod));
    if (!member) return undefined;
    const labelsOf = (name: string): Labels | undefined => {
      const node = nodes.forPlacement(name);
      return node && labelsForPlacement(node);
    };
    return rank(pod, podRequests(pod), constraints, options, { ...this.#census.companyOf(member), labelsOf });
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

/** Undefined for a pod that has ended, or will never run. */
function memberOf(pod: Pod, claim: string | undefined): Member | undefined {
  const { metadata, spec } = pod;
  if (isFinished(pod) || (metadata.deletionTimestamp && !spec.nodeName)) return undefined;
  const traits = traitsOf(metadata);
  let rules: Rule[] = [];
  try {
    if (isElected(pod)) rules = rulesOf(traits, constraintsOf(metadata.annotations, spec));
  } catch {
    // The pod's own turn says what is wrong with them.
  }
  return { traits, rules, node: spec.nodeName || (claim ?? nodeOf(pod)), isBound: !!spec.nodeName };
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
