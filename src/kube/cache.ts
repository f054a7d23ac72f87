import { isDeepStrictEqual } from "node:util";

/** What is kept of one version of an object. */
export interface Entry<Kept> {
  key: string;
  /** Its resourceVersion. Within one resource, and one life of etcd, these rise. */
  version: bigint;
  value: Kept;
}

export interface Change<Kept> {
  key: string;
  current: Kept | undefined;
  previous: Kept | undefined;
}

/** An informer's memory. It merges lists, watch events and our own writes, and says what each one changed. */
export class Cache<Kept> {
  #entries = new Map<string, Entry<Kept>>();
  /** The list and the watch have told everything up to this version, deletions included. */
  #position = 0n;
  /** The keys whose entry is a write of ours that the watch has yet to bring. */
  readonly #ahead = new Set<string>();
  /** Our writes since the list in progress began, which its snapshot may be too early to hold. */
  #writtenDuringList: Map<string, Entry<Kept>> | undefined;

  get entries(): ReadonlyMap<string, Entry<Kept>> {
    return this.#entries;
  }

  beginList(): void {
    this.#writtenDuringList = new Map();
  }

  /** The list is the truth even where its versions are lower than ours, as they are after a restore of etcd. */
  finishList(listed: Entry<Kept>[], version: bigint): Change<Kept>[] {
    const before = this.#entries;
    this.#entries = new Map(listed.map((entry) => [entry.key, entry]));
    this.#position = version;
    this.#ahead.clear();
    const written = this.#writtenDuringList?.values() ?? [];
    this.#writtenDuringList = undefined;
    for (const entry of written) this.written(entry);

    const gone = [...before.values()].filter(({ key }) => !this.#entries.has(key));
    const changed = [...this.#entries.values()]
      .filter((entry) => !isDeepStrictEqual(entry, before.get(entry.key)))
      .sort((a, b) => Number(a.version - b.version));
    return [
      ...gone.map(({ key, value }) => ({ key, current: undefined, previous: value })),
      ...changed.map(({ key, value }) => ({ key, current: value, previous: before.get(key)?.value })),
    ];
  }

  written(entry: Entry<Kept>): Change<Kept>[] {
    const list = this.#writtenDuringList;
    if (list && isNewer(entry, list.get(entry.key))) list.set(entry.key, entry);
    if (entry.version <= this.#position || !isNewer(entry, this.#entries.get(entry.key))) return [];
    this.#ahead.add(entry.key);
    return [this.#set(entry)];
  }

  watched(entry: Entry<Kept>): Change<Kept>[] {
    this.#position = entry.version;
    const held = this.#entries.get(entry.key);
    if (held && held.version > entry.version) return [];
    this.#ahead.delete(entry.key);
    return isNewer(entry, held) ? [this.#set(entry)] : [];
  }

  deleted(key: string, version: bigint): Change<Kept>[] {
    this.#position = version;
    const held = this.#entries.get(key);
    return held && held.version <= version ? [this.#remove(held)] : [];
  }

  /** A write of ours that the watch has passed without a word does not match its selectors, so it does not belong. */
  bookmark(version: bigint): Change<Kept>[] {
    this.#position = version;
    return [...this.#ahead].flatMap((key) => this.deleted(key, version));
  }

  #set(entry: Entry<Kept>): Change<Kept> {
    const previous = this.#entries.get(entry.key)?.value;
    this.#entries.set(entry.key, entry);
    return { key: entry.key, current: entry.value, previous };
  }

  #remove({ key, value }: Entry<Kept>): Change<Kept> {
    this.#entries.delete(key);
    this.#ahead.delete(key);
    return { key, current: undefined, previous: value };
  }
}

function isNewer(entry: Entry<unknown>, held: Entry<unknown> | undefined): boolean {
  return !held || entry.version > held.version;
}
