import pLimit from "p-limit";
import { groupBy } from "../runtime/collections.ts";
import { isRecord } from "../runtime/parse.ts";
import { type Change, type Collection, changesSince, type Obstacle, presentVersion, versionOf } from "./changes.ts";
import { type ApplyClient, isSuccess } from "./client.ts";
import { fieldsOf, refOf } from "./manifest.ts";
import { discreetRefusalOf } from "./refusal.ts";

const MAX_REQUESTS = 8;
/** A kind in more namespaces than this is watched across the cluster, where that is allowed. */
const MAX_NAMESPACES = 4;
/** The longest delays the news by as much. One of under three seconds gets no bookmark. */
const WATCH_SECONDS = { first: 1, longest: 3, roundsAtFirst: 5 };
const POLL = { firstMs: 100, capMs: 2000 };

export type Sighting =
  | { object: Record<string, unknown> }
  /** `last` is how it was when it went, if that was seen. */
  | { gone: "deleted" | "replaced"; last?: Record<string, unknown> }
  | { unreadable: string; isForGood: boolean };

/** An object to follow, from the answer to the write that made it so. */
export interface Followed {
  readonly path: string;
  readonly written: Record<string, unknown>;
  readonly isSettled: boolean;
  /** It has had no sighting yet, since `written` is only a part of the object. */
  readonly isUnseen: boolean;
  see(sighting: Sighting): Promise<void>;
  /** All that has happened until now has been told. */
  caughtUp(): void;
}

interface Trail {
  followed: Followed;
  namespace: string;
  name: string;
  /** Nothing up to this version is news. */
  version: bigint | undefined;
  /** A read found it gone, and a watch may yet tell how it ended. */
  gone?: "deleted" | "replaced";
}

/** Tells objects all that happens to them, until they are settled: by watches, or by reads where there can be none. */
export class Follower {
  readonly #client: ApplyClient;
  readonly #signal: AbortSignal;
  readonly #limit = pLimit(MAX_REQUESTS);

  constructor(client: ApplyClient, signal: AbortSignal) {
    this.#client = client;
    this.#signal = signal;
  }

  /** Ends when all are settled, the time is up, or the signal aborts. Never throws. */
  async follow(all: readonly Followed[]): Promise<void> {
    const trails = all.map((followed): Trail => {
      const { namespace = "", name } = refOf(followed.written);
      return { followed, namespace, name, version: versionOf(followed.written) };
    });
    await this.#read(trails.filter(({ followed }) => followed.isUnseen));
    const kinds = groupBy(trails, (trail) => collectionOf(trail).replace(/\/namespaces\/[^/]+(?=\/[^/]+$)/, ""));
    await Promise.all([...kinds].map(([path, ofKind]) => this.#followKind(path, ofKind)));
  }

  async #followKind(path: string, trails: Trail[]): Promise<void> {
    const namespaces = groupBy(trails, collectionOf);
    if (namespaces.size > MAX_NAMESPACES) await this.#watch(path, trails);
    await Promise.all(
      [...namespaces].map(async ([narrower, some]) => {
        await this.#watch(narrower, some);
        await this.#poll(narrower, some);
      }),
    );
  }

  /** Returns early if this collection cannot be watched. */
  async #watch(path: string, trails: Trail[]): Promise<void> {
    for (let round = 0, setbacks = 0; this.#open(trails).length > 0 && !this.#isSerial; round++) {
      const isBrief = round < WATCH_SECONDS.roundsAtFirst || this.#limit.pendingCount > 0;
      const beganAtMs = this.#client.nowMs();
      const obstacle = await this.#catchUp(path, trails, isBrief ? WATCH_SECONDS.first : WATCH_SECONDS.longest);
      if (obstacle === "refused" || obstacle === "unanswered") return;
      if (obstacle === "expired") {
        if (!(await this.#skipAhead(path, trails))) return;
      } else if (obstacle === "broken") {
        await this.#read(trails);
      }
      // A server that ends each watch at once must be neither hammered nor taken to have no news.
      const wasCutShort = this.#client.nowMs() - beganAtMs < WATCH_SECONDS.first * 500;
      if (wasCutShort && !obstacle) await this.#read(trails);
      setbacks = wasCutShort || obstacle === "broken" ? setbacks + 1 : 0;
      if (setbacks > 0) await this.#pause(trails, setbacks - 1);
    }
  }

  async #poll(path: string, trails: Trail[]): Promise<void> {
    for (let round = 0; this.#open(trails).length > 0; round++) {
      await this.#read(trails);
      const gone = this.#open(trails).filter((trail) => trail.gone);
      if (gone.length > 0) await this.#catchUp(path, gone, WATCH_SECONDS.first);
      await this.#tellGone(gone);
      await this.#pause(trails, round);
    }
  }

  /** One watch, from the oldest version among these. */
  #catchUp(path: string, all: Trail[], seconds: number): Promise<Obstacle | undefined> {
    return this.#limit(async () => {
      for (;;) {
        const trails = this.#open(all);
        const version = oldestOf(trails);
        if (trails.length === 0) return undefined;
        if (version === undefined) return "refused";
        const span = { version, seconds, signal: this.#signal };
        const { changes, obstacle, isPartial } = await changesSince(this.#client, scopeOf(path, trails), span);
        await this.#tell(trails, changes);
        // A shim that serves one request at a time looks like this, and would starve the others.
        if (obstacle === "unanswered") this.#limit.concurrency = 1;
        if (isPartial) continue;
        if (obstacle !== "expired") await this.#tellGone(trails);
        if (!obstacle) for (const { followed } of this.#open(trails)) followed.caughtUp();
        return obstacle;
      }
    });
  }

  async #tell(trails: Trail[], changes: Change[]): Promise<void> {
    const byName = groupBy(trails, ({ namespace, name }) => `${namespace}/${name}`);
    for (const { type, object, version } of changes) {
      const { namespace = "", name } = refOf(object);
      for (const { followed, version: known = 0n } of this.#open(byName.get(`${namespace}/${name}`) ?? [])) {
        if (version <= known) continue;
        if (uidOf(object) !== uidOf(followed.written)) await followed.see({ gone: "replaced" });
        else await followed.see(type === "DELETED" ? { gone: "deleted", last: object } : { object });
      }
    }
    for (const trail of trails) advance(trail, changes.at(-1)?.version);
  }

  /**
   * Reads the objects afresh, once the oldest version is forgotten. A later one that is gone keeps its history: what an
   * apply left unchanged may have a version from long ago, beside a Job that has just come and gone.
   */
  async #skipAhead(path: string, all: Trail[]): Promise<boolean> {
    const trails = this.#open(all);
    if (trails.length === 0) return false;
    const oldest = oldestOf(trails);
    const present = await this.#limit(() => presentVersion(this.#client, scopeOf(path, trails)));
    if (present === undefined) return false;
    for (const trail of await this.#read(trails)) advance(trail, present);
    await this.#tellGone(trails.filter(({ version }) => version === oldest));
    return true;
  }

  /** Gives those that it could read. */
  async #read(trails: Trail[]): Promise<Trail[]> {
    const read: Trail[] = [];
    await this.#limit.map(trails, async (trail) => {
      const sighting = this.#open([trail]).length > 0 ? await this.#lookAt(trail.followed) : undefined;
      if (!sighting) return;
      if ("gone" in sighting) {
        trail.gone = sighting.gone;
        return;
      }
      await trail.followed.see(sighting);
      if (!("object" in sighting)) return;
      advance(trail, versionOf(sighting.object));
      trail.followed.caughtUp();
      read.push(trail);
    });
    return read;
  }

  /** Undefined if the end of the wait cut the request short, so that what was last seen stands. */
  async #lookAt({ path, written }: Followed): Promise<Sighting | undefined> {
    try {
      const response = await this.#client.send({ method: "GET", path, signal: this.#signal });
      if (response.status === 404) return { gone: "deleted" };
      const object = fieldsOf(response.body.toString());
      if (isSuccess(response) && isRecord(object.metadata)) {
        return uidOf(object) === uidOf(written) ? { object } : { gone: "replaced" };
      }
      const cause = isSuccess(response) ? "the answer is no object" : discreetRefusalOf(response);
      return { unreadable: `it cannot be read: ${cause}`, isForGood: response.status === 403 };
    } catch (error) {
      const cause = this.#client.explain(error);
      if (this.#signal.aborted || cause === this.#client.timeoutMessage) return undefined;
      // The change itself may be what takes the API server away for a while.
      return { unreadable: cause, isForGood: false };
    }
  }

  async #tellGone(trails: Trail[]): Promise<void> {
    for (const { followed, gone } of this.#open(trails)) if (gone) await followed.see({ gone });
  }

  async #pause(trails: Trail[], round: number): Promise<void> {
    if (this.#open(trails).length > 0) await this.#client.pause(Math.min(POLL.firstMs * 2 ** round, POLL.capMs));
  }

  #open(trails: Trail[]): Trail[] {
    return this.#client.isOver || this.#signal.aborted ? [] : trails.filter(({ followed }) => !followed.isSettled);
  }

  get #isSerial(): boolean {
    return this.#limit.concurrency === 1;
  }
}

function collectionOf({ followed: { path } }: Trail): string {
  return path.slice(0, path.lastIndexOf("/"));
}

function scopeOf(path: string, trails: Trail[]): Collection {
  return { path, name: trails.length === 1 ? trails[0]?.name : undefined };
}

/** Undefined if any has no version. */
function oldestOf(trails: Trail[]): bigint | undefined {
  const versions = trails.flatMap(({ version }) => version ?? []);
  return versions.length < trails.length ? undefined : versions.sort((a, b) => Number(a - b))[0];
}

function advance(trail: Trail, version: bigint | undefined): void {
  if (version !== undefined && version > (trail.version ?? 0n)) trail.version = version;
}

function uidOf({ metadata }: Record<string, unknown>): unknown {
  return isRecord(metadata) ? metadata.uid : undefined;
}
