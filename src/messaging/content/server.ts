import type { Cancel } from "../../runtime/clock.ts";
import { parseValue } from "../../runtime/parse.ts";
import type { Tree } from "../../tree/tree.ts";
import type { Holdings } from "./holdings.ts";
import { partsOf } from "./parts.ts";
import { type Answer, type Ask, askSchema, CONTENT_SERVICE, HOLD_MS, PART_BYTES } from "./protocol.ts";
import type { Transfer } from "./transfer.ts";
import { nextEvent } from "./waiting.ts";

/** What a relay fetches for others at one time. Past it, they ask nearer to the origin. */
export const RELAYING = { bytes: 160 * 1024 * 1024, transfers: 256 };
/** Half of what a daemon serves at once, so that other services keep their turn. */
const MAX_HELD_ASKS = 512;
/** A relay stops fetching what nobody has asked for in this long. It outlasts the pause between two tries. */
const INTEREST_MS = 45_000;

interface Relayed {
  transfer: Transfer;
  /** What counts against `RELAYING`. */
  bytes: number;
  askedAtMs: number;
  end(): void;
}

/** Answers asks for parts. What it lacks it fetches, once for all who ask. */
export class ContentServer {
  readonly #tree: Tree;
  readonly #holdings: Holdings;
  readonly #relayed = new Map<string, Relayed>();
  #heldAsks = 0;

  constructor(tree: Tree, holdings: Holdings) {
    this.#tree = tree;
    this.#holdings = holdings;
    tree.requests.serve(CONTENT_SERVICE, (body) => this.#answer(parseValue(askSchema, body, "the ask for content")));
    tree.signal.addEventListener("abort", () => {
      for (const { end } of this.#relayed.values()) end();
    });
  }

  async #answer(ask: Ask): Promise<Answer> {
    const { identity, clock, signal } = this.#tree;
    const { origin, bytes, first, count } = ask;
    signal.throwIfAborted();
    if (first * PART_BYTES >= bytes) throw new Error(`content of ${bytes} bytes has no part ${first}`);
    if (origin === identity.name && !this.#holdings.offers(ask)) throw new Error(`${origin} does not offer it`);
    const cached = this.#holdings.cached(ask);
    if (cached) return { data: partsOf(cached, first, count).toString("base64") };

    const relayed = this.#relay(ask);
    if (!relayed) return { declined: true };
    const { transfer } = relayed;
    relayed.askedAtMs = clock.monotonicMs();
    transfer.want(first);
    const untilMs = clock.monotonicMs() + (this.#heldAsks++ < MAX_HELD_ASKS ? HOLD_MS : 0);
    let data = transfer.read(first, count);
    while (data.length === 0 && clock.monotonicMs() < untilMs && !signal.aborted) {
      await nextEvent(this.#tree, [transfer.onChange], untilMs - clock.monotonicMs());
      data = transfer.read(first, count);
    }
    this.#heldAsks--;
    if (transfer.whole) relayed.end();
    return data.length > 0 ? { data: data.toString("base64") } : { data: "", problem: transfer.problem };
  }

  #relay(ask: Ask): Relayed | undefined {
    const key = `${ask.origin}/${ask.digest}/${ask.bytes}`;
    const known = this.#relayed.get(key);
    if (known) return known;
    // An origin has nobody to send them on to.
    if (ask.origin === this.#tree.identity.name) return this.#begin(key, ask, 0);
    const total = [...this.#relayed.values()].reduce((sum, { bytes }) => sum + bytes, ask.bytes);
    const hasRoom = total <= RELAYING.bytes && this.#relayed.size < RELAYING.transfers;
    return hasRoom ? this.#begin(key, ask, ask.bytes) : undefined;
  }

  #begin(key: string, ask: Ask, bytes: number): Relayed {
    const { clock, identity } = this.#tree;
    const { transfer, release } = this.#holdings.hold(ask.origin, ask);
    const end = (): void => {
      if (this.#relayed.get(key) !== relayed) return;
      this.#relayed.delete(key);
      cancelTimer();
      stopListening();
      release({ cache: ask.origin !== identity.name || this.#holdings.offers(ask) });
    };
    const review = (): void => {
      const leftMs = relayed.askedAtMs + INTEREST_MS - clock.monotonicMs();
      if (leftMs > 0) cancelTimer = clock.after(Math.ceil(leftMs), review);
      else end();
    };
    let cancelTimer: Cancel = clock.after(INTEREST_MS, review);
    const stopListening = transfer.onChange.add(() => transfer.whole && end());
    const relayed = { transfer, bytes, askedAtMs: clock.monotonicMs(), end };
    this.#relayed.set(key, relayed);
    return relayed;
  }
}
