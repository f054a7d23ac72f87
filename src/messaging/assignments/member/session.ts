import { Untrusted } from "../../../identity/trust.ts";
import { ASSIGNMENT_LIMITS, type CallOf, firstPage, type Item, type News } from "../messages.ts";
import type { Caller } from "./caller.ts";

/** A member's end of a session: which calls it has had, and what the origin has yet to hear. */
export class Session {
  readonly id: number;
  readonly caller: Caller;
  /** Each name with the number of its latest change, in that order. */
  readonly #untold = new Map<string, number>();
  readonly #toProve = new Set<string>();
  /** The turns of the questions that have not expired, and when they do. */
  readonly #asked = new Map<number, number>();
  #changes = 0;
  #turn = 0;

  constructor(id: number, caller: Caller, names: Iterable<string>) {
    this.id = id;
    this.caller = caller;
    for (const name of names) this.touch(name);
  }

  touch(name: string): void {
    this.#untold.delete(name);
    this.#untold.set(name, ++this.#changes);
  }

  /** Throws if it has come before, or a later one has. */
  beginExchange({ turn, heard, prove }: CallOf<"exchange">): void {
    if (turn <= this.#turn) throw new Untrusted("the call was replayed or overtaken");
    this.#turn = turn;
    for (const [name, change] of this.#untold) {
      if (change > heard) break;
      this.#untold.delete(name);
      this.#toProve.delete(name);
    }
    for (const name of prove) {
      if (!this.#toProve.has(name)) this.touch(name);
      this.#toProve.add(name);
    }
  }

  /** Throws if it has come before. Questions may overtake each other. */
  beginQuestion({ turn, expiresAtMs }: CallOf<"question">, nowMs: number): void {
    for (const [earlier, untilMs] of this.#asked) if (untilMs < nowMs) this.#asked.delete(earlier);
    if (this.#asked.has(turn)) throw new Untrusted("the question was replayed");
    this.#asked.set(turn, expiresAtMs);
  }

  page(
    roomBytes: number,
    itemOf: (name: string, withProof: boolean) => Item,
  ): Pick<News, "session" | "items" | "upTo" | "hasMore"> {
    const { page, hasMore } = firstPage(this.#items(itemOf), Math.min(roomBytes, ASSIGNMENT_LIMITS.pageBytes));
    const last = page.at(-1);
    return { session: this.id, items: page, upTo: (last && this.#untold.get(last.name)) ?? this.#changes, hasMore };
  }

  *#items(itemOf: (name: string, withProof: boolean) => Item): Iterable<Item> {
    for (const name of this.#untold.keys()) yield itemOf(name, this.#toProve.has(name));
  }
}
