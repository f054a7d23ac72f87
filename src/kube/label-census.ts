import type { Labels } from "../api/label-selector.ts";
import { entry } from "../runtime/collections.ts";

/** Counts the labels of a changing set of objects. Each event costs the same, whatever the size of the set. */
export class LabelCensus {
  readonly #counts = new Map<string, Map<string, number>>();
  #objects = 0;

  /** Undefined stands for an object that is not in the set. */
  replace(current: Labels | undefined, previous: Labels | undefined): void {
    if (previous) this.#count(previous, -1);
    if (current) this.#count(current, 1);
  }

  has(key: string): boolean {
    return this.#counts.has(key);
  }

  /** Those that every object has, with one value. */
  shared(): Labels {
    return Object.fromEntries(
      [...this.#counts].flatMap(([key, values]) => {
        const [first] = values;
        return first?.[1] === this.#objects ? [[key, first[0]]] : [];
      }),
    );
  }

  #count(labels: Labels, sign: 1 | -1): void {
    this.#objects += sign;
    for (const [key, value] of Object.entries(labels)) {
      const values = entry(this.#counts, key, () => new Map<string, number>());
      const count = (values.get(value) ?? 0) + sign;
      if (count > 0) values.set(value, count);
      else values.delete(value);
      if (values.size === 0) this.#counts.delete(key);
    }
  }
}
