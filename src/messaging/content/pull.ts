import type { LimitFunction } from "p-limit";
import { sleep } from "../../runtime/clock.ts";
import { MalformedInput, parseValue } from "../../runtime/parse.ts";
import type { TreeLink } from "../../tree/context.ts";
import type { Tree } from "../../tree/tree.ts";
import type { Parts } from "./parts.ts";
import { type Ask, answerSchema, CONTENT_SERVICE, HOLD_MS, MAX_PARTS_PER_ASK, PART_BYTES } from "./protocol.ts";

/** So that the link stays busy while an ask is on its way. */
const ASKS_AT_ONCE = 3;
const FIRST_PARTS = 2;
/** An ask is sized to be answered in this long. That is about all that a cut can waste. */
const AIMED_TRIP_MS = 2000;
const MOST_GROWTH = 4;
/** A link that is not ours breaks unseen, so an ask across one is taken for lost after this, or three round trips. */
const LEAST_PATIENCE_MS = 2 * HOLD_MS;

/** The source will not serve this content, but one nearer to the origin may. */
export class Declined extends Error {}
/** No answer came. The way may be crowded. */
export class Stalled extends Error {}

/** What a pull fills. */
export interface Wanted extends Omit<Ask, "first" | "count"> {
  parts: Parts;
  /** No part before this one is needed. It may fall. */
  from(): number;
  arrived(tripMs: number): void;
}

interface Way {
  source: string;
  link: TreeLink;
  /** Shared by all that pull over the link. */
  inTurn: LimitFunction;
  /** Of the latest answer, if there was one. */
  tripMs: number;
}

/** One attempt to get the missing parts from one source. It sizes its asks to the link, and ends with the link. */
export class Pull {
  readonly #tree: Tree;
  readonly #wanted: Wanted;
  readonly #way: Way;
  readonly #asked = new Set<number>();
  /** Each fails one ask that is waiting. */
  readonly #waiting = new Set<(error: Error) => void>();
  #count = FIRST_PARTS;
  #quickestMs = Number.POSITIVE_INFINITY;
  #tripMs: number;
  /** All from `from` up to `to` are here, so that a search need not start over. */
  #searched = { from: 0, to: 0 };
  #failure: { error: unknown } | undefined;

  constructor(tree: Tree, wanted: Wanted, way: Way) {
    this.#tree = tree;
    this.#wanted = wanted;
    this.#way = way;
    this.#tripMs = way.tripMs;
  }

  /** Resolves when nothing that is wanted is missing, or the way has changed. Otherwise it throws the first failure. */
  async run(signal: AbortSignal): Promise<void> {
    const { link } = this.#way;
    const end = (): void => {
      const error = new Error(`the link to ${link.peer.member.name} ended`);
      this.#failure ??= { error };
      for (const fail of this.#waiting) fail(error);
    };
    const stopListening = link.onClosed.add(end);
    signal.addEventListener("abort", end);
    const keepAsking = async (): Promise<void> => {
      while (await this.#askNext());
    };
    // One alone at first, since the source may not have it, and the link's speed is not known.
    if (await this.#askNext()) await Promise.all(Array.from({ length: ASKS_AT_ONCE }, keepAsking));
    stopListening();
    signal.removeEventListener("abort", end);
    if (this.#failure) throw this.#failure.error;
  }

  async #askNext(): Promise<boolean> {
    // Two daemons that each took the other for the way to the origin would otherwise wait for each other for ever.
    const isOnTheWay = this.#tree.router.nextHop(this.#wanted.origin) === this.#way.link;
    const indices = this.#failure || !isOnTheWay ? [] : this.#nextMissing();
    const [first] = indices;
    if (first === undefined) return false;
    for (const index of indices) this.#asked.add(index);
    try {
      await this.#way.inTurn(() => (this.#failure ? undefined : this.#patiently(this.#ask(first, indices.length))));
    } catch (error) {
      this.#failure ??= { error };
    }
    for (const index of indices) this.#asked.delete(index);
    return true;
  }

  #nextMissing(): number[] {
    const { parts } = this.#wanted;
    const from = this.#wanted.from();
    if (from !== this.#searched.from) this.#searched = { from, to: from };
    while (parts.has(this.#searched.to)) this.#searched.to++;
    const indices: number[] = [];
    for (let index = this.#searched.to; index < parts.count && indices.length < this.#count; index++) {
      if (!parts.has(index) && !this.#asked.has(index)) indices.push(index);
      else if (indices.length > 0) break;
    }
    return indices;
  }

  /** An answer that comes after we have stopped waiting is used all the same. */
  #patiently(asking: Promise<void>): Promise<void> {
    const { source, link } = this.#way;
    const { clock } = this.#tree;
    return new Promise((resolve, reject) => {
      const patienceMs = Math.max(LEAST_PATIENCE_MS, 3 * this.#tripMs);
      const giveUp = (): void => fail(new Stalled(`${source} did not answer`));
      const cancel = source === link.peer.member.name ? undefined : clock.after(patienceMs, giveUp);
      const forget = (): void => {
        cancel?.();
        this.#waiting.delete(fail);
      };
      const fail = (error: unknown): void => {
        forget();
        reject(error);
      };
      this.#waiting.add(fail);
      asking.then(forget).then(resolve, fail);
    });
  }

  async #ask(first: number, count: number): Promise<void> {
    const { clock, requests, signal } = this.#tree;
    const { origin, digest, bytes, parts } = this.#wanted;
    const { source } = this.#way;
    const askedAtMs = clock.monotonicMs();
    const reply = await requests.call(source, CONTENT_SERVICE, { origin, digest, bytes, first, count } satisfies Ask);
    const tripMs = Math.max(1, clock.monotonicMs() - askedAtMs);
    const answer = parseValue(answerSchema, reply, `the answer of ${source}`);
    if ("declined" in answer) throw new Declined(`${source} has no room for it`);
    const data = Buffer.from(answer.data, "base64");
    if (data.length === 0) {
      if (answer.problem !== undefined) throw new Error(answer.problem);
      // A source with too many asks to hold answers at once.
      return sleep(clock, Math.ceil(HOLD_MS / 2 - tripMs), signal);
    }
    if (data.length > count * PART_BYTES || !parts.fits(first, data)) {
      throw new MalformedInput(`${source} sent other parts than were asked for`);
    }
    parts.put(first, data);
    this.#resize(Math.ceil(data.length / PART_BYTES), tripMs);
    this.#wanted.arrived(tripMs);
  }

  #resize(count: number, tripMs: number): void {
    this.#tripMs = tripMs;
    this.#quickestMs = Math.min(this.#quickestMs, tripMs);
    // Where the way is long rather than thin, smaller asks would be no quicker.
    const aimMs = Math.min(2 * AIMED_TRIP_MS, Math.max(AIMED_TRIP_MS, 1.5 * this.#quickestMs));
    const fitting = Math.round(count * Math.min(MOST_GROWTH, aimMs / tripMs));
    this.#count = Math.max(1, Math.min(MAX_PARTS_PER_ASK, fitting));
  }
}
