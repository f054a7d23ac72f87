import { Alarm } from "../runtime/alarm.ts";
import { sleep } from "../runtime/clock.ts";
import type { TreeLink } from "../tree/context.ts";
import type { Tree } from "../tree/tree.ts";
import { type FrameOf, LIMITS } from "../tunnel/protocol.ts";

/** Well before a grant is repeated. One question then serves all the answers that have left meanwhile. */
const ASK_AFTER_MS = 500;
/** A grant that left the origin just before a slow answer reached it is still on its way for up to this long. */
const LINGER_MS = 4000;
/** Past it, an answer may cross twice. */
const MAX_TRACKED = 100_000;

interface Crossing {
  keys: string[];
  sentAtMs: number;
}

/**
 * The answers that are on their way to one origin over one link. To repeat one would only lengthen the queue that it
 * is in. They are forgotten once they have arrived, and with the link, so an answer that was lost does come again.
 */
export class CrossingAnswers {
  readonly #tree: Tree;
  readonly #link: TreeLink;
  readonly #origin: string;
  readonly #keys = new Set<string>();
  readonly #ask: Alarm;
  /** Out of the link's queue, but perhaps still in a socket or a proxy. */
  #left: Crossing[] = [];
  #asking = false;

  constructor(tree: Tree, link: TreeLink, origin: string) {
    this.#tree = tree;
    this.#link = link;
    this.#origin = origin;
    this.#ask = new Alarm(tree.clock, tree.signal, () => this.#confirm());
  }

  get isEmpty(): boolean {
    return this.#keys.size === 0;
  }

  has(run: string, attempt: number, cluster: string): boolean {
    return this.#keys.has(keyOf(run, attempt, cluster));
  }

  send(frame: FrameOf<"results">, bytes: number): void {
    const isPrompt = bytes <= LIMITS.promptBytes && this.isEmpty && this.#link.backlogBytes === 0;
    this.#link.send(frame);
    if (isPrompt || this.#keys.size >= MAX_TRACKED) return;
    const keys = frame.groups.flatMap(({ attempt, clusters }) =>
      clusters.map((name) => keyOf(frame.run, attempt, name)),
    );
    const sentAtMs = this.#tree.clock.monotonicMs();
    for (const key of keys) this.#keys.add(key);
    this.#link.whenLeft(frame, () => {
      this.#left.push({ keys, sentAtMs });
      this.#ask.within(ASK_AFTER_MS);
    });
  }

  #confirm(): void {
    if (this.#asking) return;
    const { clock, requests, signal } = this.#tree;
    const crossings = this.#left.splice(0);
    // A relay without pacing does not hold back repeats either, so the answer must be known to have passed it.
    const witness = this.#link.paced ? this.#link.peer.member.name : this.#origin;
    this.#asking = true;
    requests.follow(this.#link, witness, () => {
      this.#asking = false;
      if (this.#left.length > 0) this.#ask.within(ASK_AFTER_MS);
      const tookMs = clock.monotonicMs() - (crossings[0]?.sentAtMs ?? 0) - ASK_AFTER_MS;
      void sleep(clock, Math.ceil(Math.max(0, Math.min(tookMs, LINGER_MS))), signal).then(() => {
        for (const { keys } of crossings) for (const key of keys) this.#keys.delete(key);
      });
    });
  }
}

function keyOf(run: string, attempt: number, cluster: string): string {
  return `${cluster}/${attempt}/${run}`;
}
