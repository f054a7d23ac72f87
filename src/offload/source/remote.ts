import { type ClusterSummary, clusterSummaries, SUMMARY_NAME } from "../../api/cluster-summary.ts";
import { type DelegatePod, delegatePods, SENDER_LABEL } from "../../api/delegate-pod.ts";
import { KubeClient } from "../../kube/client.ts";
import type { Connection } from "../../kube/connection.ts";
import { asMeant } from "../../kube/delegate-lifeline.ts";
import { ApiError } from "../../kube/errors.ts";
import { Informer } from "../../kube/informer.ts";
import { Scope } from "../../kube/scope.ts";
import { whoAmI } from "../../kube/whoami.ts";
import { sleep } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { backoffMs } from "../../runtime/retry.ts";
import type { Runtime } from "../../runtime/runtime.ts";

const PROBE_EVERY_MS = 10_000;
const PROBE_TIMEOUT_MS = 15_000;
const RETRY = { firstMs: 100, capMs: 5000 };
/** A Peering makes its Target and its Source at the same moment, so the first refusals may only mean "not yet". */
const FIRST_REFUSAL_PAUSES_MS = [5, 5, 10, 10, 20, 50];

/** Whether a target can be used, as its Ready condition says it. */
export interface Health {
  ready: boolean;
  reason: string;
  message: string;
}

export const OTHER_CLUSTER: Health = {
  ready: false,
  reason: "OtherCluster",
  message: "it now leads to another cluster than its pods were sent to, and is used once they have left the first",
};

interface RemoteOptions {
  connection: Connection;
  /** Undefined for all. */
  namespaces: string[] | undefined;
  /** Marks the DelegatePods that this Target of this cluster has made. */
  sender: string;
  /** False if the node's pods were sent to another cluster than the one with this summary. */
  isExpected(summary: ClusterSummary): boolean;
  onHealth(): void;
  onDelegate(delegate: DelegatePod): void;
}

/** A session with one target: its health, its size, and our delegates in it. */
export class Remote {
  readonly client: KubeClient;
  readonly sender: string;
  /** Undefined until the first probe has ended, so that a restart does not show a healthy target as down. */
  health: Health | undefined;
  summary: ClusterSummary | undefined;
  /** Who we are there. */
  user: string | undefined;
  readonly #options: RemoteOptions;
  readonly #scope: Scope;
  readonly #runtime: Runtime;
  /** By namespace, or one for all. They start once a probe has shown that they can work. */
  readonly #caches = new Map<string | undefined, Informer<DelegatePod>>();
  #goodProbes = 0;
  #creating = 0;

  constructor(options: RemoteOptions, runtime: Runtime) {
    this.#options = options;
    this.#scope = new Scope(runtime.signal);
    this.#runtime = { ...runtime, troubles: undefined, signal: this.#scope.signal };
    this.sender = options.sender;
    this.client = new KubeClient(options.connection, { ...this.#runtime, meter: undefined });
    void this.#probeForEver();
  }

  /** Only then does a delegate's absence from the cache mean anything. */
  get isUsable(): boolean {
    return this.health?.ready === true;
  }

  /** A delegate is on its way that `delegates` does not show yet. */
  get isCreating(): boolean {
    return this.#creating > 0;
  }

  async create(delegate: DelegatePod): Promise<void> {
    this.#creating++;
    try {
      this.observe(await this.client.resource(delegatePods).create(delegate));
    } finally {
      this.#creating--;
    }
  }

  delegates(): DelegatePod[] {
    return [...this.#caches.values()].flatMap((cache) => cache.values());
  }

  delegate(namespace: string | undefined, name: string): DelegatePod | undefined {
    return this.#cacheOf(namespace)?.get(`${namespace}/${name}`);
  }

  /** Takes in the answer to a write of ours. */
  observe(delegate: DelegatePod): void {
    this.#cacheOf(delegate.metadata.namespace)?.observe(delegate);
  }

  close(): void {
    this.#scope.abort();
    this.client.close();
  }

  #cacheOf(namespace: string | undefined): Informer<DelegatePod> | undefined {
    return this.#caches.get(this.#options.namespaces && namespace);
  }

  async #probeForEver(): Promise<void> {
    const { clock, random, signal } = this.#runtime;
    let failures = 0;
    const firstPausesMs = [...FIRST_REFUSAL_PAUSES_MS];
    while (!signal.aborted) {
      const health = await this.#probe().catch(healthAfter);
      if (signal.aborted) return;
      const pauseMs = !this.health && health.reason === "Forbidden" ? firstPausesMs.shift() : undefined;
      if (pauseMs !== undefined) {
        await sleep(clock, pauseMs, signal);
        continue;
      }
      failures = health.ready ? 0 : failures + 1;
      // One lost request on a bad link is no outage.
      if (health.ready || health === OTHER_CLUSTER || failures > 1 || !this.isUsable) this.health = health;
      this.#options.onHealth();
      await sleep(clock, health.ready ? PROBE_EVERY_MS : backoffMs(failures, RETRY, random), signal);
    }
  }

  async #probe(): Promise<Health> {
    const bounds = { timeoutMs: PROBE_TIMEOUT_MS };
    const summary = await this.client.resource(clusterSummaries).within(bounds).get(SUMMARY_NAME);
    if (!summary) {
      return {
        ready: false,
        reason: "NoSummary",
        message: "the target has no ClusterSummary; does its daemon run the offload module?",
      };
    }
    if (!this.#options.isExpected(summary)) return OTHER_CLUSTER;
    this.summary = summary;
    this.user ??= await whoAmI(this.client);
    // A Source in any other namespace keeps the summary readable, so ours are checked too: in turn, while all is well.
    const namespaces = this.#options.namespaces ?? [undefined];
    const due = this.isUsable ? [namespaces[this.#goodProbes % namespaces.length]] : namespaces;
    await Promise.all(due.map((namespace) => this.#follow(namespace)));
    this.#goodProbes++;
    return { ready: true, reason: "Connected", message: `connected as ${this.user}` };
  }

  async #follow(namespace: string | undefined): Promise<void> {
    const objects = this.client.resource(delegatePods, namespace);
    const labelSelector = `${SENDER_LABEL}=${this.sender}`;
    // An informer would keep a refusal to itself.
    await objects.within({ timeoutMs: PROBE_TIMEOUT_MS }).pages({ labelSelector, limit: 1 }).next();
    if (this.#caches.has(namespace)) return this.#caches.get(namespace)?.whenSynced();
    const cache = new Informer(objects, { ...this.#runtime, labelSelector, keep: asMeant });
    this.#caches.set(namespace, cache);
    cache.onChange((_key, current, previous) => {
      const delegate = current ?? previous;
      if (delegate) this.#options.onDelegate(delegate);
    });
    await cache.whenSynced();
  }
}

function healthAfter(error: unknown): Health {
  const status = error instanceof ApiError ? error.status : 0;
  // Whoever writes a kubeconfig chooses the server, and must not read the pages of any that only the daemon can reach.
  const isForeign = error instanceof ApiError && !error.reason;
  const message = isForeign ? `HTTP ${status}` : messageOf(error).slice(0, 1000);
  if (status === 401)
    return { ready: false, reason: "Unauthorized", message: `the target refuses the credentials: ${message}` };
  if (status === 403)
    return { ready: false, reason: "Forbidden", message: `the target needs a Source for us: ${message}` };
  return { ready: false, reason: "Unreachable", message };
}
