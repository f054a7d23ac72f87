import type { ObjectKey } from "../../../src/apply/converge/ports.ts";
import type { World } from "../world.ts";
import type { Facts } from "./hub.ts";

/** One state of a source. Each of its objects bears its stamp, so a cluster's writes tell what that cluster runs. */
export interface Edition {
  stamp: number;
  atMs: number;
  delivery: string;
  objects: string[];
  /** A variant leaves this one out of the clusters whose size is small. */
  optional?: string;
}

export const keyOf = (object: string): ObjectKey => `/ConfigMap/default/${object}`;
export const objectAt = (key: ObjectKey): string => key.split("/").at(-1);

export function objectsFor({ objects, optional }: Edition, { labels }: Facts): string[] {
  return objects.filter((object) => object !== optional || labels?.size !== "small");
}

/** What each of its objects must hold in a cluster. */
export function dataFor({ stamp }: Edition, cluster: string, { labels, values }: Facts) {
  return { stamp: `${stamp}`, cluster, size: labels?.size ?? "none", till: values?.till ?? "none" };
}

/** Every source that users have written. */
export class Editions<More = object> {
  readonly #world: World;
  readonly #all: (Edition & More)[] = [];

  constructor(world: World) {
    this.#world = world;
  }

  add(draft: Omit<Edition, "stamp" | "atMs"> & More): Edition & More {
    this.#all.push({ ...draft, stamp: this.#all.length, atMs: this.#world.timeline.nowMs });
    return this.#all.at(-1);
  }

  of(manifest: string): Edition & More {
    return this.#all[JSON.parse(manifest).data.stamp];
  }

  /** The fields of a spec. Some sources are large enough to be cut short on a thin link. */
  specOf({ stamp, objects, optional }: Edition) {
    const placeholder = (path: string) => `\${cluster.${path}}`;
    const data = {
      stamp: `${stamp}`,
      cluster: placeholder("name"),
      size: placeholder("labels.size:-none"),
      till: placeholder("values.till:-none"),
    };
    const ballast = { annotations: { ballast: "x".repeat(stamp % 4 === 3 ? 40_000 : 0) } };
    const manifests = objects.map((name, index) => ({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name, ...(index === 0 && ballast) },
      data,
    }));
    const small = {
      name: "small",
      clusterLabelSelector: { matchLabels: { size: "small" } },
      patches: [{ target: { kind: "ConfigMap", name: optional }, patch: { $patch: "delete" } }],
    };
    return { source: { manifests }, variants: optional ? [small] : undefined };
  }
}
