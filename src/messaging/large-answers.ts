import { sleep } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { listOf, parseJson } from "../runtime/parse.ts";
import type { TreeLink } from "../tree/context.ts";
import type { Tree } from "../tree/tree.ts";
import { CONTENT_CAPABILITY, type FrameOf, LIMITS, outcomeSchema } from "../tunnel/protocol.ts";
import type { ContentRef, SealedContent } from "./content/ports.ts";
import { openContent, sealRepeatably } from "./content/sealing.ts";
import type { ContentService } from "./content/service.ts";

export const ANSWERS = {
  /** What a daemon offers, and what it has yet to fetch from one peer. */
  bundles: 256,
  bytes: 16 * 1024 * 1024,
  /** For this long after a link broke with an answer on its way, large ones go as content. */
  waryMs: 600_000,
};
const OFFERED_MS = 600_000;
/** With no part in this long, the peer has gone or has lost them, and its clusters are granted again. */
const STALLED_MS = 60_000;

/** A frame's content lists these for each of its groups. */
const bulkSchema = outcomeSchema.pick({ body: true, objects: true });

type Results = FrameOf<"results">;

interface Awaited {
  frame: Results;
  ref: ContentRef;
  link: TreeLink;
}

/** What is to be fetched from one peer, oldest first. */
interface Backlog {
  bundles: Awaited[];
  keys: Set<string>;
}

/**
 * Carries large answers over a link that keeps breaking as content, so that they resume. A frame costs less, and
 * leaves a daemon that is stopping, so they go in frames until one has been lost.
 */
export class LargeAnswers {
  readonly #tree: Tree;
  readonly #content: ContentService;
  readonly #deliver: (frame: Results, from: TreeLink) => void;
  readonly #backlogs = new Map<string, Backlog>();
  readonly #offered = { bundles: 0, bytes: 0 };
  #waryUntilMs = Number.NEGATIVE_INFINITY;

  constructor(tree: Tree, content: ContentService, deliver: (frame: Results, from: TreeLink) => void) {
    this.#tree = tree;
    this.#content = content;
    this.#deliver = deliver;
  }

  /** A link has ended with an answer on its way. */
  noteLoss(): void {
    this.#waryUntilMs = this.#tree.clock.monotonicMs() + ANSWERS.waryMs;
  }

  /** False if the frame should go as it is. */
  send(frame: Results, bytes: number, link: TreeLink): boolean {
    const offered = this.#offered;
    const isWary = this.#tree.clock.monotonicMs() < this.#waryUntilMs;
    if (!isWary || bytes <= LIMITS.inlineChars || !link.hello.capabilities.includes(CONTENT_CAPABILITY)) return false;
    if (offered.bundles >= ANSWERS.bundles || offered.bytes + bytes > ANSWERS.bytes) return false;
    offered.bundles++;
    offered.bytes += bytes;
    const bulk = frame.groups.map(({ outcome: { body, objects } }) => ({ body, objects }));
    void sealRepeatably(Buffer.from(JSON.stringify(bulk)))
      .then((sealed) => this.#offer(frame, sealed, link))
      .catch((error: unknown) => this.#tree.log.warn({ cause: messageOf(error) }, "cannot pass on a large answer"))
      .finally(() => {
        offered.bundles--;
        offered.bytes -= bytes;
      });
    return true;
  }

  /** The frame's clusters must have been vouched for. What has no room is dropped, and comes again. */
  receive(frame: Results, ref: ContentRef, link: TreeLink): void {
    const peer = link.peer.member.name;
    const backlog = this.#backlogs.get(peer) ?? { bundles: [], keys: new Set() };
    const keys = keysOf(frame);
    const bytes = backlog.bundles.reduce((sum, other) => sum + other.ref.bytes, ref.bytes);
    const hasRoom = backlog.bundles.length < ANSWERS.bundles && bytes <= ANSWERS.bytes;
    if (!hasRoom || backlog.keys.size > LIMITS.clustersPerChild || keys.every((key) => backlog.keys.has(key))) return;
    for (const key of keys) backlog.keys.add(key);
    if (backlog.bundles.push({ frame, ref, link }) > 1) return;
    this.#backlogs.set(peer, backlog);
    void this.#fetchAll(peer, backlog);
  }

  get isFetching(): boolean {
    return this.#backlogs.size > 0;
  }

  /** Whether this cluster's answer is being fetched from the peer behind which it is now. */
  awaits(origin: string, run: string, attempt: number, cluster: string): boolean {
    const peer = this.#peerTowards(cluster);
    return peer !== undefined && this.#backlogs.get(peer)?.keys.has(keyOf(origin, run, attempt, cluster)) === true;
  }

  #peerTowards(cluster: string): string | undefined {
    return this.#tree.router.nextHop(cluster)?.peer.member.name;
  }

  async #offer(frame: Results, { ref, ciphertext }: SealedContent, link: TreeLink): Promise<void> {
    const { clock, router, signal } = this.#tree;
    const withdraw = this.#content.outlet.offer(ref, async () => ciphertext);
    const groups = frame.groups.map(
      ({ clusters, attempt, outcome: { body: _body, objects: _objects, ...outcome } }) => ({
        // A cluster may have left while this was sealed.
        clusters: clusters.filter((name) => router.maySpeakFor(link, name)),
        attempt,
        outcome,
      }),
    );
    link.send({ ...frame, groups, content: ref });
    await sleep(clock, OFFERED_MS, signal);
    withdraw();
  }

  async #fetchAll(peer: string, { bundles, keys }: Backlog): Promise<void> {
    for (let next = bundles[0]; next; next = bundles[0]) {
      const ciphertext = await this.#fetch(peer, next.ref);
      if (!ciphertext) break;
      const { link } = next;
      await this.#open(next, ciphertext).catch((error: unknown) =>
        link.close("ProtocolError", `a large answer was refused: ${messageOf(error)}`),
      );
      bundles.shift();
      for (const key of keysOf(next.frame)) keys.delete(key);
    }
    this.#backlogs.delete(peer);
  }

  /** Gives nothing if it stalls. What has come stays in the cache of content. */
  async #fetch(peer: string, ref: ContentRef): Promise<Buffer | undefined> {
    const { clock, signal } = this.#tree;
    const life = new AbortController();
    const giveUp = (): void => life.abort();
    let cancel = clock.after(STALLED_MS, giveUp);
    const onParts = (): void => {
      cancel();
      cancel = clock.after(STALLED_MS, giveUp);
    };
    if (signal.aborted) giveUp();
    signal.addEventListener("abort", giveUp);
    const ciphertext = await this.#content.fetchFromPeer(peer, ref, life.signal, onParts).catch(() => undefined);
    signal.removeEventListener("abort", giveUp);
    cancel();
    return ciphertext;
  }

  async #open({ frame, ref, link }: Awaited, ciphertext: Buffer): Promise<void> {
    const text = (await openContent(ciphertext, ref, LIMITS.frameBytes)).toString();
    const bulk = parseJson(listOf(bulkSchema, frame.groups.length), text, "its content");
    const peer = link.peer.member.name;
    const groups = frame.groups.map(({ clusters, attempt, outcome }, index) => ({
      clusters: clusters.filter((name) => (this.#peerTowards(name) ?? peer) === peer),
      attempt,
      outcome: { ...outcome, ...bulk[index] },
    }));
    this.#deliver({ ...frame, groups }, link);
  }
}

function keysOf({ origin, run, groups }: Results): string[] {
  return groups.flatMap(({ attempt, clusters }) => clusters.map((name) => keyOf(origin, run, attempt, name)));
}

function keyOf(origin: string, run: string, attempt: number, cluster: string): string {
  return `${cluster}/${attempt}/${origin}/${run}`;
}
