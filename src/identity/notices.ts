import * as z from "zod";
import { clusterName, MAX_DEPTH, ROOT } from "../api/cluster.ts";
import { digestOf } from "../runtime/digest.ts";
import { Listeners } from "../runtime/listeners.ts";
import { parseJson } from "../runtime/parse.ts";
import { type HomePath, isHomePath, type Member, samePath } from "./member.ts";
import type { Signed } from "./signature.ts";
import type { Trust } from "./trust.ts";

/** Each field is a kind of notice. One of a later release has none of them, and is kept and passed on all the same. */
const noticeSchema = z.object({
  atMs: z.number(),
  revoke: z.object({ name: clusterName, key: z.string() }).optional(),
  move: z.object({ name: clusterName, home: z.array(clusterName).max(MAX_DEPTH) }).optional(),
});
export type Notice = z.infer<typeof noticeSchema>;

interface Move {
  atMs: number;
  home: HomePath;
}

/**
 * The root's revocations and moves. Every daemon holds all of them and they merge by union, in both directions,
 * so a root restored from a backup gets back those that it forgot.
 */
export class Notices {
  readonly onAdded = new Listeners<[added: Signed[]]>();
  readonly #trust: Trust;
  readonly #signed = new Map<string, Signed>();
  readonly #revocations = new Map<string, Signed>();
  readonly #moves = new Map<string, Move>();
  #version = 0n;

  constructor(trust: Trust) {
    this.#trust = trust;
  }

  /** Equal at two daemons exactly when they hold the same notices, in whatever order those came. */
  get version(): string {
    return this.#version.toString(16);
  }

  /** In order of arrival. */
  all(): Signed[] {
    return [...this.#signed.values()];
  }

  /** Throws, and adds none, if any is not the root's. */
  add(notices: readonly Signed[]): void {
    const unseen = new Map(notices.filter(({ payload }) => !this.#signed.has(payload)).map((n) => [n.payload, n]));
    const opened = [...unseen.values()].map((signed) => {
      this.#trust.verifyRoot("notice", signed);
      return { signed, notice: parseJson(noticeSchema, signed.payload, "a notice") };
    });
    for (const { signed, notice } of opened) this.#apply(signed, notice);
    if (unseen.size > 0) this.onAdded.emit([...unseen.values()]);
  }

  isRevoked(key: string): boolean {
    return this.#revocations.has(key);
  }

  /** The proof to show a revoked daemon. */
  revocationOf(key: string): Signed | undefined {
    return this.#revocations.get(key);
  }

  /** When the cluster was last moved, or 0. */
  movedAtMs(name: string): number {
    return this.#moves.get(name)?.atMs ?? 0;
  }

  /** Where a home path leads after every move. */
  currentPath(path: HomePath): HomePath {
    if (this.#moves.size === 0) return path;
    const below: string[] = [];
    const above = [...path];
    for (let name = above.pop(); name !== undefined && below.length <= MAX_DEPTH; name = above.pop()) {
      below.unshift(name);
      const home = this.#moves.get(name)?.home;
      if (home) above.splice(0, above.length, ...home);
    }
    // Moves made before and after a restore can contradict each other. The root is always a safe home.
    return isHomePath(below) ? below : [ROOT, ...path.slice(-1)];
  }

  /** True if the member's certificate states a home path that it no longer has. */
  hasMoved(member: Member): boolean {
    return !samePath(this.currentPath(member.path), member.path);
  }

  #apply(signed: Signed, { atMs, revoke, move }: Notice): void {
    this.#signed.set(signed.payload, signed);
    this.#version ^= BigInt(`0x${digestOf(signed.payload).slice(0, 24)}`);
    if (revoke) this.#revocations.set(revoke.key, signed);
    if (!move) return;
    const last = this.#moves.get(move.name);
    const later = !last || atMs > last.atMs || (atMs === last.atMs && move.home.join() > last.home.join());
    if (later) this.#moves.set(move.name, { atMs, home: move.home });
  }
}
