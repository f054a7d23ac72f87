import { configMaps, type Secret, secrets } from "../api/core.ts";
import { entry } from "../runtime/collections.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { KubeClient } from "./client.ts";
import { Informer } from "./informer.ts";
import { Scope } from "./scope.ts";

const RESOURCES = { configMaps, secrets };

type FileObject = Secret & { binaryData?: Record<string, string> };

interface FileName {
  kind: keyof typeof RESOURCES;
  namespace: string;
  name: string;
}

interface Watch {
  cache: Informer<FileObject>;
  scope: Scope;
  users: Set<string>;
}

/** Watches single ConfigMaps and Secrets for as long as something uses them, as a kubelet does. It never holds the rest. */
export class WatchedObjects {
  readonly #client: KubeClient;
  readonly #runtime: Runtime;
  readonly #onChange: (user: string) => void;
  readonly #watches = new Map<string, Watch>();
  readonly #used = new Map<string, string[]>();

  /** `onChange` is also called when a file that was not yet known is. */
  constructor(client: KubeClient, runtime: Runtime, onChange: (user: string) => void) {
    this.#client = client;
    this.#runtime = runtime;
    this.#onChange = onChange;
  }

  /** Makes these all that the user uses, and gives them, with undefined for one that does not exist. Undefined until all are known. */
  use(user: string, files: readonly FileName[]): (FileObject | undefined)[] | undefined {
    const keys = files.map(({ kind, namespace, name }) => `${kind}/${namespace}/${name}`);
    const watches = files.map((file, index) => entry(this.#watches, keys[index] ?? "", () => this.#watch(file)));
    for (const { users } of watches) users.add(user);
    for (const key of this.#used.get(user) ?? []) {
      const watch = this.#watches.get(key);
      if (keys.includes(key) || !watch?.users.delete(user) || watch.users.size > 0) continue;
      watch.scope.abort();
      this.#watches.delete(key);
    }
    if (keys.length > 0) this.#used.set(user, keys);
    else this.#used.delete(user);
    return watches.every(({ cache }) => cache.synced) ? watches.map(({ cache }) => cache.values()[0]) : undefined;
  }

  #watch({ kind, namespace, name }: FileName): Watch {
    const scope = new Scope(this.#runtime.signal);
    const objects = this.#client.resource<FileObject>(RESOURCES[kind], namespace);
    const fieldSelector = `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}`;
    const cache = new Informer(objects, { ...this.#runtime, signal: scope.signal, fieldSelector });
    const users = new Set<string>();
    const tell = (): void => {
      for (const user of users) this.#onChange(user);
    };
    cache.onChange(tell);
    cache.whenSynced().then(tell, () => {});
    return { cache, scope, users };
  }
}
