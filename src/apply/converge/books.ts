import { isDeepStrictEqual } from "node:util";
import { keyOf } from "./keys.ts";
import type { InventoryEntry, ObjectKey, Ownership } from "./ports.ts";

/** An inventory during one call. Changes gather, since each save costs as much as the whole. */
export class Books {
  readonly #entries: Map<ObjectKey, InventoryEntry>;
  readonly #save: Ownership["save"];
  #saved: InventoryEntry[];
  #isChanged = false;

  constructor({ inventory, save }: Pick<Ownership, "inventory" | "save">) {
    this.#entries = new Map(inventory.entries.map((entry) => [keyOf(entry), entry]));
    this.#saved = inventory.entries;
    this.#save = save;
  }

  get(key: ObjectKey): InventoryEntry | undefined {
    return this.#entries.get(key);
  }

  /** What is undefined in `change` is taken out. */
  amend(key: ObjectKey, change: Partial<InventoryEntry>): void {
    const before = this.#entries.get(key);
    const after: InventoryEntry = JSON.parse(JSON.stringify({ ...before, ...change }));
    if (isDeepStrictEqual(before, after)) return;
    this.#entries.set(key, after);
    this.#isChanged = true;
  }

  forget(key: ObjectKey): void {
    if (this.#entries.delete(key)) this.#isChanged = true;
  }

  /** Makes every change so far durable. */
  async flush(): Promise<void> {
    if (!this.#isChanged) return;
    this.#isChanged = false;
    const entries = [...this.#entries.values()];
    if (isDeepStrictEqual(entries, this.#saved)) return;
    await this.#save({ entries });
    this.#saved = entries;
  }
}
