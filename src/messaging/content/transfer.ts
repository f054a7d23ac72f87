import type { LimitFunction } from "p-limit";
import { messageOf } from "../../runtime/errors.ts";
import { Listeners } from "../../runtime/listeners.ts";
import { MalformedInput } from "../../runtime/parse.ts";
import { backoffMs } from "../../runtime/retry.ts";
import type { TreeLink } from "../../tree/context.ts";
import type { Tree } from "../../tree/tree.ts";
import { Parts, partsOf } from "./parts.ts";
import type { ContentName } from "./ports.ts";
import { Declined, Pull, Stalled } from "./pull.ts";
import { matches } from "./sealing.ts";
import { sourcesOf } from "./sources.ts";
import { nextEvent } from "./waiting.ts";

const RETRY = { firstMs: 250, capMs: 30_000 };
/** Many members may share one thin link behind a relay that keeps no content. They must thin out until some get through. */
const RETRY_STALLED = { firstMs: 500, capMs: 120_000 };
/** Each such try costs the whole content. */
const RETRY_DAMAGED = { firstMs: 10_000, capMs: 3_600_000 };

export interface TransferOptions {
  origin: string;
  name: ContentName;
  /** The origin is a peer, and no other way to it will do. */
  isDirect: boolean;
  /** What an earlier transfer left. */
  parts?: Parts | undefined;
  /** The checked ciphertext, if this daemon has it without a link. */
  findHere(): Promise<Buffer | undefined>;
  onOffered: Listeners;
  turnsOn(link: TreeLink): LimitFunction;
}

/** Brings one ciphertext to this daemon, for all who wait for it here and below, across any number of links. */
export class Transfer {
  /** Parts have come, it is whole, or its problem has changed. */
  readonly onChange = new Listeners();
  readonly #tree: Tree;
  readonly #options: TransferOptions;
  readonly #life = new AbortController();
  readonly #onWanted = new Listeners();
  /** The sources that have failed us since the origin last did. */
  readonly #passed = new Set<string>();
  #parts: Parts;
  #whole: Buffer | undefined;
  #problem: string | undefined;
  #from = Number.POSITIVE_INFINITY;
  #failures = 0;
  #mismatches = 0;
  #tripMs = 0;

  constructor(tree: Tree, options: TransferOptions) {
    this.#tree = tree;
    this.#options = options;
    this.#parts = options.parts ?? new Parts(options.name.bytes);
    void this.#run();
  }

  /** It matches its digest. */
  get whole(): Buffer | undefined {
    return this.#whole;
  }

  get held(): Buffer | Parts {
    return this.#whole ?? this.#parts;
  }

  get heldBytes(): number {
    return this.#whole?.length ?? this.#parts.heldBytes;
  }

  /** Why nothing arrives. */
  get problem(): string | undefined {
    return this.#problem;
  }

  read(first: number, count: number): Buffer {
    return this.#whole ? partsOf(this.#whole, first, count) : this.#parts.read(first, count);
  }

  /** Fetches from this part to the end. So a relay need not fetch what those below it have already. */
  want(first: number, known?: Parts): void {
    if (known && !this.#whole) this.#parts.putAll(known);
    this.#from = Math.min(this.#from, first);
    this.#onWanted.emit();
  }

  end(): void {
    this.#life.abort();
  }

  async #run(): Promise<void> {
    const { signal } = this.#life;
    const { identity, clock } = this.#tree;
    const { origin, findHere } = this.#options;
    for (let isFirst = true; !signal.aborted && !this.#whole; isFirst = false) {
      try {
        if (isFirst || origin === identity.name) this.#whole = await findHere();
        if (this.#whole || signal.aborted) break;
        if (origin === identity.name) throw new Error(`${origin} does not offer it`);
        if (this.#parts.isFull) await this.#check();
        else if (this.#lacksSome()) await this.#pull();
        else await nextEvent({ clock, signal }, [this.#onWanted]);
      } catch (error) {
        this.#report(messageOf(error));
        await this.#pause(
          backoffMs(++this.#failures, error instanceof Stalled ? RETRY_STALLED : RETRY, this.#tree.random),
        );
      }
    }
    if (!this.#whole) return;
    this.#parts = new Parts(0);
    this.#report(undefined);
  }

  #lacksSome(): boolean {
    for (let index = this.#parts.count - 1; index >= this.#from; index--) if (!this.#parts.has(index)) return true;
    return false;
  }

  async #pull(): Promise<void> {
    const { identity, router } = this.#tree;
    const { origin, name, isDirect, turnsOn } = this.#options;
    const link = router.nextHop(origin);
    if (!link || (isDirect && link.peer.member.name !== origin))
      throw new Error(`${identity.name} has no route to ${origin}`);
    // There is no telling whose part was bad.
    const sources = this.#mismatches > 0 ? [] : sourcesOf(this.#tree, origin, link);
    const source = sources.find((candidate) => !this.#passed.has(candidate)) ?? origin;
    const arrived = (tripMs: number): void => {
      this.#tripMs = tripMs;
      this.#failures = 0;
      this.#report(undefined);
    };
    const wanted = { origin, ...name, parts: this.#parts, from: () => this.#from, arrived };
    const way = { source, link, inTurn: turnsOn(link), tripMs: this.#tripMs };
    try {
      await new Pull(this.#tree, wanted, way).run(this.#life.signal);
    } catch (error) {
      if (link.ending) return;
      // Whatever else keeps the peer from the origin would keep us from it too.
      const isUnfit = error instanceof Declined || error instanceof MalformedInput || source !== link.peer.member.name;
      if (source !== origin && isUnfit) return void this.#passed.add(source);
      this.#passed.clear();
      throw error;
    }
  }

  async #check(): Promise<void> {
    const { clock, log, random, router } = this.#tree;
    const { origin, name } = this.#options;
    const ciphertext = this.#parts.read();
    if (await matches(ciphertext, name)) {
      this.#whole = ciphertext;
      return;
    }
    log.warn({ origin, digest: name.digest }, "content does not match its digest; fetching it again from its origin");
    this.#parts = new Parts(name.bytes);
    this.#report("what arrived does not match its digest");
    if (this.#mismatches++ === 0) return;
    const peerNow = (): string | undefined => router.nextHop(origin)?.peer.member.name;
    const suspect = peerNow();
    const onOtherWay = { add: (wake: () => void) => router.onParent.add(() => peerNow() !== suspect && wake()) };
    const delayMs = backoffMs(this.#mismatches - 1, RETRY_DAMAGED, random);
    await nextEvent({ clock, signal: this.#life.signal }, [onOtherWay], delayMs);
  }

  /** A new way to the origin ends it early, and earlier failures say nothing of that way. */
  async #pause(delayMs: number): Promise<void> {
    const { clock, identity, router } = this.#tree;
    const { origin, onOffered } = this.#options;
    const onRoute = {
      add: (wake: () => void) =>
        router.onRoutes.add((changes) => changes.some(({ name }) => name === origin) && wake()),
    };
    const events = origin === identity.name ? [onOffered] : [router.onParent, onRoute];
    const link = router.nextHop(origin);
    await nextEvent({ clock, signal: this.#life.signal }, events, delayMs);
    if (router.nextHop(origin) !== link) this.#failures = 0;
  }

  #report(problem: string | undefined): void {
    this.#problem = problem?.slice(0, 500);
    this.onChange.emit();
  }
}
