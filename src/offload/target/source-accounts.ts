/**
 * The service accounts that are made for Sources. They have no owner reference: a Source that is put back after its CRD
 * was deleted has a new UID, so the garbage collector would take the account, and every token of it.
 */
import { serviceAccounts } from "../../api/core.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isForbidden } from "../../kube/errors.ts";
import { keyOf } from "../../kube/informer.ts";
import { OWNER_ANNOTATION, PURPOSE_LABEL } from "../../kube/kept-objects.ts";
import { messageOf } from "../../runtime/errors.ts";
import { quietWarnings, type Warn } from "../../runtime/log.ts";
import type { Runtime } from "../../runtime/runtime.ts";

const PURPOSE = "source";

export class SourceAccounts {
  readonly #client: KubeClient;
  readonly #warn: Warn;

  constructor(client: KubeClient, { log, clock }: Runtime) {
    this.#client = client;
    this.#warn = quietWarnings(log, clock);
  }

  /** One that we make goes with the Source. One that was there stays. */
  async ensure(source: KubeObject, account: { name: string; namespace: string }): Promise<void> {
    const objects = this.#client.resource(serviceAccounts, account.namespace);
    const marks = { labels: { [PURPOSE_LABEL]: PURPOSE }, annotations: { [OWNER_ANNOTATION]: keyOf(source) } };
    const stored = await objects.get(account.name);
    if (!stored) {
      await objects.create({ metadata: { ...account, ...marks } });
      return;
    }
    // 0.1.0 made the Source its owner.
    const { ownerReferences: owners = [], resourceVersion } = stored.metadata;
    const ownerReferences = owners.filter(({ uid }) => uid !== source.metadata.uid);
    if (ownerReferences.length === owners.length) return;
    await objects
      .patch(account.name, { metadata: { ...marks, ownerReferences, resourceVersion } })
      .catch((error: unknown) => this.#bearRefusal(error, "cannot take over a Source's service account"));
  }

  /** Removes those that were made for the Source with this key. */
  async remove(key: string): Promise<void> {
    const selector = { labelSelector: `${PURPOSE_LABEL}=${PURPOSE}` };
    for await (const { items } of this.#client.resource(serviceAccounts).pages(selector)) {
      for (const { name, namespace, uid, annotations } of items.map(({ metadata }) => metadata)) {
        if (annotations?.[OWNER_ANNOTATION] !== key) continue;
        await this.#client.resource(serviceAccounts, namespace).delete(name, { uid });
      }
    }
  }

  /** The Source works all the same. */
  #bearRefusal(error: unknown, message: string): void {
    if (!isForbidden(error)) throw error;
    this.#warn({ cause: messageOf(error) }, message);
  }
}
