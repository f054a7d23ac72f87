import { ROOT } from "../../src/api/cluster.ts";
import type { HomePath } from "../../src/identity/member.ts";
import { Listeners } from "../../src/runtime/listeners.ts";
import { ENROL_SERVICE, type Enrolment } from "../../src/tree/enrolment.ts";
import type { Fleet, Listing } from "../../src/tree/membership/fleet.ts";
import { LOCATE_SERVICE } from "../../src/tree/surroundings.ts";
import { certificateFor, signerFor, trust } from "./credentials.ts";
import { ancestorsOf, type Site } from "./site.ts";
import { HEARTBEAT_MS } from "./world.ts";

/** Stands in for src/tree/membership, which needs a Kubernetes API. Home paths follow the root's real notices. */
export class Membership {
  readonly #sites: ReadonlyMap<string, Site>;
  /** What the origin below the root last heard of its subtree. */
  #roster: Map<string, Listing> | undefined;

  constructor(sites: ReadonlyMap<string, Site>) {
    this.#sites = sites;
  }

  get #root() {
    return this.#sites.get(ROOT).tree;
  }

  /** The root must be up. */
  pathOf(name: string): HomePath {
    return this.#root.notices.currentPath(this.#sites.get(name).firstPath);
  }

  move(name: string, parent: string): void {
    const { notices, clock } = this.#root;
    const atMs = Math.max(clock.wallMs(), notices.movedAtMs(name) + 1);
    notices.add([signerFor(ROOT)("notice", { atMs, move: { name, home: this.pathOf(parent) } })]);
  }

  revoke(name: string): void {
    const { notices, clock } = this.#root;
    notices.add([signerFor(ROOT)("notice", { atMs: clock.wallMs(), revoke: { name, key: name } })]);
  }

  /** Call it each time that the root starts. */
  serve(): void {
    const { requests, clock } = this.#root;
    requests.serve(LOCATE_SERVICE, (_body, from) => ancestorsOf(this.pathOf(from)));
    requests.serve(ENROL_SERVICE, ({ petition, certificate }: Enrolment) => {
      const path = this.pathOf(trust.verify("enrolment", petition, certificate).name);
      return { certificate: certificateFor(path, clock.wallMs()), ancestors: ancestorsOf(path) };
    });
  }

  fleetOf({ name: origin, tree }: Site): Fleet {
    const onChange = new Listeners<[string]>();
    const isRoot = origin === ROOT;
    let listings = isRoot ? this.#subtree(ROOT) : this.#roster;
    const refresh = () => {
      tree.clock.after(HEARTBEAT_MS, refresh);
      if (!this.#root || !(isRoot || this.#root.router.routes.get(origin))) return;
      const old = listings;
      listings = this.#subtree(origin);
      if (!isRoot) this.#roster = listings;
      for (const name of this.#sites.keys()) {
        if (JSON.stringify(old?.get(name)) !== JSON.stringify(listings.get(name))) onChange.emit(name);
      }
    };
    tree.clock.after(1000, refresh);
    return {
      get complete() {
        return listings !== undefined;
      },
      get: (name) => listings?.get(name),
      all: () => [...(listings?.values() ?? [])],
      onChange: (listener) => void onChange.add(listener),
    };
  }

  #subtree(origin: string): Map<string, Listing> {
    const listings = new Map<string, Listing>();
    for (const name of this.#sites.keys()) {
      const path = this.pathOf(name);
      if (!path.includes(origin)) continue;
      const reach = name === ROOT || this.#root.router.routes.get(name) ? "Online" : "Offline";
      const phase = this.#root.notices.isRevoked(name) ? "Revoked" : reach;
      const { joinedAtMs } = trust.identify(certificateFor(path, 0));
      listings.set(name, { name, path: path.join("/"), phase, joinedAtMs });
    }
    return listings;
  }
}
