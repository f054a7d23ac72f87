import { LRUCache } from "lru-cache";
import { Alarm } from "../runtime/alarm.ts";
import { entry, removeFrom } from "../runtime/collections.ts";
import { digestOf } from "../runtime/digest.ts";
import { messageOf } from "../runtime/errors.ts";
import type { TreeLink } from "../tree/context.ts";
import type { Tree } from "../tree/tree.ts";
import { CONTENT_CAPABILITY, LIMITS } from "../tunnel/protocol.ts";
import type { ContentRef, SealedContent } from "./content/ports.ts";
import { DamagedContent, openContent, sealRepeatably } from "./content/sealing.ts";
import type { ContentService } from "./content/service.ts";
import { fitsInAFrame, latestGrants, type Parcel } from "./parcel.ts";

/** The texts and their ciphertext that a daemon has at hand. One that it has lost is fetched or sealed again. */
export const AT_HAND = { commands: 256, bytes: 48 * 1024 * 1024 };
/** What a daemon fetches from one peer at a time. Further grants are dropped, and come again. */
export const FETCHING = { commands: 16, bytes: 16 * 1024 * 1024, runsPerCommand: 64, grantsPerRun: 2048 };
const MAX_SEALING = 64;
/** Grants are repeated much more often than this, so a command that has had none for so long is over, or cut off. */
const IDLE_MS = 120_000;

/** A parcel whose text is not here yet. */
export interface Arrival extends Omit<Parcel, "command"> {
  hops: number;
}

interface AtHand {
  text: string;
  ref: ContentRef;
  grantedAtMs: number;
  withdraw(): void;
}

interface Fetch {
  digest: string;
  ref: ContentRef;
  /** The latest that has brought a grant. */
  link: TreeLink;
  grantedAtMs: number;
  arrivals: Map<string, Arrival>;
  life: AbortController;
}

export function travelsAsContent(text: string, link: TreeLink): boolean {
  return text.length > LIMITS.inlineChars && link.hello.capabilities.includes(CONTENT_CAPABILITY);
}

/**
 * Carries a large command over one link as content, so that it resumes after a cut. The frame only names it, and the
 * receiver fetches it from the sender. Each link is on its own, so a daemon further on may get the text in a frame.
 */
export class LargeCommands {
  readonly #tree: Tree;
  readonly #content: ContentService;
  readonly #deliver: (parcel: Parcel, hops: number, from: TreeLink) => void;
  readonly #atHand = new LRUCache<string, AtHand>({
    max: AT_HAND.commands,
    maxSize: AT_HAND.bytes,
    sizeCalculation: ({ text, ref }) => text.length + ref.bytes,
    dispose: ({ withdraw }) => withdraw(),
  });
  readonly #sealing = new Map<string, ((ref: ContentRef) => void)[]>();
  /** By peer, so that none can hold up what another sends. */
  readonly #fetches = new Map<string, Set<Fetch>>();
  readonly #sweep: Alarm;

  constructor(tree: Tree, content: ContentService, deliver: (parcel: Parcel, hops: number, from: TreeLink) => void) {
    this.#tree = tree;
    this.#content = content;
    this.#deliver = deliver;
    this.#sweep = new Alarm(tree.clock, tree.signal, () => this.#forgetIdle());
    tree.signal.addEventListener("abort", () => this.#endFetches(() => true));
  }

  /** Serves the text for as long as it is granted. It calls back in order, or not at all if too much is being sealed. */
  offer({ digest, command }: Parcel, offered: (ref: ContentRef) => void): void {
    const waiting = this.#sealing.get(digest);
    const known = this.#use(digest);
    if (waiting) waiting.push(offered);
    else if (known) offered(known.ref);
    else if (this.#sealing.size < MAX_SEALING) void this.#seal(digest, command, [offered]);
  }

  /** Delivers it once its text is here, with the latest grant of each cluster. */
  receive(arrival: Arrival, ref: ContentRef, link: TreeLink): void {
    const { digest, origin, run, hops } = arrival;
    const command = this.#use(digest)?.text;
    if (command !== undefined) {
      this.#deliver({ ...arrival, command }, hops, link);
      return;
    }
    const fetch = this.#fetchOf(digest, ref, link);
    if (!fetch) return;
    Object.assign(fetch, { link, grantedAtMs: this.#tree.clock.monotonicMs() });
    const key = `${origin}/${run}`;
    const earlier = fetch.arrivals.get(key);
    if (!earlier && fetch.arrivals.size >= FETCHING.runsPerCommand) return;
    const grants = latestGrants(earlier?.grants ?? [], arrival.grants).slice(-FETCHING.grantsPerRun);
    fetch.arrivals.set(key, { ...arrival, grants });
  }

  #use(digest: string): AtHand | undefined {
    const found = this.#atHand.get(digest);
    if (found) found.grantedAtMs = this.#tree.clock.monotonicMs();
    return found;
  }

  async #seal(digest: string, text: string, waiting: ((ref: ContentRef) => void)[]): Promise<void> {
    this.#sealing.set(digest, waiting);
    try {
      const ref = this.#keep(digest, text, await sealRepeatably(Buffer.from(text)));
      for (const offered of waiting) offered(ref);
    } catch (error) {
      this.#tree.log.warn({ cause: messageOf(error) }, "cannot pass on a large command; it will be granted again");
    } finally {
      this.#sealing.delete(digest);
    }
  }

  #keep(digest: string, text: string, { ref, ciphertext }: SealedContent): ContentRef {
    const known = this.#use(digest);
    if (known) return known.ref;
    const withdraw = this.#content.outlet.offer(ref, async () => ciphertext);
    this.#atHand.set(digest, { text, ref, withdraw, grantedAtMs: this.#tree.clock.monotonicMs() });
    this.#sweep.within(IDLE_MS);
    return ref;
  }

  #fetchOf(digest: string, ref: ContentRef, link: TreeLink): Fetch | undefined {
    const peer = link.peer.member.name;
    const isWanted = (fetch: Fetch): boolean => fetch.digest === digest && fetch.ref.digest === ref.digest;
    const others = [...(this.#fetches.get(peer) ?? [])];
    const known = others.find(isWanted);
    if (known) return known;
    const bytes = others.reduce((sum, other) => sum + other.ref.bytes, ref.bytes);
    if (others.length >= FETCHING.commands || bytes > FETCHING.bytes) return undefined;
    // A new parent carries on where a lost one stopped.
    this.#endFetches((other) => other.digest === digest && other.link.ending !== undefined);
    const fetch: Fetch = { digest, ref, link, grantedAtMs: 0, arrivals: new Map(), life: new AbortController() };
    entry(this.#fetches, peer, () => new Set()).add(fetch);
    this.#sweep.within(IDLE_MS);
    void this.#complete(peer, fetch);
    return fetch;
  }

  async #complete(peer: string, fetch: Fetch): Promise<void> {
    const { digest, ref, arrivals, life } = fetch;
    try {
      const ciphertext = await this.#content.fetchFromPeer(peer, ref, life.signal);
      const command = (await openContent(ciphertext, ref, LIMITS.commandBytes)).toString();
      if (digestOf(command) !== digest) throw new DamagedContent("it does not match its digest");
      if (!fitsInAFrame(command)) throw new DamagedContent(`it is over the limit of ${LIMITS.commandBytes} bytes`);
      this.#keep(digest, command, { ref, ciphertext });
      for (const arrival of arrivals.values()) this.#deliver({ ...arrival, command }, arrival.hops, fetch.link);
    } catch (error) {
      if (!life.signal.aborted) fetch.link.close("ProtocolError", `a large command was refused: ${messageOf(error)}`);
    } finally {
      removeFrom(this.#fetches, peer, fetch);
    }
  }

  /** What has come of them stays in the cache of content. */
  #endFetches(isOver: (fetch: Fetch) => boolean): void {
    for (const fetches of this.#fetches.values()) for (const fetch of fetches) if (isOver(fetch)) fetch.life.abort();
  }

  #forgetIdle(): void {
    const isIdle = ({ grantedAtMs }: AtHand | Fetch): boolean =>
      grantedAtMs + IDLE_MS <= this.#tree.clock.monotonicMs();
    this.#endFetches(isIdle);
    for (const [digest, kept] of [...this.#atHand]) if (isIdle(kept)) this.#atHand.delete(digest);
    if (this.#atHand.size + this.#fetches.size > 0) this.#sweep.within(IDLE_MS / 2);
  }
}
