import * as z from "zod";
import { firstUidOf } from "../../api/meta.ts";
import { peerings, type Reservation } from "../../api/peering.ts";
import type { KubeClient } from "../../kube/client.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { messageOf } from "../../runtime/errors.ts";
import { keepTrying } from "../../runtime/retry.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Store } from "../../state/store.ts";
import type { Directory } from "../../tree/membership/directory.ts";
import { type RecordKind, Records } from "../records.ts";

export const REQUEST_TIMEOUT_MS = 10_000;
export const UNREACHABLE_MS = 5000;

/** How long a provider that is away, or whose Cluster was deleted, is waited for. */
const PATIENCE_MS = 30 * 86_400_000;
const ABSENT_MS = 3_600_000;

const sweepSchema = z.object({ provider: z.string(), peering: z.string(), sinceMs: z.number() });
type Sweep = z.infer<typeof sweepSchema>;
export const sweeps: RecordKind<Sweep> = {
  family: "sweep",
  version: 1,
  schema: sweepSchema,
  keyOf: ({ provider, peering }) => `${provider}/${peering}`,
};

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
 * every Peering without a Reservation would end running pods after a restore of the root. What it has seen is stored.
 */
export class Sweeper {
  readonly #providers: Providers;
  readonly #runtime: Runtime;
  readonly #due: Records<Sweep>;
  readonly #queue: WorkQueue;

  constructor(providers: Providers, store: Store, runtime: Runtime) {
    const due = new Records(store, sweeps, runtime);
    this.#providers = providers;
    this.#due = due;
    this.#runtime = runtime;
    this.#queue = new WorkQueue({ ...runtime, name: "sweeps", concurrency: 4, reconcile: (key) => this.#sweep(key) });
    keepTrying("recall the Peerings to remove", runtime, () => due.load()).then(
      () => {
        for (const key of due.keys()) this.#queue.add(key);
      },
      // It fails only once the daemon stops.
      () => {},
    );
    providers.directory.cache.onChange((name, _current, previous) => {
      if (!previous) for (const key of due.keys()) if (due.get(key)?.provider === name) this.#queue.add(key);
    });
  }

  cleanUpAfter(reservation: Reservation): void {
    const provider = reservation.status?.provider;
    if (provider === undefined) return;
    const sweep = { provider, peering: peeringNameOf(reservation), sinceMs: this.#runtime.clock.wallMs() };
    this.#due.set(sweep);
    this.#queue.add(sweeps.keyOf(sweep));
  }

  async #sweep(key: string): Promise<void> {
    const { directory, clientOf } = this.#providers;
    const { clock, log } = this.#runtime;
    await directory.cache.whenSynced();
    const sweep = this.#due.get(key);
    if (!sweep) return;
    const { provider, peering, sinceMs } = sweep;
    const cluster = directory.get(provider);
    if (cluster?.spec?.revoked) return this.#due.delete(key);
    try {
      if (cluster) {
        await clientOf(provider).resource(peerings).within({ timeoutMs: REQUEST_TIMEOUT_MS }).delete(peering);
        // One that came meanwhile may be for a Peering that was made meanwhile.
        if (this.#due.get(key) === sweep) this.#due.delete(key);
        return;
      }
    } catch (error) {
      log.debug({ provider, peering, cause: messageOf(error) }, "cannot remove a Peering yet");
    }
    if (clock.wallMs() - sinceMs > PATIENCE_MS) this.#due.delete(key);
    else this.#queue.addAfter(key, cluster ? UNREACHABLE_MS : ABSENT_MS);
  }
}
