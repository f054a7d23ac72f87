import { type Crd, crdNameOf, customResourceDefinitions, revisionOf } from "../../api/crd.ts";
import type { Kind } from "../../api/kind.ts";
import { apiPathOf, type KubeObject, type Resource } from "../../api/meta.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isForbidden, isNotFound } from "../../kube/errors.ts";
import { Events } from "../../kube/events.ts";
import type { KindGuard, Vouch } from "../../kube/kind-guard.ts";
import { chore } from "../../runtime/chore.ts";
import { messageOf } from "../../runtime/errors.ts";
import { keepTrying } from "../../runtime/retry.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { installCrds, notServed } from "../crds.ts";
import type { DaemonOptions } from "../options.ts";
import { Salvage } from "./salvage.ts";

/** An informer tells at once. This is for a kind that has none, or no object left to delete. */
const HEARTBEATS_PER_LOOK = 6;
const METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

interface Kept {
  kind: Kind;
  /** The CRD's, unless the daemon may not read it. */
  uid: string | undefined;
  /** How many times it has been deleted. */
  losses: number;
  /** What each of its informers holds. */
  caches: Set<() => KubeObject[]>;
  mending?: Promise<void> | undefined;
}

/**
 * Brings back a CRD that is deleted under the daemon, with its objects. Its informers stand still meanwhile, as in an
 * outage of the API server, so no reconciler sees the objects go.
 */
export class CrdKeeper implements KindGuard {
  readonly #client: KubeClient;
  readonly #install: boolean;
  readonly #runtime: Runtime;
  readonly #events: Events;
  readonly #kept = new Map<Resource, Kept>();

  constructor({ installCrds: install, heartbeatMs }: DaemonOptions, client: KubeClient, runtime: Runtime) {
    this.#client = client;
    this.#install = install;
    this.#runtime = runtime;
    this.#events = new Events(client, runtime);
    void chore("look over the CRDs", HEARTBEATS_PER_LOOK * heartbeatMs, runtime, () => this.#lookOver()).repeat();
  }

  /** As `installCrds`, and it keeps them from then on. */
  async install(kinds: readonly Kind[]): Promise<{ foreign: string[] }> {
    try {
      return await installCrds(this.#client, kinds, { ...this.#runtime, install: this.#install });
    } finally {
      // Also after a failure, since the deletion of a CRD may be waiting for our own finalizers.
      await Promise.all(kinds.map((kind) => this.#adopt(kind)));
    }
  }

  async begin(resource: Resource, held: () => KubeObject[]): Promise<Vouch | undefined> {
    const kept = this.#kept.get(resource);
    if (!kept) return undefined;
    kept.caches.add(held);
    await kept.mending;
    const { losses } = kept;
    return async () => {
      if (kept.losses === losses) await this.#examine(kept);
      if (kept.losses !== losses) throw new Error(`the CRD ${crdNameOf(kept.kind)} was deleted`);
    };
  }

  async #adopt(kind: Kind): Promise<void> {
    const crd = await this.#read(kind);
    // One that has never been there is not lost.
    if (crd === "forbidden" && (await notServed(this.#client, [kind]))) return;
    if (!crd || this.#kept.has(kind) || (crd !== "forbidden" && revisionOf(crd) === undefined)) return;
    const kept: Kept = { kind, uid: crd === "forbidden" ? undefined : crd.metadata.uid, losses: 0, caches: new Set() };
    this.#kept.set(kind, kept);
    if (crd !== "forbidden" && crd.metadata.deletionTimestamp) this.#mend(kept);
  }

  async #lookOver(): Promise<void> {
    for (const kept of this.#kept.values()) if (!kept.mending) await this.#examine(kept);
  }

  async #examine(kept: Kept): Promise<void> {
    const { kind, losses } = kept;
    const crd = await this.#read(kind);
    const stands =
      crd === "forbidden"
        ? !(await notServed(this.#client, [kind]))
        : crd && !crd.metadata.deletionTimestamp && crd.metadata.uid === (kept.uid ?? crd.metadata.uid);
    if (!stands && kept.losses === losses) this.#mend(kept);
  }

  #mend(kept: Kept): void {
    const { log, troubles } = this.#runtime;
    const { kind } = kept;
    const name = crdNameOf(kind);
    const salvage = new Salvage(
      this.#client,
      kind,
      [...kept.caches].flatMap((held) => held()),
    );
    const attempt = async (): Promise<void> => {
      const dying = await this.#read(kind);
      if (dying && dying !== "forbidden" && dying.metadata.deletionTimestamp) await salvage.letGo(dying, this.#install);
      const { foreign } = await installCrds(this.#client, [kind], { ...this.#runtime, install: this.#install });
      if (foreign.length > 0) throw new Error("another product has installed it since; restart the daemon");
      const crd = await this.#read(kind);
      if (!crd || (crd !== "forbidden" && crd.metadata.deletionTimestamp)) throw new Error("it is being deleted");
      const count = await salvage.putBack();
      kept.uid = crd === "forbidden" ? undefined : crd.metadata.uid;
      const text = `the CRD ${name} was deleted and is installed again; the daemon put back ${count} of its objects`;
      const subject = { ...customResourceDefinitions, metadata: { name, uid: kept.uid } };
      this.#events.recordChange(subject, "Warning", "Restored", text);
    };
    log.warn({ crd: name }, "a CRD was deleted; nothing is removed on its account");
    kept.losses++;
    kept.mending = keepTrying(`get the CRD ${name} back`, this.#runtime, () =>
      attempt().catch((error: unknown) => {
        troubles?.report(kept, { text: `the CRD ${name} was deleted: ${messageOf(error)}` });
        throw error;
      }),
    ).finally(() => {
      troubles?.clear(kept);
      kept.mending = undefined;
    });
    // Only the end of the daemon's life makes it fail.
    kept.mending.catch(() => {});
  }

  async #read(kind: Kind): Promise<Crd | "forbidden" | undefined> {
    const { apiVersion, plural } = customResourceDefinitions;
    const path = `${apiPathOf(apiVersion)}/${plural}/${crdNameOf(kind)}`;
    try {
      return await this.#client.json<Crd>({ method: "GET", path, headers: { accept: METADATA_ONLY } });
    } catch (error) {
      if (isForbidden(error)) return "forbidden";
      if (isNotFound(error)) return undefined;
      throw error;
    }
  }
}
