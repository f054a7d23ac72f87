import { messageOf } from "../runtime/errors.ts";
import { Listeners } from "../runtime/listeners.ts";
import { quietWarnings, type Warn } from "../runtime/log.ts";
import type { Channel } from "../tunnel/channel.ts";
import type { Dial } from "../tunnel/dial.ts";
import { type Ending, Link, LinkRefused } from "../tunnel/link.ts";
import { INTERVALS, type LinkPeer, type TreeContext, type TreeLink } from "./context.ts";
import type { Candidate } from "./parents.ts";
import { race } from "./race.ts";
import type { Router } from "./router.ts";
import { vet } from "./vetting.ts";

/** How long a candidate has to answer before the next is dialled beside it. On a bad link it takes a second or two. */
export const STAGGER_MS = 3000;

/** Opens links to parents. */
export class ParentDialer {
  /** There are signs that our certificate has expired, or is from before a move. */
  readonly onOutdated = new Listeners();
  readonly #context: TreeContext;
  readonly #router: Router;
  readonly #dial: Dial;
  readonly #warn: Warn;
  #suspectAfterMs = 0;

  constructor(context: TreeContext, router: Router, dial: Dial) {
    this.#context = context;
    this.#router = router;
    this.#dial = dial;
    this.#warn = quietWarnings(context.log, context.clock);
  }

  /** A link to the first candidate that answers and suits. It is in the router, but not attached by. */
  async first(candidates: readonly Candidate[], suits: (link: TreeLink) => boolean): Promise<TreeLink | undefined> {
    const discard = (link: TreeLink): void => link.close("Left", "it was only looking");
    const { path } = this.#context.identity.member;
    const link = await race(
      candidates,
      {
        staggerMs: Math.min(STAGGER_MS, this.#context.heartbeatMs * 2),
        attempt: async ({ address }, signal, onAnswer) => {
          const opened = await this.#open(await this.#dial(address, signal, onAnswer), address);
          if (suits(opened)) return opened;
          discard(opened);
          throw new Unsuitable();
        },
        failed: ({ address }, error) => {
          if (error instanceof Unsuitable) return;
          if (error instanceof LinkRefused) this.#heed(error.ending);
          this.#warn({ address, cause: messageOf(error) }, "cannot link to a parent; will try again");
        },
        discard,
      },
      this.#context,
    );
    if (!link) return undefined;
    // The parent was vetted against a home path that we may have lost since.
    if (path !== this.#context.identity.member.path) discard(link);
    link.onClosed.add((ending) => this.#heed(ending));
    this.#router.add(link);
    return link.ending ? undefined : link;
  }

  /**
   * Whether a candidate that could be our parent completes the TLS handshake. It hears no hello, so it counts no link
   * that might displace the one that we have.
   */
  async isAnswered(candidates: readonly Candidate[], signal: AbortSignal): Promise<boolean> {
    const answered = await race(
      candidates,
      {
        staggerMs: Math.min(STAGGER_MS, this.#context.heartbeatMs * 2),
        attempt: async ({ address }, attempt, onAnswer) => {
          const channel = await this.#dial(address, attempt, onAnswer);
          const member = vet(this.#context, channel.certificate, "parent");
          Link.refuse(channel, { reason: "Left", message: "it was only looking" });
          if ("reason" in member) throw new Error(member.message);
          return true;
        },
        failed: ({ address }, error) => this.#warn({ address, cause: messageOf(error) }, "cannot dial a parent afresh"),
        discard: () => {},
      },
      { ...this.#context, signal },
    );
    return answered ?? false;
  }

  async #open(channel: Channel, address: string): Promise<TreeLink> {
    const { clock, heartbeatMs, notices } = this.#context;
    const member = vet(this.#context, channel.certificate, "parent");
    if ("reason" in member) {
      Link.refuse(channel, member);
      if (member.reason === "NotHigher") this.#suspectMove();
      throw new Error(member.message);
    }
    channel.admit();
    const remote: LinkPeer = { role: "parent", member, address };
    return Link.open(channel, remote, { heartbeatMs, notices: notices.version }, clock);
  }

  /** If our home moved deeper while we were away, no link can open to bring us the notice. A renewal needs none. */
  #suspectMove(): void {
    const { clock, heartbeatMs } = this.#context;
    if (clock.monotonicMs() < this.#suspectAfterMs) return;
    this.#suspectAfterMs = clock.monotonicMs() + heartbeatMs * INTERVALS.search;
    this.onOutdated.emit();
  }

  #heed({ reason, notice }: Ending): void {
    if (reason === "Expired") this.onOutdated.emit();
    if (reason === "NotHigher") this.#suspectMove();
    try {
      if (notice) this.#context.notices.add([notice]);
    } catch (error) {
      this.#warn({ cause: messageOf(error) }, "ignored a parent's word that this cluster was revoked");
    }
  }
}

class Unsuitable extends Error {}
