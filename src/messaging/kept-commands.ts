import { isLargeCommand, LIMITS } from "../tunnel/protocol.ts";

/** Commands that were sent in order, so that both ends of a link forget the same ones. */
export class Shelf<T> {
  readonly #byDigest = new Map<string, { size: number; value: T }>();
  #size = 0;

  get overLimit(): boolean {
    return !fits(this.#byDigest.size, this.#size);
  }

  get(digest: string): T | undefined {
    return this.#byDigest.get(digest)?.value;
  }

  add(digest: string, size: number, value: T): void {
    this.forget(digest);
    this.#byDigest.set(digest, { size, value });
    this.#size += size;
  }

  forget(digest: string): void {
    this.#size -= this.#byDigest.get(digest)?.size ?? 0;
    this.#byDigest.delete(digest);
  }

  /** Forgets the oldest that are not in use until one of this size fits, and says which. Or else forgets none. */
  makeRoom(size: number, isInUse: (digest: string) => boolean): string[] | undefined {
    const spare: string[] = [];
    let total = this.#size + size;
    const isEnough = (): boolean => fits(this.#byDigest.size + 1 - spare.length, total);
    for (const [digest, kept] of this.#byDigest) {
      if (isEnough()) break;
      if (isInUse(digest)) continue;
      spare.push(digest);
      total -= kept.size;
    }
    if (!isEnough()) return undefined;
    for (const digest of spare) this.forget(digest);
    return spare;
  }
}

/**
 * The commands that one direction of a link has carried. A later grant refers to one by its digest, so a link
 * carries a command once, and a large one on a slow link is followed by a grant that is still good.
 */
export class KeptCommands<T> {
  readonly #small = new Shelf<T>();
  readonly #large: Shelf<T>;

  /** On a paced link small commands overtake large ones, so each size makes room only among its own. */
  constructor(paced: boolean) {
    this.#large = paced ? new Shelf() : this.#small;
  }

  get(digest: string): T | undefined {
    return this.#small.get(digest) ?? this.#large.get(digest);
  }

  shelfFor(command: string): Shelf<T> {
    return isLargeCommand(command) ? this.#large : this.#small;
  }
}

function fits(count: number, size: number): boolean {
  return count <= LIMITS.keptCommands && size <= LIMITS.keptCommandBytes;
}
