import { GROUP } from "../api/kind.ts";
import type { KubeObject, Resource } from "../api/meta.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { KubeClient } from "./client.ts";
import { ensureObject } from "./ensure.ts";
import { Informer, keyOf } from "./informer.ts";

export const PURPOSE_LABEL = `${GROUP}/purpose`;
export const OWNER_ANNOTATION = `${GROUP}/kept-for`;

export interface Wanted {
  resource: Resource;
  object: KubeObject & Partial<Record<"roleRef" | "subjects" | "rules" | "spec" | "data", unknown>>;
}

interface KeptObjectsOptions {
  client: KubeClient;
  /** Tells these from the objects of another keeper. */
  purpose: string;
  resources: readonly Resource[];
  /** Their names are ones that a user could have chosen too, so an object that is not ours is an error. */
  neverAdopts?: boolean;
  /** An owner has few objects and none needs another, so they are written at once. */
  writesAtOnce?: boolean;
  /** Objects of one resource are removed only once the unwanted ones of those before it are gone. */
  removesInTurn?: boolean;
  /** One of this owner's objects was found, edited or deleted. */
  onChange(owner: string): void;
}

/** Objects that are kept for some owner: repaired if they are edited, and removed once it no longer wants them. */
export class KeptObjects {
  readonly #options: KeptObjectsOptions;
  readonly #caches: Map<Resource, Informer<Wanted["object"]>>;

  constructor(options: KeptObjectsOptions, runtime: Runtime) {
    const { client, purpose, resources, onChange } = options;
    this.#options = options;
    const labelSelector = `${PURPOSE_LABEL}=${purpose}`;
    this.#caches = new Map(
      resources.map((resource) => [resource, new Informer(client.resource(resource), { ...runtime, labelSelector })]),
    );
    for (const cache of this.#caches.values()) {
      cache.onChange((_key, current, previous) => {
        for (const owner of [ownerOf(current), ownerOf(previous)]) if (owner !== undefined) onChange(owner);
      });
    }
  }

  /** Gives whether it removed any. */
  async keep(owner: string, wanted: readonly Wanted[]): Promise<boolean> {
    await Promise.all([...this.#caches.values()].map((cache) => cache.whenSynced()));
    // One that cannot be made must hold up neither the others nor a removal.
    const failures: unknown[] = [];
    const ensure = (one: Wanted): Promise<unknown> =>
      this.#ensure(owner, one).catch((error: unknown) => failures.push(error));
    if (this.#options.writesAtOnce) await Promise.all(wanted.map(ensure));
    else for (const one of wanted) await ensure(one);
    let hasRemoved = false;
    for (const [resource, cache] of this.#caches) {
      const unwanted = cache
        .values()
        .filter(
          (stored) =>
            ownerOf(stored) === owner &&
            !wanted.some((one) => one.resource === resource && keyOf(one.object) === keyOf(stored)),
        );
      for (const stored of unwanted) {
        const { name, namespace, uid, deletionTimestamp } = stored.metadata;
        const objects = this.#options.client.resource(resource, namespace);
        if (!deletionTimestamp && (await objects.delete(name, { uid }))) hasRemoved = true;
      }
      if (this.#options.removesInTurn && unwanted.length > 0) break;
    }
    if (failures.length > 0) throw failures[0];
    return hasRemoved;
  }

  async #ensure(owner: string, { resource, object }: Wanted): Promise<void> {
    const { client, purpose, neverAdopts = false } = this.#options;
    const metadata = {
      ...object.metadata,
      labels: { ...object.metadata.labels, [PURPOSE_LABEL]: purpose },
      annotations: { [OWNER_ANNOTATION]: owner },
    };
    const objects = client.resource<Wanted["object"]>(resource, metadata.namespace);
    const owns = (stored: KubeObject): boolean => ownerOf(stored) === owner;
    await ensureObject(objects, { ...object, metadata }, { cache: this.#caches.get(resource), owns, neverAdopts });
  }
}

function ownerOf(object: KubeObject | undefined): string | undefined {
  return object?.metadata.annotations?.[OWNER_ANNOTATION];
}
