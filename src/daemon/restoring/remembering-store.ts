import { SEALING_DOCUMENT, sealingKeyFormat } from "../../identity/sealing.ts";
import { IDENTITY_DOCUMENT, identityFormat, KEY_DOCUMENT, keyFormat } from "../../identity/stored-identity.ts";
import { NOTICES_FAMILY, noticesFormat } from "../../identity/stored-notices.ts";
import { decodeDocument, type Format } from "../../state/document.ts";
import { familyOf, type Store } from "../../state/store.ts";
import { BEACON_DOCUMENT, beaconFormat } from "../../tree/beacons.ts";
import { WHEREABOUTS_DOCUMENT, whereaboutsFormat } from "../../tree/surroundings.ts";

const FORMATS: Record<string, Format<unknown>> = {
  [IDENTITY_DOCUMENT]: identityFormat,
  [KEY_DOCUMENT]: keyFormat,
  [NOTICES_FAMILY]: noticesFormat,
  [SEALING_DOCUMENT]: sealingKeyFormat,
  [WHEREABOUTS_DOCUMENT]: whereaboutsFormat,
  [BEACON_DOCUMENT]: beaconFormat,
};
export const REMEMBERED_FAMILIES = Object.keys(FORMATS);

/** A store that remembers the last sound text of each document that a restart needs. */
export class RememberingStore implements Store {
  readonly #store: Store;
  readonly #onFirstSight: (name: string) => void;
  readonly #texts = new Map<string, string>();

  constructor(store: Store, onFirstSight: (name: string) => void) {
    this.#store = store;
    this.#onFirstSight = onFirstSight;
  }

  locate(name: string): string {
    return this.#store.locate(name);
  }

  async read(name: string): Promise<string | undefined> {
    const text = await this.#store.read(name);
    if (text !== undefined) this.#remember(name, text);
    return text;
  }

  async create(name: string, text: string): Promise<boolean> {
    const isCreated = await this.#store.create(name, text);
    if (isCreated) this.#remember(name, text);
    return isCreated;
  }

  async write(name: string, text: string): Promise<void> {
    await this.#store.write(name, text);
    this.#remember(name, text);
  }

  delete(name: string): Promise<void> {
    this.#texts.delete(name);
    return this.#store.delete(name);
  }

  async *scan(family: string): AsyncIterable<[string, string]> {
    for await (const [name, text] of this.#store.scan(family)) {
      this.#remember(name, text);
      yield [name, text];
    }
  }

  /** False if the name is taken, or the daemon deleted it itself. */
  async putBack(name: string): Promise<boolean> {
    const text = this.#texts.get(name);
    return text !== undefined && this.#store.create(name, text);
  }

  #remember(name: string, text: string): void {
    const format = FORMATS[familyOf(name)];
    if (!format) return;
    try {
      decodeDocument(format, text, name);
    } catch {
      // The cure for a damaged document is to delete it.
      return;
    }
    if (!this.#texts.has(name)) this.#onFirstSight(name);
    this.#texts.set(name, text);
  }
}
