import { OWN_LABEL, type Secret, secretData, secrets, secretText } from "../api/core.ts";
import { GROUP } from "../api/kind.ts";
import type { KubeClient } from "../kube/client.ts";
import { ApiError, isConflict, isNotFound, isTransient } from "../kube/errors.ts";
import { Informer } from "../kube/informer.ts";
import type { Objects } from "../kube/objects.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { familyOf, type Store, StoreRefusal } from "./store.ts";

const PREFIX = "clustercontroller-";
export const FAMILY_LABEL = `${GROUP}/state`;
const KEY = "state.json";
const PAGE = 100;

/** A store in the cluster's own API: one Secret an entry, in the daemon's namespace. */
export class SecretStore implements Store {
  readonly #secrets: Objects<Secret>;
  readonly #namespace: string;

  constructor(client: KubeClient, namespace: string) {
    this.#secrets = client.resource(secrets, namespace);
    this.#namespace = namespace;
  }

  locate(name: string): string {
    return `Secret ${this.#namespace}/${PREFIX}${name}`;
  }

  async read(name: string): Promise<string | undefined> {
    const secret = await this.#secrets.get(secretNameOf(name));
    return secret && textOf(secret);
  }

  async create(name: string, text: string): Promise<boolean> {
    try {
      await this.#secrets.create(this.#secret(name, text));
      return true;
    } catch (error) {
      if (isConflict(error)) return false;
      throw this.#classify(error);
    }
  }

  async write(name: string, text: string): Promise<void> {
    try {
      await this.#secrets.update(this.#secret(name, text));
    } catch (error) {
      if (!isNotFound(error)) throw this.#classify(error);
      if (!(await this.create(name, text))) await this.write(name, text);
    }
  }

  async delete(name: string): Promise<void> {
    await this.#secrets.delete(secretNameOf(name));
  }

  async *scan(family: string): AsyncIterable<[string, string]> {
    for await (const page of this.#secrets.pages({ labelSelector: `${FAMILY_LABEL}=${family}`, limit: PAGE })) {
      for (const secret of page.items) yield [secret.metadata.name.slice(PREFIX.length), textOf(secret)];
    }
  }

  /** Tells of each change to a family, whoever made it. An entry that is gone has no text. */
  watch(family: string, runtime: Runtime, listener: (name: string, text: string | undefined) => void): void {
    const informer = new Informer(this.#secrets, { ...runtime, labelSelector: `${FAMILY_LABEL}=${family}` });
    informer.onChange((_key, current, previous) => {
      const secret = current ?? previous;
      if (secret) listener(secret.metadata.name.slice(PREFIX.length), current && textOf(current));
    });
  }

  #secret(name: string, text: string): Secret {
    const labels = { [OWN_LABEL]: "state", [FAMILY_LABEL]: familyOf(name) };
    return {
      metadata: { name: secretNameOf(name), namespace: this.#namespace, labels },
      data: secretData({ [KEY]: text }),
    };
  }

  #classify(error: unknown): unknown {
    if (!(error instanceof ApiError) || isTransient(error) || error.status === 401) return error;
    return new StoreRefusal(`cannot write Secrets in namespace ${this.#namespace}: ${error.message}`);
  }
}

export function secretNameOf(name: string): string {
  return PREFIX + name;
}

/** A Secret that lost its key reads as damaged, not as absent. */
function textOf(secret: Secret): string {
  return secretText(secret, KEY) ?? "";
}
