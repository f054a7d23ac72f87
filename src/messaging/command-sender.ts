import type { TreeLink } from "../tree/context.ts";
import { type FrameOf, LIMITS } from "../tunnel/protocol.ts";
import type { ContentRef } from "./content/ports.ts";
import { KeptCommands } from "./kept-commands.ts";
import { latestGrants, type Parcel } from "./parcel.ts";

/** Past it, or past a congested link's bytes, grants are dropped, and come again. */
const MAX_HELD_RUNS = 1024;

interface Held {
  parcel: Parcel;
  hops: number;
  content: ContentRef | undefined;
  bytes: number;
}

/**
 * Sends commands on one link. While a command or its grants wait in the link's queue, later grants wait here, where
 * a new one replaces an old one. So repeats do not pile up, and no grant overtakes the command that it refers to.
 */
export class CommandSender {
  readonly #link: TreeLink;
  readonly #maySpeakFor: (origin: string) => boolean;
  readonly #kept: KeptCommands<true>;
  /** The digests that have a frame in the link's queue. */
  readonly #queued = new Set<string>();
  readonly #held = new Map<string, Held>();
  #heldBytes = 0;
  #releasing = false;

  constructor(link: TreeLink, maySpeakFor: (origin: string) => boolean) {
    this.#link = link;
    this.#maySpeakFor = maySpeakFor;
    this.#kept = new KeptCommands(link.paced);
  }

  /** With `content`, the frame names the text and does not hold it. */
  send(parcel: Parcel, hops: number, content?: ContentRef): void {
    const key = `${parcel.origin}/${parcel.run}/${parcel.digest}`;
    const grants = latestGrants(this.#held.get(key)?.parcel.grants ?? [], parcel.grants);
    this.#hold(key, { ...parcel, grants }, hops, content);
    this.#release([key]);
    if (this.#held.size > MAX_HELD_RUNS || this.#heldBytes > LIMITS.congestedBytes) this.#drop(key);
  }

  #hold(key: string, parcel: Parcel, hops: number, content: ContentRef | undefined): void {
    const bytes = parcel.grants.reduce((sum, { grant }) => sum + grant.payload.length, parcel.command.length);
    this.#heldBytes += bytes - (this.#held.get(key)?.bytes ?? 0);
    this.#held.set(key, { parcel, hops, content, bytes });
  }

  #drop(key: string): void {
    this.#heldBytes -= this.#held.get(key)?.bytes ?? 0;
    this.#held.delete(key);
  }

  #release(keys: string[]): void {
    this.#releasing = true;
    for (const key of keys) while (this.#sendNext(key));
    this.#releasing = false;
  }

  #left(digest: string): void {
    this.#queued.delete(digest);
    if (this.#releasing) return;
    // Grants for what has just left go first, before another command can take its place.
    const isReady = ([, { parcel }]: [string, Held]): number => Number(parcel.digest === digest);
    this.#release([...this.#held].sort((a, b) => isReady(b) - isReady(a)).map(([key]) => key));
  }

  /** Sends one frame of what is held, if it can go now. */
  #sendNext(key: string): boolean {
    const held = this.#held.get(key);
    if (!held || this.#queued.has(held.parcel.digest)) return false;
    const { parcel, hops, content } = held;
    const { origin, run, certificate, digest, command } = parcel;
    if (!this.#maySpeakFor(origin)) {
      this.#drop(key);
      return false;
    }
    const grants = parcel.grants.slice(0, LIMITS.grantsPerFrame);
    const frame: FrameOf<"command"> = { type: "command", origin, run, certificate, digest, grants, hops };
    if (content) frame.content = content;
    else if (!this.#kept.get(digest)) {
      const shelf = this.#kept.shelfFor(command);
      const forget = shelf.makeRoom(command.length, (other) => this.#queued.has(other));
      if (!forget) return false;
      shelf.add(digest, command.length, true);
      Object.assign(frame, { command }, forget.length > 0 && { forget });
    }
    const rest = parcel.grants.slice(grants.length);
    if (rest.length > 0) this.#hold(key, { ...parcel, grants: rest }, hops, content);
    else this.#drop(key);
    this.#queued.add(digest);
    this.#link.send(frame);
    this.#link.whenLeft(frame, () => this.#left(digest));
    return true;
  }
}
