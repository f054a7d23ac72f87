import type { Cluster } from "../../api/cluster.ts";
import { PROVIDER_LABEL, peerings, RESERVATION_LABEL } from "../../api/peering.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isForbidden, isNotFound } from "../../kube/errors.ts";
import { WorkQueue } from "../../kube/queue.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Directory } from "../../tree/membership/directory.ts";
import type { Book } from "./book.ts";

export const REQUEST_TIMEOUT_MS = 10_000;
const UNREACHABLE_MS = 5000;

export interface Providers {
  directory: Directory;
  isReachable(cluster: string): boolean;
  /** An administrator's client for a cluster. */
  clientOf(cluster: string): KubeClient;
}

/**
 * Removes the Peerings whose Reservation is gone. A finalizer alone does not see to that: a user may strip it, and the
 * API server overlooks one that is added while it is deleting the object.
 */
export class Sweeper {
  readonly #book: Book;
  readonly #providers: Providers;
  readonly #queue: WorkQueue;

  constructor(book: Book, providers: Providers, runtime: Runtime) {
    this.#book = book;
    this.#providers = providers;
    this.#queue = new WorkQueue({ ...runtime, name: "sweeps", concurrency: 4, reconcile: (name) => this.#sweep(name) });
    book.cache.onChange((_name, current, previous) => {
      if (previous?.status?.provider && current?.metadata.uid !== previous.metadata.uid)
        this.visit(previous.status.provider);
    });
    // A Reservation may have gone while its provider was away, or the root was.
    const { cache } = providers.directory;
    cache.onChange((name, current, previous) => isOpen(current) && !isOpen(previous) && this.visit(name));
    for (const cluster of cache.values()) if (isOpen(cluster)) this.visit(cluster.metadata.name);
  }

  visit(provider: string): void {
    this.#queue.add(provider);
  }

  async #sweep(provider: string): Promise<void> {
    const { directory, isReachable, clientOf } = this.#providers;
    await Promise.all([this.#book.cache.whenSynced(), directory.cache.whenSynced()]);
    if (directory.get(provider)?.status?.phase !== "Online") return;
    if (!isReachable(provider)) return this.#queue.addAfter(provider, UNREACHABLE_MS);
    const remote = clientOf(provider).resource(peerings).within({ timeoutMs: REQUEST_TIMEOUT_MS });
    const made = await remote.list({ labelSelector: RESERVATION_LABEL }).catch((error: unknown) => {
      // It does not peer, or does not let the broker in.
      if (isNotFound(error) || isForbidden(error)) return [];
      throw error;
    });
    // Read after the list, so that it has the Reservation of every Peering that was made meanwhile.
    const living = new Set(this.#book.cache.values().map(({ metadata }) => metadata.uid));
    for (const { metadata } of made)
      if (!living.has(metadata.labels?.[RESERVATION_LABEL])) await remote.delete(metadata.name);
  }
}

function isOpen(cluster: Cluster | undefined): boolean {
  return cluster?.metadata.labels?.[PROVIDER_LABEL] === "true" && cluster.status?.phase === "Online";
}
