/** Takes pods off a virtual node as `kubectl drain` would, until a deadline after which no budget holds them. */
import * as z from "zod";
import { GROUP } from "../../api/kind.ts";
import type { KubeObject } from "../../api/meta.ts";
import { isFinished, type Pod, type PodStatus, pods } from "../../api/workloads.ts";
import type { KubeClient } from "../../kube/client.ts";
import { apiErrorOf, isConflict, isNotFound } from "../../kube/errors.ts";
import type { Events } from "../../kube/events.ts";
import { keyOf } from "../../kube/informer.ts";
import { type Clock, timestamp } from "../../runtime/clock.ts";
import { jsonOrUndefined } from "../../runtime/parse.ts";
import { finalStatus } from "./pod-status.ts";

/** On a Target: for how long disruption budgets may hold its pods. */
export const DRAIN_ANNOTATION = `${GROUP}/drain-seconds`;
const DRAIN_SECONDS = { byDefault: 300, most: 7 * 86_400 };
/** How long a pod that was told to stop waits for a cluster that does not answer. */
export const FAREWELL_MS = 10_000;
/** Less than the Retry-After of a budget that is not computed yet, which the client would otherwise sit out. */
const EVICTION_TIMEOUT_MS = 8000;
const AT_ONCE = 16;
export const DISRUPTION = "DisruptionTarget";

const refusalSchema = z.object({ details: z.object({ causes: z.array(z.object({ message: z.string() })) }) });

export interface DrainTerms {
  why: string;
  /** On the wall clock. */
  forceAtMs: number;
}

/** What a drain still waits for. */
export interface Waiting {
  reason: "EvictionRefused" | "PodsStopping";
  message: string;
  lookAgainMs: number;
}

/** A mistyped value must not force anything, so it counts as none. */
export function drainSecondsOf({ metadata }: KubeObject): { seconds: number; problem?: string } {
  const { byDefault, most } = DRAIN_SECONDS;
  const given = metadata.annotations?.[DRAIN_ANNOTATION];
  if (given === undefined) return { seconds: byDefault };
  if (/^\d+$/.test(given)) return { seconds: Math.min(Number(given), most) };
  return { seconds: byDefault, problem: `${DRAIN_ANNOTATION} is not a whole number, so ${byDefault} holds` };
}

export function isDisrupted({ status }: Pod): boolean {
  return !!status?.conditions?.some(({ type, status }) => type === DISRUPTION && status === "True");
}

/** Its status with the condition that tells a Job that the pod is not to blame. One that is ending already keeps its own cause. */
export function disruptedStatus(pod: Pod, message: string, now: string): PodStatus {
  if (isDisrupted(pod) || isFinished(pod) || pod.metadata.deletionTimestamp) return pod.status ?? {};
  const others = pod.status?.conditions?.filter(({ type }) => type !== DISRUPTION) ?? [];
  const ours = { type: DISRUPTION, status: "True", reason: "TerminationByKubelet", message, lastTransitionTime: now };
  return { ...pod.status, conditions: [...others, ours] };
}

/** Until there is no use in waiting longer for word that it has stopped. Infinite if it was not told to. */
export function patienceMsFor({ metadata }: Pod, isCutOff: boolean, nowMs: number): number {
  const { deletionTimestamp, deletionGracePeriodSeconds = 0 } = metadata;
  if (!deletionTimestamp) return Number.POSITIVE_INFINITY;
  return Date.parse(deletionTimestamp) - (isCutOff ? deletionGracePeriodSeconds * 1000 : 0) + FAREWELL_MS - nowMs;
}

export class Drain {
  readonly #client: KubeClient;
  readonly #events: Events;
  readonly #clock: Clock;

  constructor(client: KubeClient, events: Events, clock: Clock) {
    this.#client = client;
    this.#events = events;
    this.#clock = clock;
  }

  /** Without those that have ended, and that only someone's finalizer keeps. */
  async podsOn(node: string): Promise<Pod[]> {
    const bound = await this.#client.resource(pods).list({ fieldSelector: `spec.nodeName=${node}` });
    return bound.filter((pod) => !(isFinished(pod) && pod.metadata.deletionGracePeriodSeconds === 0));
  }

  /** One round. Undefined if there is no pod to wait for. */
  async evict(leaving: Pod[], { why, forceAtMs }: DrainTerms): Promise<Waiting | undefined> {
    if (leaving.length === 0) return undefined;
    const leftMs = forceAtMs - this.#clock.wallMs();
    const refusals = new Map<string, string>();
    await inBatches(leaving, async (pod) => {
      if (pod.metadata.deletionTimestamp) return;
      const refusal = leftMs > 0 ? await this.#ask(pod) : await this.#force(pod, why);
      if (refusal) refusals.set(keyOf(pod), refusal);
      else this.#events.record(pod, "Warning", "Evicted", why);
    });
    const [first] = [...refusals.keys()].sort();
    if (first === undefined)
      return {
        reason: "PodsStopping",
        message: `${why}; waiting for its pods to stop`,
        lookAgainMs: 250 + leaving.length,
      };
    return {
      reason: "EvictionRefused",
      message:
        `${why}; ${refusals.size} pod(s) cannot be evicted yet, such as ${first}: ${refusals.get(first)}. ` +
        `They are deleted at ${timestamp(forceAtMs)}, or at once with the annotation ${DRAIN_ANNOTATION}=0`,
      lookAgainMs: Math.min(leftMs, 2000 + 20 * refusals.size),
    };
  }

  /** Ends pods with no word from their delegates. A Job counts a pod only once it has a final phase. */
  release(bound: Pod[], why: string): Promise<void> {
    return inBatches(bound, async (pod) => {
      const { namespace, name, uid } = pod.metadata;
      const objects = this.#client.resource(pods, namespace);
      const now = timestamp(this.#clock.wallMs());
      const status = finalStatus({ ...pod, status: disruptedStatus(pod, why, now) }, now);
      if (!isFinished(pod)) await objects.updateStatus({ ...pod, status });
      await objects.delete(name, { uid, gracePeriodSeconds: 0 });
    });
  }

  /** Gives the reason if it is refused. The API server sets the condition. */
  async #ask({ metadata: { namespace, name, uid } }: Pod): Promise<string | undefined> {
    const eviction = { metadata: { namespace, name }, deleteOptions: { preconditions: { uid } } };
    const response = await this.#client.request({
      method: "POST",
      path: `/api/v1/namespaces/${namespace}/pods/${name}/eviction`,
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ apiVersion: "policy/v1", kind: "Eviction", ...eviction }),
      timeoutMs: EVICTION_TIMEOUT_MS,
    });
    if (response.status < 300) return undefined;
    const error = apiErrorOf(response);
    if (isNotFound(error) || isConflict(error)) throw error;
    const [cause] = refusalSchema.safeParse(jsonOrUndefined(response.body.toString())).data?.details.causes ?? [];
    return (cause ?? error).message.slice(0, 500).replace(/\.$/, "");
  }

  /** The pod still has its own time to stop. */
  async #force(pod: Pod, why: string): Promise<undefined> {
    const { namespace, name, uid } = pod.metadata;
    const objects = this.#client.resource(pods, namespace);
    await objects.updateStatus({ ...pod, status: disruptedStatus(pod, why, timestamp(this.#clock.wallMs())) });
    await objects.delete(name, { uid });
  }
}

/** One pod's failure does not keep the others from their turn. A pod that is gone is no failure. */
async function inBatches(all: Pod[], act: (pod: Pod) => Promise<void>): Promise<void> {
  const failures: unknown[] = [];
  for (let start = 0; start < all.length; start += AT_ONCE) {
    const batch = all.slice(start, start + AT_ONCE);
    await Promise.all(
      batch.map((pod) => act(pod).catch((error: unknown) => isNotFound(error) || failures.push(error))),
    );
  }
  if (failures.length > 0) throw failures[0];
}
