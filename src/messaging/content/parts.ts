import { PART_BYTES } from "./protocol.ts";

/** Those parts of one ciphertext that a daemon has. Nothing has checked them. */
export class Parts {
  readonly bytes: number;
  readonly count: number;
  readonly #byIndex = new Map<number, Buffer>();
  #heldBytes = 0;

  constructor(bytes: number) {
    this.bytes = bytes;
    this.count = Math.ceil(bytes / PART_BYTES);
  }

  get heldBytes(): number {
    return this.#heldBytes;
  }

  get isFull(): boolean {
    return this.#byIndex.size === this.count;
  }

  has(index: number): boolean {
    return this.#byIndex.has(index);
  }

  /** Whether these bytes are whole parts from that one on. */
  fits(first: number, data: Buffer): boolean {
    const end = first * PART_BYTES + data.length;
    return end === this.bytes || (end < this.bytes && data.length % PART_BYTES === 0);
  }

  /** The data must fit. A part that is here already stays. */
  put(first: number, data: Buffer): void {
    for (let at = 0, index = first; at < data.length; at += PART_BYTES, index++) {
      if (this.has(index)) continue;
      const part = data.subarray(at, at + PART_BYTES);
      this.#byIndex.set(index, part);
      this.#heldBytes += part.length;
    }
  }

  putAll(other: Parts): void {
    for (const [index, part] of other.#byIndex) this.put(index, part);
  }

  /** Up to the first that is missing. */
  read(first = 0, count = this.count): Buffer {
    const run: Buffer[] = [];
    for (let index = first; index < first + count; index++) {
      const part = this.#byIndex.get(index);
      if (!part) break;
      run.push(part);
    }
    return Buffer.concat(run);
  }
}

/** The same of a ciphertext that is whole. */
export function partsOf(whole: Buffer, first: number, count: number): Buffer {
  return whole.subarray(first * PART_BYTES, (first + count) * PART_BYTES);
}
