import { pino } from "pino";
import { type ConfigMap, configMaps } from "../../src/api/core.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import { isConflict, isNotFound } from "../../src/kube/errors.ts";
import { Informer } from "../../src/kube/informer.ts";
import type { Objects } from "../../src/kube/objects.ts";
import type { Dice } from "./dice.ts";

export const DELIVERED_NAMESPACE = "chaos";

/** One change of a delivered object. It has no data if it was deleted. */
export interface Change {
  object: string;
  data?: Record<string, string> | undefined;
  isByHand?: boolean;
}

/** A cluster that takes deliveries. A watch of its own API server is the truth about them. */
export class Till {
  readonly changes: Change[] = [];
  readonly #objects: Objects<ConfigMap>;
  readonly #informer: Informer<ConfigMap>;
  readonly #deletedByHand = new Set<string | undefined>();

  constructor(client: KubeClient, signal: AbortSignal) {
    this.#objects = client.resource(configMaps, DELIVERED_NAMESPACE);
    this.#informer = new Informer(this.#objects, { log: pino({ enabled: false }), signal });
    this.#informer.onChange((key, current, previous) => {
      const object = key.slice(DELIVERED_NAMESPACE.length + 1);
      if (previous && previous.metadata.uid !== current?.metadata.uid) {
        this.changes.push({ object, isByHand: this.#deletedByHand.has(previous.metadata.uid) });
      }
      if (current) this.changes.push({ object, data: current.data ?? {} });
    });
  }

  /** Edits or deletes one object by hand. */
  async meddle(dice: Dice): Promise<void> {
    const [place, deletes] = [dice.fraction(), dice.fraction() < 0.5];
    const { name, uid } = this.#informer.values()[Math.floor(place * this.#informer.size)]?.metadata ?? {};
    if (!name) return;
    try {
      if (deletes) this.#deletedByHand.add(uid);
      await (deletes ? this.#objects.delete(name, { uid }) : this.#objects.patch(name, { data: { cluster: "other" } }));
    } catch (error) {
      if (!isNotFound(error) && !isConflict(error)) throw error;
    }
  }
}
