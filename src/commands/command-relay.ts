import type { Signed } from "../identity/signature.ts";
import { entry, groupBy } from "../runtime/collections.ts";
import { digestOf } from "../runtime/digest.ts";
import type { TreeLink } from "../tree/context.ts";
import type { Tree } from "../tree/tree.ts";
import { type FrameOf, LIMITS, ProtocolError } from "../tunnel/protocol.ts";
import { fitsInAFrame } from "./command.ts";
import type { Parcel } from "./grant.ts";
import type { ResultRelay } from "./result-relay.ts";

/**
 * The commands that one direction of a link has carried. A later grant refers to one by its digest, so a link
 * carries a command once, and a large one on a slow link is followed by a grant that is still good.
 */
class Kept<T> {
  readonly #byDigest = new Map<string, { size: number; value: T }>();
  #size = 0;

  get overLimit(): boolean {
    return this.#byDigest.size > LIMITS.keptCommands || this.#size > LIMITS.keptCommandBytes;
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

  /** Forgets the oldest until the rest fit, and says which. */
  trim(): string[] {
    const forgotten: string[] = [];
    for (const digest of this.#byDigest.keys()) {
      if (!this.overLimit) break;
      this.forget(digest);
      forgotten.push(digest);
    }
    return forgotten;
  }
}

/** Directed broadcast: one copy of a command down each link that has a granted cluster behind it. */
export class CommandRelay {
  readonly #tree: Tree;
  readonly #results: ResultRelay;
  readonly #deliver: (parcel: Parcel, grant: Signed) => void;
  readonly #sent = new WeakMap<TreeLink, Kept<true>>();
  readonly #received = new WeakMap<TreeLink, Kept<string>>();

  /** `deliver` takes a grant that is addressed to this cluster. */
  constructor(tree: Tree, results: ResultRelay, deliver: (parcel: Parcel, grant: Signed) => void) {
    this.#tree = tree;
    this.#results = results;
    this.#deliver = deliver;
    tree.router.handle("command", (frame, link) => {
      const command = this.#commandOf(frame, link);
      if (tree.router.speaksFor(link, frame.origin)) this.send({ ...frame, command }, frame.hops, link);
    });
  }

  send(parcel: Parcel, hops = 0, from?: TreeLink): void {
    const { identity, router } = this.#tree;
    const byLink = new Map<TreeLink, Parcel["grants"]>();
    let own: Signed | undefined;
    let awaited = 0;
    for (const { grant, clusters } of parcel.grants) {
      const hopOf = (name: string): TreeLink | "self" | undefined =>
        name === identity.name ? "self" : router.nextHop(name, from);
      for (const [hop, names] of groupBy(clusters, hopOf)) {
        if (hop === "self") own ??= grant;
        else if (!hop || hops >= LIMITS.hops || hop.congested || !router.maySpeakFor(hop, parcel.origin)) continue;
        else entry(byLink, hop, () => []).push({ grant, clusters: names });
        awaited += names.length;
      }
    }
    this.#results.expect(parcel.origin, parcel.run, awaited);
    for (const [link, grants] of byLink) this.#forward(link, { ...parcel, grants }, hops + 1);
    if (own) this.#deliver(parcel, own);
  }

  #forward(link: TreeLink, { origin, run, certificate, digest, command, grants }: Parcel, hops: number): void {
    const frame: FrameOf<"command"> = { type: "command", origin, run, certificate, digest, grants, hops };
    const kept = keptFor(this.#sent, link);
    if (!kept.get(digest)) {
      kept.add(digest, command.length, true);
      const forget = kept.trim();
      Object.assign(frame, { command }, forget.length > 0 && { forget });
    }
    link.send(frame);
  }

  #commandOf({ digest, command, forget = [] }: FrameOf<"command">, link: TreeLink): string {
    const kept = keptFor(this.#received, link);
    for (const old of forget) kept.forget(old);
    if (command !== undefined) {
      // Unchecked, a leaf could make each relay on the way believe that it had carried some other origin's command.
      if (digestOf(command) !== digest)
        throw new ProtocolError("the command was altered: it does not match its digest");
      if (!fitsInAFrame(command))
        throw new ProtocolError(`a command is over the limit of ${LIMITS.commandBytes} bytes`);
      kept.add(digest, command.length, command);
    }
    if (kept.overLimit) throw new ProtocolError("the peer left too many commands to remember");
    const text = kept.get(digest);
    if (text === undefined) throw new ProtocolError("a grant refers to a command that this link has not carried");
    return text;
  }
}

function keptFor<T>(byLink: WeakMap<TreeLink, Kept<T>>, link: TreeLink): Kept<T> {
  const kept = byLink.get(link) ?? new Kept();
  byLink.set(link, kept);
  return kept;
}
