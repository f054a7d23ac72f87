import { jsonOrUndefined } from "../runtime/parse.ts";
import { type ApplyClient, isSuccess } from "./client.ts";
import { type ObjectRef, objectPathOf } from "./manifest.ts";
import { type Readiness, readinessOf, workloadPlural } from "./readiness.ts";
import { refusalOf } from "./refusal.ts";

/** It polls, because a shim gives whole answers and so cannot carry a watch. */
const POLL = { firstMs: 100, capMs: 2000 };

/**
 * Waits until the workloads among these objects are ready, one has failed, or the time is up.
 * Gives the cause for each that is to blame. Never throws.
 */
export async function awaitReady(objects: readonly ObjectRef[], client: ApplyClient): Promise<Map<ObjectRef, string>> {
  const waiting = new Map<ObjectRef, string>();
  const failed = new Map<ObjectRef, string>();
  for (const object of objects) if (workloadPlural(object)) waiting.set(object, "it was never looked at");
  for (let delayMs = POLL.firstMs; ; delayMs = Math.min(delayMs * 2, POLL.capMs)) {
    for (const object of [...waiting.keys()]) {
      const readiness = client.isOver ? undefined : await lookAt(object, client);
      if (readiness?.state === "ready") waiting.delete(object);
      else if (readiness?.state === "failed") failed.set(object, `written, but ${readiness.cause}`);
      else if (readiness) waiting.set(object, readiness.cause);
    }
    if (failed.size > 0 || waiting.size === 0) return failed;
    if (!(await client.pause(delayMs))) break;
  }
  return new Map([...waiting].map(([object, cause]) => [object, `written, but ${client.timeoutMessage}: ${cause}`]));
}

/** Undefined if the time-out cut the request short, so that what was last seen stays the cause. */
async function lookAt(object: ObjectRef, client: ApplyClient): Promise<Readiness | undefined> {
  try {
    const response = await client.send({ method: "GET", path: objectPathOf(object, workloadPlural(object) ?? "") });
    if (isSuccess(response)) return readinessOf(object, jsonOrUndefined(response.body.toString()));
    if (response.status === 404) return { state: "failed", cause: "it was deleted before it was seen to be ready" };
    return {
      state: response.status === 403 ? "failed" : "waiting",
      cause: `it cannot be read: ${refusalOf(response)}`,
    };
  } catch (error) {
    const cause = client.explain(error);
    // The change itself may be what takes the API server away for a while.
    return cause === client.timeoutMessage ? undefined : { state: "waiting", cause };
  }
}
