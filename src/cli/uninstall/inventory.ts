import { crdNameOf, customResourceDefinitions, revisionOf } from "../../api/crd.ts";
import type { Kind } from "../../api/kind.ts";
import { KINDS } from "../../api/kinds.ts";
import type { KubeObject, Resource } from "../../api/meta.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isNotFound } from "../../kube/errors.ts";
import { keyOf } from "../../kube/informer.ts";
import type { Selectors } from "../../kube/objects.ts";

export interface Found<T extends KubeObject = KubeObject> {
  resource: Resource;
  object: T;
}

export function titleOf({ resource, object }: Found): string {
  return `${resource.kind} ${keyOf(object)}`;
}

/** Looks objects up in a cluster where any of our kinds may be missing, or be another product's. */
export class Inventory {
  /** The CRDs that are ours. Admiralty and FLUIDOS have some of the same names. */
  readonly crds: ReadonlyMap<Kind, Found>;
  readonly #client: KubeClient;

  private constructor(client: KubeClient, crds: ReadonlyMap<Kind, Found>) {
    this.#client = client;
    this.crds = crds;
  }

  static async open(client: KubeClient): Promise<Inventory> {
    const resource = customResourceDefinitions;
    const crds = await Promise.all(
      KINDS.map(async (kind): Promise<[Kind, Found][]> => {
        const object = await client.resource(resource).get(crdNameOf(kind));
        return object && revisionOf(object) !== undefined ? [[kind, { resource, object }]] : [];
      }),
    );
    return new Inventory(client, new Map(crds.flat()));
  }

  /** In every namespace. A kind that is not served has no objects. */
  async list<T extends KubeObject>(resources: readonly Resource<T>[], selectors: Selectors = {}): Promise<Found<T>[]> {
    const lists = await Promise.all(
      resources.map(async (resource) => {
        try {
          return (await this.#client.resource(resource).list(selectors)).map((object) => ({ resource, object }));
        } catch (error) {
          if (isNotFound(error)) return [];
          throw error;
        }
      }),
    );
    return lists.flat();
  }

  /** Like `list`, but nothing of a kind that another product installed. */
  listOurs<T extends KubeObject>(kinds: readonly Kind<T>[]): Promise<Found<T>[]> {
    return this.list(kinds.filter((kind) => this.crds.has(kind)));
  }

  async named<T extends KubeObject>(
    resources: readonly Resource<T>[],
    names: readonly string[],
    namespace?: string,
  ): Promise<Found<T>[]> {
    const found: Found<T>[] = [];
    for (const resource of resources) {
      for (const name of names) {
        const object = await this.#client.resource(resource, namespace).get(name);
        if (object) found.push({ resource, object });
      }
    }
    return found;
  }
}
