import type { ObjectKey } from "../../../src/apply/converge/ports.ts";
import { entry } from "../../../src/runtime/collections.ts";
import type { WorkloadWrite } from "../workloads.ts";
import { objectAt, objectsFor } from "./editions.ts";
import type { Estate } from "./estate.ts";
import { isBulk, type Users } from "./users.ts";
import { selects, TYPO, type Wish, wants } from "./wishes.ts";

type Written = Wish["edition"];

/**
 * Holds each delete in each cluster against what users had asked for. A cluster may be behind, so any wish counts that
 * has stood since the edition that it last wrote.
 */
export class RemovalChecks {
  readonly #estate: Estate;
  readonly #users: Users;
  /** By cluster and object, and by cluster and Delivery: the edition that was last written. */
  readonly #written = new Map<string, Written>();
  /** The objects, by cluster, that were left with no owner because users had asked for that. */
  readonly #kept = new Set<string>();
  /** By each mistyped selector, the clusters that it has emptied. */
  readonly #emptied = new Map<Wish["zones"], Set<string>>();

  constructor(estate: Estate, users: Users) {
    this.#estate = estate;
    this.#users = users;
    for (const [cluster, { onWrite }] of estate.workloads) onWrite.add((write) => this.#note(cluster, write));
  }

  isKept(cluster: string, key: ObjectKey): boolean {
    return this.#kept.has(`${cluster} ${key}`);
  }

  #note(cluster: string, { verb, key, by }: WorkloadWrite): void {
    const { world, workloads } = this.#estate;
    const place = `${cluster} ${key}`;
    const had = this.#written.get(place);
    const running = this.#written.get(`${cluster} ${by}`);
    this.#kept.delete(place);
    if (verb === "release") {
      if (this.#endings(cluster, had, "Keep").length > 0) this.#kept.add(place);
    } else if (verb === "delete") {
      const fault = this.#unasked(cluster, objectAt(key), had, running) ?? this.#needless(cluster, key, running);
      if (fault) world.violate(`${fault}: ${by} deleted ${key} in ${cluster}`);
    } else {
      const edition = this.#users.editions.of(workloads.get(cluster).objects.get(key).manifest);
      if (verb === "update" && had.delivery !== edition.delivery) world.seen.add("a hand-over");
      this.#written.set(place, edition).set(`${cluster} ${by}`, edition);
    }
  }

  #unasked(cluster: string, object: string, had: Written, running: Written): string | undefined {
    const { facts, allowedAtMs } = this.#users;
    const { seen } = this.#estate.world;
    const endings = this.#endings(cluster, had, "Remove");
    if (endings.some(({ zones, ending }) => ending || !zones.includes(TYPO))) return void seen.add("a removal");
    // To leave a single cluster needs no person.
    if (endings.length > 0) {
      const emptied = entry(this.#emptied, endings.at(-1).zones, () => new Set()).add(cluster);
      if (emptied.size === 1) return undefined;
    }
    const isDropped = facts.since(cluster, had.atMs).some((then) => !objectsFor(running, then).includes(object));
    if (!isDropped) return "removed unasked, while its revision names it";
    if (running.life !== had.life) return "removed unasked, after a Delivery had ended with Keep";
    const isAllowed = allowedAtMs.get(had.delivery) >= had.atMs || allowedAtMs.get(had.delivery) >= running.atMs;
    if (isBulk(object) && !isAllowed) return "removed unasked, by a revision that nobody had passed";
    return void seen.add(isBulk(object) ? "a mass removal" : "a prune");
  }

  /** Another Delivery has wanted the object there ever since this one could know of dropping it. */
  #needless(cluster: string, key: ObjectKey, running: Written): string | undefined {
    const { wishes, facts } = this.#users;
    const isFirm = (wish: Wish) =>
      !wish.suspend && facts.since(cluster, running.atMs).every((then) => wants(wish, then, objectAt(key)));
    const others = wishes.names.filter((name) => name !== running.delivery);
    const heir = others.find((name) => wishes.since(name, running.atMs).every(isFirm));
    return heir && `recreated needlessly, on its way to ${heir}`;
  }

  /** The wishes, since this edition, that would end its Delivery in the cluster in this way. */
  #endings(cluster: string, { delivery, atMs }: Written, how: "Keep" | "Remove"): Wish[] {
    const { wishes, facts } = this.#users;
    const leaves = (wish: Wish) => facts.since(cluster, atMs).some((then) => !selects(wish, then));
    return wishes
      .since(delivery, atMs)
      .filter((wish) => (wish.ending ? wish.ending === how : !wish.suspend && wish.onDelete === how && leaves(wish)));
  }
}
