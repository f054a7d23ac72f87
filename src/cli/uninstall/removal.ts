import pLimit from "p-limit";
import type { KubeObject } from "../../api/meta.ts";
import { isFinished, nodes, type Pod, pods } from "../../api/workloads.ts";
import type { KubeClient } from "../../kube/client.ts";
import { ApiError, isConflict, isNotFound } from "../../kube/errors.ts";
import type { Objects } from "../../kube/objects.ts";
import { disruptedStatus } from "../../offload/source/drain.ts";
import { UNWELCOME_GRACE_SECONDS } from "../../offload/target/delegates.ts";
import { type Clock, sleep, timestamp } from "../../runtime/clock.ts";
import { type Found, titleOf } from "./inventory.ts";
import { type Action, FINALIZERS, hasOurFinalizer, type Plan, type Step } from "./plan.ts";
import { StillRunning } from "./running.ts";

const CONCURRENCY = 8;
/** Between two looks. A daemon that runs puts back what it watches well within this. */
const PAUSE_MS = 1000;
const MAX_WRITE_ATTEMPTS = 5;

interface RemovalOptions {
  client: KubeClient;
  clock: Clock;
  signal: AbortSignal;
  /** How long to wait for what is deleted but has not yet gone, such as a pod that is stopping. */
  patienceMs: number;
  say(line: string): void;
}

/** Carries a plan out, and plans again until nothing is found. Gives what has not gone in time. */
export async function carryOut(
  plan: (formerNodes: string[]) => Promise<Plan>,
  { client, clock, signal, patienceMs, say }: RemovalOptions,
): Promise<Found[]> {
  const done = new Set<string>();
  const formerNodes: string[] = [];
  let deadlineMs: number | undefined;
  for (let round = 0; ; round++) {
    const { steps } = await plan(formerNodes);
    const left = steps.flatMap(({ found }) => found);
    if (left.length === 0) return [];
    const due = steps.map((step) => ({ ...step, found: step.found.filter((one) => isDue(step, one, done)) }));
    // A pod's own controller may have made it again.
    const back = due.flatMap(({ found }) => found).find((one) => one.resource !== pods && done.has(titleOf(one)));
    if (back) throw new StillRunning(`${titleOf(back)} was put back`);
    if (deadlineMs !== undefined && clock.monotonicMs() >= deadlineMs) return left;

    for (const step of due.filter(({ found }) => found.length > 0)) {
      say(`removing ${step.what}`);
      await takeStep(client, step, timestamp(clock.wallMs()));
      for (const one of step.found) {
        done.add(titleOf(one));
        if (one.resource === nodes) formerNodes.push(one.object.metadata.name);
      }
    }
    if (round === 1)
      say(`waiting for ${left.length === 1 ? titleOf(left[0] as Found) : `${left.length} objects`} to go`);
    deadlineMs ??= clock.monotonicMs() + patienceMs;
    await sleep(clock, PAUSE_MS, signal);
    signal.throwIfAborted();
  }
}

function isDue({ action }: Step, found: Found, done: ReadonlySet<string>): boolean {
  const { object } = found;
  return (
    action === "release" || hasOurFinalizer(object) || !object.metadata.deletionTimestamp || !done.has(titleOf(found))
  );
}

/** One refusal holds up no other object of its step, but it does hold up the next step. */
async function takeStep(client: KubeClient, { action, found }: Step, now: string): Promise<void> {
  const refusals: string[] = [];
  await pLimit(CONCURRENCY).map(found, async (one) => {
    try {
      await remove(client.resource(one.resource, one.object.metadata.namespace), one.object, action, now);
    } catch (error) {
      if (isNotFound(error)) return;
      if (!(error instanceof ApiError) || error.status === 401) throw error;
      refusals.push(`${titleOf(one)}: ${error.message}`);
    }
  });
  if (refusals.length === 0) return;
  const more = refusals.length > 1 ? ` (and ${refusals.length - 1} more)` : "";
  throw new Error(
    `cannot remove ${refusals.sort()[0]}${more}; mend that and run uninstall again, which goes on from here`,
  );
}

async function remove(objects: Objects<KubeObject>, object: KubeObject, action: Action, now: string): Promise<void> {
  const { name, uid, finalizers = [] } = object.metadata;
  await release(objects, object);
  if (action === "release") return;
  if (objects.resource !== pods) return void (await objects.delete(name, { uid }));
  const pod = object as Pod;
  // A Job lets go of its pod only once that has ended, and no kubelet is there to say so.
  if (action === "force" && finalizers.length > 0 && !isFinished(pod)) {
    const message = "clustercontroller was uninstalled";
    const { conditions } = disruptedStatus(pod, message, now);
    const status = { phase: "Failed", reason: "NodeRemoved", message, conditions };
    await objects.patch(name, { metadata: { uid }, status }, { subresource: "status" });
  }
  // A delegate's grace is its source's choice, so it is cut short as when its Source is deleted.
  const grace = Math.min(Number(pod.spec.terminationGracePeriodSeconds ?? 0), UNWELCOME_GRACE_SECONDS);
  await objects.delete(name, { uid, gracePeriodSeconds: action === "force" ? 0 : grace });
}

/** A compare-and-swap, so that another's finalizer is neither lost nor put back. */
async function release(objects: Objects<KubeObject>, seen: KubeObject): Promise<void> {
  let object: KubeObject | undefined = seen;
  for (let attempt = 1; object && hasOurFinalizer(object); attempt++) {
    const { name, resourceVersion, finalizers = [] }: KubeObject["metadata"] = object.metadata;
    try {
      const others = finalizers.filter((finalizer) => !FINALIZERS.includes(finalizer));
      await objects.patch(name, { metadata: { resourceVersion, finalizers: others } });
      return;
    } catch (error) {
      if (!isConflict(error) || attempt === MAX_WRITE_ATTEMPTS) throw error;
      object = await objects.get(name);
    }
  }
}
