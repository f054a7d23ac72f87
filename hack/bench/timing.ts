import { randomUUID } from "node:crypto";
import { type ClusterController, type CommandSpec, clusterControllers } from "../../src/api/cluster-controller.ts";
import { findCondition } from "../../src/api/meta.ts";
import type { Informer } from "../../src/kube/informer.ts";
import { Scope, unlessAborted } from "../../src/kube/scope.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";
import type { Rig } from "./rig.ts";

/** Above every target, so that a miss is a figure and not an error. */
const COMPLETE_TIMEOUT_MS = 420_000;
/** After each sample, so that what trails it is not charged to the next. */
const REST_MS = 20;

/** One way to get a command done, and the watch that sees it happen. */
export interface Way {
  watch: Informer<ClusterController>;
  start(command: ClusterController): Promise<unknown>;
}

export async function throughTheTree(rig: Rig): Promise<Way> {
  const objects = rig.client.resource(clusterControllers);
  return { watch: await rig.watch(clusterControllers), start: (command) => objects.create(command) };
}

/** From just before the create is sent until the watch shows Complete. Throws unless `clusters` succeeded. */
export async function timeToCompleteMs(
  way: Way,
  spec: CommandSpec,
  clusters: number,
  signal: AbortSignal,
): Promise<number> {
  const name = randomUUID();
  const scope = new Scope(signal);
  scope.setDeadline(systemClock, COMPLETE_TIMEOUT_MS, `a command is not Complete after ${COMPLETE_TIMEOUT_MS} ms`);
  const completion = new Promise<{ status: ClusterController["status"]; atMs: number }>((resolve) => {
    const unsubscribe = way.watch.onChange((key, object) => {
      if (key !== name || findCondition(object?.status?.conditions, "Complete")?.status !== "True") return;
      resolve({ status: object?.status, atMs: systemClock.monotonicMs() });
      unsubscribe();
    });
  });
  try {
    const startMs = systemClock.monotonicMs();
    await unlessAborted(way.start({ metadata: { name }, spec }), scope.signal);
    const { status, atMs } = await unlessAborted(completion, scope.signal);
    if (status?.succeeded !== clusters) {
      const cause = findCondition(status?.conditions, "Succeeded")?.message;
      throw new Error(`a command succeeded in ${status?.succeeded} of ${clusters} clusters: ${cause}`);
    }
    await sleep(systemClock, REST_MS, signal);
    return atMs - startMs;
  } finally {
    scope.close();
  }
}
