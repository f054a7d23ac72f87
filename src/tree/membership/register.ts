import { type Cluster, MAX_DEPTH, ROOT } from "../../api/cluster.ts";
import type { HomePath, Member } from "../../identity/member.ts";
import type { Notice } from "../../identity/notices.ts";
import type { Signer } from "../../identity/signature.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Peer } from "../../tunnel/protocol.ts";
import type { Tree } from "../tree.ts";
import { annotationsOf, type Directory, type Registration, registrationOf, shownPath } from "./directory.ts";
import type { Founding } from "./founding.ts";
import { hasLabels, LABELS_LOST_MARK } from "./lost-labels.ts";

interface RegisterOptions {
  tree: Tree;
  directory: Directory;
  signAsRoot: Signer;
  founding: Founding;
  /** Resolves once the notices so far are stored. */
  flush(): Promise<void>;
}

/** The root's book of who holds each name and where its home is: Cluster objects, read through the notices. */
export class Register {
  readonly #options: RegisterOptions;
  readonly #changingHands = new Set<string>();
  #isFounded: boolean;

  /** The directory must have synced. */
  constructor(options: RegisterOptions) {
    this.#options = options;
    this.#isFounded = options.directory.cache.values().some((cluster) => registrationOf(cluster));
  }

  pathOf(cluster: Cluster): HomePath {
    const home = registrationOf(cluster)?.home ?? [ROOT];
    return this.#options.tree.notices.currentPath([...home, cluster.metadata.name]);
  }

  /** The addresses of a path's ancestors, as far as they are known. */
  ancestorsOf(path: HomePath): Peer[] {
    return path.slice(0, -1).map((name) => {
      const address = this.#addressOf(name);
      return { name, addresses: address ? [address] : [] };
    });
  }

  /** The path under which `name` would live as a child of `parent`, or why it cannot. */
  homeUnder(parent: string, name: string): HomePath | string {
    const { directory, tree } = this.#options;
    if (parent === ROOT) return [ROOT];
    const cluster = directory.get(parent);
    const registration = cluster && registrationOf(cluster);
    if (!cluster || !registration) return `${parent} is not a known cluster`;
    if (cluster.spec?.revoked || tree.notices.isRevoked(registration.key)) return `${parent} was revoked`;
    const home = this.pathOf(cluster);
    if (home.includes(name)) return `${parent} is ${name} itself or one of its descendants`;
    if (!this.#addressOf(parent)) return `${parent} is not listening; start it with --tunnel-listen`;
    const height = directory.subtree(name).reduce((most, descendant) => {
      const object = directory.get(descendant);
      const path = object ? shownPath(object).split("/") : [];
      return Math.max(most, path.length - path.indexOf(name));
    }, 1);
    return home.length + height > MAX_DEPTH ? `a home path may have at most ${MAX_DEPTH} clusters` : home;
  }

  /**
   * Gives the name to a key. The labels that the object has already win over those given. A name that was held before,
   * and comes back with neither its registration nor any label, is marked as having lost its labels.
   */
  enter(
    name: string,
    existing: Cluster | undefined,
    entry: Registration,
    { labels = {}, wasHeld = false } = {},
  ): Promise<Cluster> {
    const isKept = existing && (registrationOf(existing) || hasLabels(existing));
    const mark = wasHeld && !isKept && Object.keys(labels).length === 0 ? LABELS_LOST_MARK : {};
    return this.#options.directory.save({
      ...existing,
      metadata: {
        ...existing?.metadata,
        name,
        labels: { ...labels, ...existing?.metadata.labels },
        annotations: { ...existing?.metadata.annotations, ...annotationsOf(entry), ...mark },
      },
      spec: { parent: entry.home.at(-1), values: existing?.spec?.values, timeZone: existing?.spec?.timeZone },
    });
  }

  /**
   * Settles who holds a name, given a valid certificate for it. One without an object registers again, so a restore
   * loses no member. Of two keys the later to join keeps the name, and the other is revoked.
   */
  async recognise(member: Member): Promise<Cluster> {
    const { directory, tree } = this.#options;
    const { name, key, joinedAtMs } = member;
    const cluster = directory.get(name);
    const held = cluster && registrationOf(cluster);
    if (cluster && held?.key === key) return cluster;
    // `kubectl replace` drops the annotations, and must not undo the revocation that it came to make.
    if (cluster?.spec?.revoked && !held && name !== ROOT) await this.revoke(name, key);
    // The root makes a new key at each start.
    if (cluster && held && name !== ROOT) {
      const keepsName = held.joinedAtMs >= joinedAtMs;
      await this.revoke(name, keepsName ? key : held.key);
      if (keepsName) return cluster;
    }
    const entry = { key, joinedAtMs, home: tree.notices.currentPath(member.path).slice(0, -1) };
    return name === ROOT ? this.#enterRoot(cluster, entry) : this.enter(name, cluster, entry, { wasHeld: true });
  }

  /** A member's certificate shows that it was here before. The root makes its own, so that shows nothing. */
  async #enterRoot(existing: Cluster | undefined, entry: Registration): Promise<Cluster> {
    const { founding, tree } = this.#options;
    const wasHeld = this.#isFounded || (await founding.isNoted());
    const cluster = await this.enter(ROOT, existing, entry, { wasHeld });
    this.#isFounded = true;
    await founding.note().catch((error: unknown) => {
      tree.log.warn({ cause: messageOf(error) }, "cannot note that the root has registered");
    });
    return cluster;
  }

  /** Runs the steps that give a name to a new key. Meanwhile the name must not be shown as revoked with the old one. */
  async handOver(name: string, steps: () => Promise<Cluster>): Promise<Cluster> {
    this.#changingHands.add(name);
    try {
      return await steps();
    } finally {
      this.#changingHands.delete(name);
    }
  }

  isChangingHands(name: string): boolean {
    return this.#changingHands.has(name);
  }

  async revoke(name: string, key: string): Promise<void> {
    const { notices, log, clock } = this.#options.tree;
    if (!notices.isRevoked(key)) {
      this.#issue({ atMs: clock.wallMs(), revoke: { name, key } });
      log.info({ member: name, key }, "revoked a key");
    }
    await this.#options.flush();
  }

  async move(name: string, home: HomePath): Promise<void> {
    const { notices, log, clock } = this.#options.tree;
    this.#issue({ atMs: Math.max(clock.wallMs(), notices.movedAtMs(name) + 1), move: { name, home: [...home] } });
    log.info({ member: name, home: home.join("/") }, "moved a cluster");
    await this.#options.flush();
  }

  #issue(notice: Notice): void {
    this.#options.tree.notices.add([this.#options.signAsRoot("notice", notice)]);
  }

  #addressOf(name: string): string | undefined {
    const { directory, tree } = this.#options;
    if (name === ROOT) return tree.address();
    const route = tree.router.routes.get(name);
    return route ? route.announcement.address : directory.get(name)?.status?.listen;
  }
}
