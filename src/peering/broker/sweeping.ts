import { firstUidOf } from "../../api/meta.ts";
import { peerings, type Reservation } from "../../api/peering.ts";
import type { KubeClient } from "../../kube/client.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Directory } from "../../tree/membership/directory.ts";
import { hasEnded } from "./book.ts";

export const REQUEST_TIMEOUT_MS = 10_000;
export const UNREACHABLE_MS = 5000;

export interface Providers {
  directory: Directory;
  /** An administrator's client for a cluster. */
  clientOf(cluster: string): KubeClient;
}

/** The UID keeps it apart from the Peering of an earlier Reservation with the same name. */
export function peeringNameOf(reservation: Reservation): string {
  const stem = reservation.metadata.name.slice(0, 200).replace(/[.-]+$/, "");
  return `reservation-${stem}-${firstUidOf(reservation).slice(0, 8)}`;
}

/**
 * Removes the Peering of a Reservation that vanished under its finalizer: a user may strip that, and the API server
 * overlooks one that is added while it is deleting the object. It acts only on those that were seen to go. To remove
 * every Peering without a Reservation would end running pods after a restore of the root.
 */
export class Sweeper {
  readonly #providers: Providers;
  readonly #runtime: Runtime;
  /** Keyed by `provider/peering`. */
  readonly #queue: WorkQueue;

  constructor(providers: Providers, runtime: Runtime) {
    this.#providers = providers;
    this.#runtime = runtime;
    this.#queue = new WorkQueue({ ...runtime, name: "sweeps", concurrency: 4, reconcile: (key) => this.#sweep(key) });
  }

  cleanUpAfter(reservation: Reservation): void {
    const { status } = reservation;
    if (status?.provider && !hasEnded(status)) this.#queue.add(`${status.provider}/${peeringNameOf(reservation)}`);
  }

  async #sweep(key: string): Promise<void> {
    const { directory, clientOf } = this.#providers;
    const [provider = "", name = ""] = key.split("/");
    await directory.cache.whenSynced();
    const cluster = directory.get(provider);
    if (!cluster || cluster.spec?.revoked) return;
    try {
      await clientOf(provider).resource(peerings).within({ timeoutMs: REQUEST_TIMEOUT_MS }).delete(name);
    } catch (error) {
      this.#runtime.log.debug({ provider, peering: name, cause: messageOf(error) }, "cannot remove a Peering yet");
      this.#queue.addAfter(key, UNREACHABLE_MS);
    }
  }
}
