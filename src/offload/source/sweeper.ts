import { clusterSummaries, SUMMARY_NAME } from "../../api/cluster-summary.ts";
import { type DelegatePod, delegatePods, SENDER_LABEL } from "../../api/delegate-pod.ts";
import { pods } from "../../api/workloads.ts";
import { KubeClient } from "../../kube/client.ts";
import { asMeant, endDelegate } from "../../kube/delegate-lifeline.ts";
import { ApiError, isForbidden } from "../../kube/errors.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Remotes } from "./remotes.ts";
import { nodeOf } from "./source-pods.ts";
import { clusterIdIn, covers, mayBeSameCluster, type Trail } from "./trail.ts";
import type { Trails } from "./trails.ts";

/** Twice as long as an API server works on a request, so a create that was under way has landed by then. */
const LATE_CREATE_MS = 120_000;
const GIVE_UP_MS = 30 * 86_400_000;
const PAUSE = { leastMs: 1000, mostMs: 60_000, shareOfAge: 0.1 };
const BOUNDS = { timeoutMs: 15_000 };

interface SweeperOptions {
  client: KubeClient;
  trails: Trails;
  remotes: Remotes;
}

/** Ends the delegates that are where no Target looks any more, whenever their cluster answers. */
export class Sweeper {
  readonly #options: SweeperOptions;
  readonly #runtime: Runtime;
  readonly #queue: WorkQueue;

  constructor(options: SweeperOptions, runtime: Runtime) {
    const { trails } = options;
    this.#options = options;
    this.#runtime = runtime;
    this.#queue = new WorkQueue({
      ...runtime,
      name: "trails",
      concurrency: 16,
      reconcile: (name) => this.#reconcile(name),
    });
    const add = (name: string): void => this.#queue.add(name);
    trails.onLeft.add(add);
    trails.loaded.then(
      () => [...trails.left.keys()].forEach(add),
      () => {},
    );
  }

  async #reconcile(name: string): Promise<void> {
    const { trails } = this.#options;
    const { clock, log } = this.#runtime;
    const trail = trails.left.get(name);
    if (!trail) return;
    const { node, leftAt = "" } = trail;
    const ageMs = clock.wallMs() - Date.parse(leftAt);
    const isClear = await this.#sweep(trail).catch((error: unknown) => {
      log.debug({ node, cause: messageOf(error) }, "cannot sweep a former target yet");
      return undefined;
    });
    if (isClear && ageMs >= LATE_CREATE_MS) return trails.forget(trail);
    if (ageMs >= GIVE_UP_MS) {
      if (!trail.isClear) log.warn({ node }, "giving up on a former target; delete our Source there if it returns");
      return trails.forget(trail);
    }
    if (isClear !== undefined && isClear !== trail.isClear && trails.left.get(name) === trail)
      await trails.save({ ...trail, isClear });
    this.#queue.addAfter(name, Math.min(PAUSE.mostMs, Math.max(PAUSE.leastMs, ageMs * PAUSE.shareOfAge)));
  }

  /** True if nothing is left. Where no Source lets us in, the target ends our delegates itself. */
  async #sweep(trail: Trail): Promise<boolean> {
    const { remotes } = this.#options;
    const client = new KubeClient(remotes.connectionBy(trail.way), { ...this.#runtime, meter: undefined });
    try {
      const summary = await client.resource(clusterSummaries).within(BOUNDS).get(SUMMARY_NAME);
      if (summary && !mayBeSameCluster(trail.clusterID, clusterIdIn(summary)))
        throw new Error("another cluster answers in its place");
      let isClear = true;
      for (const namespace of trail.namespaces ?? [undefined]) {
        const objects = client.resource(delegatePods, namespace).within(BOUNDS);
        const found = await objects
          .list({ labelSelector: `${SENDER_LABEL}=${remotes.senderOf(trail.node)}` })
          .catch((error: unknown) => (isForbidden(error) ? [] : Promise.reject(error)));
        for (const delegate of found.map(asMeant).filter((one) => this.#isOurs(trail, one))) {
          isClear = false;
          if (delegate.metadata.deletionTimestamp || (await this.#isWanted(trail, delegate))) continue;
          await endDelegate(client.resource(delegatePods, delegate.metadata.namespace).within(BOUNDS), delegate);
        }
      }
      return isClear;
    } catch (error) {
      if (isForbidden(error) && error.reason) return true;
      // Its account has gone with its Source, and no create of that account's can land either.
      if (trail.isClear && error instanceof ApiError && error.status === 401) return true;
      throw error;
    } finally {
      client.close();
    }
  }

  /** Not if it is another user's, or a Target of the same name looks after it. */
  #isOurs({ node, user, clusterID }: Trail, { metadata, spec }: DelegatePod): boolean {
    const { followed, astray } = this.#options.trails;
    const heir = astray.has(node) ? undefined : followed.get(node);
    if (user !== undefined && spec.user !== user) return false;
    return !(heir && mayBeSameCluster(heir.clusterID, clusterID) && covers(heir, spec.user, metadata.namespace));
  }

  /** A budget may still hold its pod. Once the node stands for another cluster, so do the node's pods. */
  async #isWanted({ node, clusterID }: Trail, { metadata, spec: { source } }: DelegatePod): Promise<boolean> {
    const { client, trails } = this.#options;
    if (!mayBeSameCluster(trails.followed.get(node)?.clusterID ?? [], clusterID)) return false;
    const pod = await client.resource(pods, metadata.namespace).get(source.name);
    return pod?.metadata.uid === source.uid && nodeOf(pod) === node && !pod.metadata.deletionTimestamp;
  }
}
