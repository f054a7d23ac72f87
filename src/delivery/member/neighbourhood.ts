import { keyOf } from "../../apply/converge/keys.ts";
import type { InventoryEntry, Neighbours, ObjectKey } from "../../apply/converge/ports.ts";
import type { Assignee } from "../../messaging/assignments/ports.ts";
import type { Claims } from "./claims.ts";
import { ownerOf } from "./ports.ts";

/** What one delivery shows the others in its cluster. */
export interface Neighbour {
  /** It binds, and has not ended. */
  readonly isActive: boolean;
  /** Applied and healthy, on the newest revision that it was given. */
  readonly isReady: boolean;
  /** It has a change to confirm, or is finding out whether one cut the link. */
  readonly isOnTrial: boolean;
  /** The objects that its latest order names. Undefined while that is not known. */
  readonly keys: ReadonlySet<ObjectKey> | undefined;
  /** Where it cannot be known, the objects that it might name. */
  readonly claims: Claims | undefined;
  /** Its inventory, which is read before its keys or claims are known. */
  readonly held: readonly InventoryEntry[];
}

/** The questions that a delivery has about the others in its cluster. */
export class Neighbourhood implements Neighbours {
  readonly #owner: string;
  readonly #origin: string;
  readonly #all: ReadonlyMap<string, Neighbour>;
  readonly #assignee: Assignee;
  /** The time since any delivery here was last given an assignment. */
  readonly quietMs: () => number;

  constructor(
    self: { origin: string; name: string },
    all: ReadonlyMap<string, Neighbour>,
    assignee: Assignee,
    quietMs: () => number,
  ) {
    this.quietMs = quietMs;
    this.#owner = ownerOf(self);
    this.#origin = self.origin;
    this.#all = all;
    this.#assignee = assignee;
  }

  isActive(owner: string): boolean {
    return this.#all.get(owner)?.isActive ?? false;
  }

  /** An owner keeps what it has until it is known to give it up. */
  wants(owner: string, key: ObjectKey): boolean {
    return this.isActive(owner) && (this.#all.get(owner)?.keys?.has(key) ?? true);
  }

  heirOf(key: ObjectKey): string | undefined {
    for (const [owner, neighbour] of this.#all) {
      if (owner !== this.#owner && neighbour.keys?.has(key) && neighbour.isActive) return owner;
    }
    return undefined;
  }

  keysOfOthers(): ObjectKey[] {
    return this.#others().flatMap(([, { keys = [], held }]) => [...keys, ...held.map(keyOf)]);
  }

  /** Why these may not be deleted yet: one might be moving to another delivery. */
  holdOn(entries: readonly InventoryEntry[]): string | undefined {
    if (this.#assignee.isBehind(this.#origin)) return `more is on the way from ${this.#origin}`;
    for (const [owner, { keys, claims }] of this.#others()) {
      if (!keys && (!claims || entries.some(claims))) return `${owner} may take objects over, and is not rendered yet`;
    }
    return undefined;
  }

  /** Whether orders that bear on who owns what may still be on the way, or unread. */
  get isUnsettled(): boolean {
    return this.#assignee.isBehind(this.#origin) || this.#others().some(([, { keys, claims }]) => !keys && !claims);
  }

  /** Another delivery whose change is being confirmed. */
  get onTrial(): string | undefined {
    return this.#others().find(([, { isOnTrial }]) => isOnTrial)?.[0];
  }

  /** Which of these assignments of the same origin a delivery still waits for, and why. */
  unmetAmong(dependsOn: readonly string[]): string[] {
    return dependsOn.flatMap((name) => {
      const dependency = this.#all.get(ownerOf({ origin: this.#origin, name }));
      const shown = name.slice(name.indexOf("/") + 1);
      if (!dependency?.isActive) return [`${shown}, which this cluster has not been given`];
      // A newer revision of it may be among what is on the way.
      return dependency.isReady && !this.#assignee.isBehind(this.#origin) ? [] : [`${shown} to be Ready`];
    });
  }

  #others(): [string, Neighbour][] {
    return [...this.#all].filter(([owner, { isActive }]) => isActive && owner !== this.#owner);
  }
}
