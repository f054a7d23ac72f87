import { type Cluster, clusters, HOME_ANNOTATION, JOINED_ANNOTATION, KEY_ANNOTATION, ROOT } from "../../api/cluster.ts";
import type { HomePath } from "../../identity/member.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { writeStatus } from "../../kube/status.ts";
import { entry, removeFrom } from "../../runtime/collections.ts";
import type { Runtime } from "../../runtime/runtime.ts";

/** What the root noted on a Cluster object when it let the cluster in. */
export interface Registration {
  key: string;
  joinedAtMs: number;
  /** The path of the home parent, as it was when the root accepted it. */
  home: HomePath;
}

export function registrationOf({ metadata: { annotations = {} } }: Cluster): Registration | undefined {
  const { [KEY_ANNOTATION]: key, [JOINED_ANNOTATION]: joined, [HOME_ANNOTATION]: home } = annotations;
  if (!key || home === undefined || !Number.isSafeInteger(Number(joined))) return undefined;
  return { key, joinedAtMs: Number(joined), home: home === "" ? [] : home.split("/") };
}

export function annotationsOf({ key, joinedAtMs, home }: Registration): Record<string, string> {
  return { [KEY_ANNOTATION]: key, [JOINED_ANNOTATION]: String(joinedAtMs), [HOME_ANNOTATION]: home.join("/") };
}

/** The home path that a Cluster object shows, such as `root/eu/paris`. It has one before its first status. */
export function shownPath(cluster: Cluster): string {
  return cluster.status?.path ?? [...(registrationOf(cluster)?.home ?? [ROOT]), cluster.metadata.name].join("/");
}

/** This cluster's Cluster objects, watched, and indexed by ancestor. */
export class Directory {
  readonly objects: Objects<Cluster>;
  readonly cache: Informer<Cluster>;
  readonly #subtrees = new Map<string, Set<string>>();

  constructor(client: KubeClient, runtime: Runtime) {
    this.objects = client.resource(clusters);
    this.cache = new Informer(this.objects, runtime);
    this.cache.onChange((name, current, previous) => {
      const [before, after] = [previous && shownPath(previous), current && shownPath(current)];
      if (before === after) return;
      for (const ancestor of before?.split("/") ?? []) removeFrom(this.#subtrees, ancestor, name);
      for (const ancestor of after?.split("/") ?? []) entry(this.#subtrees, ancestor, () => new Set()).add(name);
    });
  }

  get(name: string): Cluster | undefined {
    return this.cache.get(name);
  }

  /** The names in a cluster's home subtree, its own included if it has an object. */
  subtree(name: string): string[] {
    return [...(this.#subtrees.get(name) ?? [])];
  }

  /** Creates the object, or updates it by compare-and-swap. */
  async save(cluster: Cluster): Promise<Cluster> {
    const exists = cluster.metadata.resourceVersion !== undefined;
    const saved = await (exists ? this.objects.update(cluster) : this.objects.create(cluster));
    this.cache.observe(saved);
    return saved;
  }

  saveStatus(cluster: Cluster, status: Cluster["status"]): Promise<Cluster> {
    return writeStatus(this.objects, this.cache, cluster, status);
  }
}
