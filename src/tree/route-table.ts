import type { Member } from "../identity/member.ts";
import { entry, removeFrom } from "../runtime/collections.ts";
import type { Announcement } from "./announcement.ts";

interface Route<L> {
  /** The child link that the cluster lies behind. */
  link: L;
  announcement: Announcement;
}

/** Something changed on the way to a cluster, though perhaps only at a relay above it. */
export interface RouteChange<L> {
  name: string;
  route: Route<L> | undefined;
  previous: Route<L> | undefined;
  /** Why there is no route, where there is none. */
  reason: string;
  /** The links whose claim lost to that of another daemon with the same key. */
  outbid: L[];
}

interface Withdrawal {
  name: string;
  reason: string;
}

interface RouteTableOptions<L> {
  self(): Member;
  peerOf(link: L): Member;
  isRevoked(key: string): boolean;
}

/** What one link has announced. */
interface Claims {
  byName: Map<string, Announcement>;
  byParent: Map<string, Set<string>>;
}

/**
 * Which child each cluster of the subtree lies behind. Announcements are kept per link and a withdrawal touches
 * only its own link, so late news from a relay's old parent removes nothing.
 */
export class RouteTable<L> {
  readonly #options: RouteTableOptions<L>;
  readonly #claims = new Map<L, Claims>();
  readonly #claimants = new Map<string, Set<L>>();
  readonly #routes = new Map<string, Route<L>>();

  constructor(options: RouteTableOptions<L>) {
    this.#options = options;
  }

  get size(): number {
    return this.#routes.size;
  }

  get(name: string): Route<L> | undefined {
    return this.#routes.get(name);
  }

  values(): IterableIterator<Route<L>> {
    return this.#routes.values();
  }

  claimCount(link: L): number {
    return this.#claims.get(link)?.byName.size ?? 0;
  }

  /** What the link last announced for the cluster, whether or not that counts. */
  claim(link: L, name: string): Announcement | undefined {
    return this.#claims.get(link)?.byName.get(name);
  }

  update(link: L, announced: readonly Announcement[], withdrawn: readonly Withdrawal[]): RouteChange<L>[] {
    const claims = entry(this.#claims, link, () => ({ byName: new Map(), byParent: new Map() }));
    const touched = new Map<string, string>();
    for (const announcement of announced) {
      const { name } = announcement.member;
      this.#forget(link, claims, name);
      claims.byName.set(name, announcement);
      entry(claims.byParent, announcement.parent, () => new Set()).add(name);
      entry(this.#claimants, name, () => new Set()).add(link);
      touched.set(name, "ParentLost");
    }
    for (const { name, reason } of withdrawn) {
      if (this.#forget(link, claims, name)) touched.set(name, reason);
    }
    // A Map's iterator also visits what is added on the way, which makes this a walk of each subtree.
    for (const name of touched.keys()) {
      for (const child of claims.byParent.get(name) ?? []) if (!touched.has(child)) touched.set(child, "ParentLost");
    }
    if (claims.byName.size === 0) this.#claims.delete(link);
    return [...touched].flatMap(([name, reason]) => this.#elect(name, reason));
  }

  /** The link has closed. */
  remove(link: L, reason: string): RouteChange<L>[] {
    const peer = this.#options.peerOf(link).name;
    const names = [...(this.#claims.get(link)?.byName.keys() ?? [])];
    return this.update(
      link,
      [],
      names.map((name) => ({ name, reason: name === peer ? reason : "ParentLost" })),
    );
  }

  /** Call it after a revocation. */
  review(): RouteChange<L>[] {
    return [...this.#routes]
      .filter(([name, route]) => !this.#chain(route.link, name))
      .flatMap(([name]) => this.#elect(name, "ParentLost"));
  }

  #forget(link: L, claims: Claims, name: string): boolean {
    const old = claims.byName.get(name);
    if (!old) return false;
    claims.byName.delete(name);
    removeFrom(claims.byParent, old.parent, name);
    removeFrom(this.#claimants, name, link);
    return true;
  }

  #elect(name: string, reason: string): RouteChange<L>[] {
    const bids = [...(this.#claimants.get(name) ?? [])].flatMap((link) => {
      const chain = this.#chain(link, name);
      return chain ? [{ link, chain }] : [];
    });
    const [best, ...others] = bids.sort((a, b) => compareChains(b.chain, a.chain));
    const previous = this.#routes.get(name);
    if (!best) {
      this.#routes.delete(name);
      return previous ? [{ name, route: undefined, previous, reason, outbid: [] }] : [];
    }
    const [announcement] = best.chain;
    const route = { link: best.link, announcement };
    this.#routes.set(name, route);
    const outbid = others
      .filter(({ chain: [rival] }) => rival.member.key === announcement.member.key)
      .filter(({ chain: [rival] }) => rival.instance !== announcement.instance)
      .map(({ link }) => link);
    return [{ name, route, previous, reason, outbid }];
  }

  /**
   * The announcements from a cluster up to the link's peer, if each is attached to the next and the last to us.
   * So a relay cannot claim a cluster that did not attach beneath it. Home paths must shorten, so the walk ends.
   */
  #chain(link: L, name: string): Chain | undefined {
    const { peerOf, isRevoked } = this.#options;
    const self = this.#options.self();
    const claims = this.#claims.get(link)?.byName;
    const first = claims?.get(name);
    if (!claims || !first || name === self.name) return undefined;
    const chain: Chain = [first];
    for (let last = first; !isRevoked(last.member.key); ) {
      const depth = last.member.path.length;
      if (last.parent === self.name) {
        return last.member.key === peerOf(link).key && depth > self.path.length ? chain : undefined;
      }
      const parent = claims.get(last.parent);
      if (!parent || parent.member.path.length >= depth) return undefined;
      chain.push(parent);
      last = parent;
    }
    return undefined;
  }
}

type Chain = [Announcement, ...Announcement[]];

/** Positive if `a` is the later news: by the cluster's own epoch, and where that is equal by its parents' in turn. */
function compareChains(a: Chain, b: Chain): number {
  for (const [index, ours] of a.entries()) {
    const theirs = b[index];
    const order = theirs && (ours.member.joinedAtMs - theirs.member.joinedAtMs || ours.epoch - theirs.epoch);
    if (order) return order;
  }
  return 0;
}

/** True if the cluster itself came, went or said something new, which is all that a parent needs to hear. */
export function isNews({ route, previous }: RouteChange<unknown>): boolean {
  return route?.announcement.signed.signature !== previous?.announcement.signed.signature;
}
