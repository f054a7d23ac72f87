import { createHash } from "node:crypto";

/** Choices that follow from a seed. */
export class Dice {
  readonly #seed: string;
  #throws = 0;

  constructor(seed: string) {
    this.#seed = seed;
  }

  /** From 0 up to 1. */
  fraction(): number {
    return (
      createHash("sha256")
        .update(`${this.#seed}/${this.#throws++}`)
        .digest()
        .readUInt32BE() /
      2 ** 32
    );
  }

  /** A whole number, with both ends included. */
  between(min: number, max: number): number {
    return min + Math.floor(this.fraction() * (max - min + 1));
  }

  pick<T>(items: readonly T[]): T {
    const item = items[this.between(0, items.length - 1)];
    if (item === undefined) throw new Error("there is nothing to pick from");
    return item;
  }
}
