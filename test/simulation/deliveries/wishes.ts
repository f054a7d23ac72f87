import { entry } from "../../../src/runtime/collections.ts";
import type { World } from "../world.ts";
import { type Edition, objectsFor } from "./editions.ts";
import type { Facts } from "./hub.ts";

/** An edition may be a slip: Empty is invalid, and Shrunken drops so much that a person must allow it. */
export interface Flaws {
  flaw?: "Empty" | "Shrunken";
  /** Tells a Delivery from an earlier one of its name. */
  life: string;
}

/** What users have asked of one Delivery, in the simulation's own terms. */
export interface Wish {
  edition: Edition & Flaws;
  /** It selects the clusters that have one of these labels `zone`. */
  zones: string[];
  onDelete: "Keep" | "Remove";
  suspend: boolean;
  /** What its deletion is to do with the objects. */
  ending?: "Keep" | "Remove";
}

/** No cluster is in it. */
export const TYPO = "nroth";

export function selects({ zones, ending }: Wish, { labels }: Facts): boolean {
  return !ending && zones.includes(labels.zone);
}

export function wants(wish: Wish, facts: Facts, object: string): boolean {
  return selects(wish, facts) && objectsFor(wish.edition, facts).includes(object);
}

/** Every value that each name has had. */
export class Annals<T> {
  readonly #world: World;
  readonly #entries = new Map<string, { atMs: number; value: T }[]>();

  constructor(world: World) {
    this.#world = world;
  }

  get names(): string[] {
    return [...this.#entries.keys()];
  }

  note(name: string, value: T): void {
    entry(this.#entries, name, () => []).push({ atMs: this.#world.timeline.nowMs, value });
  }

  latest(name: string): T | undefined {
    return this.#entries.get(name)?.at(-1).value;
  }

  /** From the one that stood at that time. */
  since(name: string, sinceMs: number): T[] {
    const all = this.#entries.get(name);
    const first = all.findLastIndex(({ atMs }) => atMs <= sinceMs);
    return all.slice(Math.max(0, first)).map(({ value }) => value);
  }
}
