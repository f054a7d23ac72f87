import type { Result, ResultGroup, ResultSlice } from "../../api/result.ts";
import { entry } from "../../runtime/collections.ts";
import { LIMITS } from "../../tunnel/protocol.ts";
import { clipBody, storedBytes } from "../stored-size.ts";

/** The distinct results of one run. Past this, further bodies are cut to their start. */
export const MAX_RUN_BYTES = 64 * 1024 * 1024;
const SHORT_BODY_BYTES = 1024;
export const MAX_STATUS_RESULTS = 250;
const SLICE_BYTES = 768 * 1024;

type Page = Pick<ResultSlice, "index" | "groups">;

interface OpenSlice {
  index: number;
  bytes: number;
  groups: Map<Result, string[]>;
}

/** A run's results, with equal ones held once, and their division between the status and ResultSlices. */
export class Results {
  readonly #byCluster = new Map<string, Result>();
  readonly #distinct = new Map<string, Result>();
  readonly #sizes = new Map<Result, number>();
  #totalBytes = 0;
  readonly #unsliced = new Set<string>();
  readonly #unsaved = new Set<OpenSlice>();
  #last: OpenSlice | undefined;
  #sliceCount: number;

  /** Slices are only ever added to, so those that are stored already stay as they are. */
  constructor(stored: ReadonlyMap<string, Result> = new Map(), slices: readonly ResultSlice[] = []) {
    for (const [cluster, result] of stored) this.set([cluster], result);
    for (const { clusters, result } of slices.flatMap(({ groups }) => groups)) {
      for (const cluster of clusters) if (stored.get(cluster) === result) this.#unsliced.delete(cluster);
    }
    this.#sliceCount = Math.max(0, ...slices.map(({ index }) => index + 1));
  }

  get sliceCount(): number {
    return this.#sliceCount;
  }

  get byCluster(): ReadonlyMap<string, Result> {
    return this.#byCluster;
  }

  set(clusters: readonly string[], result: Result): void {
    if (clusters.length === 0) return;
    const shared = this.#share(result);
    for (const cluster of clusters) {
      this.#byCluster.set(cluster, shared);
      this.#unsliced.add(cluster);
    }
  }

  delete(cluster: string): void {
    this.#byCluster.delete(cluster);
    this.#unsliced.delete(cluster);
  }

  /** As many as fit in the status, failures first. */
  preview(maxBytes: number): Record<string, Result> {
    const rank = (result: Result): number => (result.state === "Succeeded" ? 2 : result.state === "Skipped" ? 1 : 0);
    const ordered = [...this.#byCluster].sort(([a, x], [b, y]) => rank(x) - rank(y) || (a < b ? -1 : 1));
    const shown: [string, Result][] = [];
    let bytes = 0;
    for (const [cluster, result] of ordered) {
      if (shown.length === MAX_STATUS_RESULTS) break;
      const size = cluster.length + 4 + (this.#sizes.get(result) ?? 0);
      if (bytes + size > maxBytes) continue;
      bytes += size;
      shown.push([cluster, result]);
    }
    return Object.fromEntries(shown);
  }

  /** Stores every result that is in no slice yet. After a failure it takes up where it stopped. */
  async saveSlices(save: (page: Page) => Promise<void>): Promise<void> {
    for (const cluster of this.#unsliced) {
      const result = this.#byCluster.get(cluster);
      if (result) this.#append(cluster, result);
    }
    this.#unsliced.clear();
    for (const slice of this.#unsaved) {
      const groups = [...slice.groups].map(([result, clusters]): ResultGroup => ({ clusters, result }));
      await save({ index: slice.index, groups });
      this.#unsaved.delete(slice);
    }
  }

  #append(cluster: string, result: Result): void {
    const cost = (slice: OpenSlice): number =>
      cluster.length + 3 + (slice.groups.has(result) ? 0 : 32 + (this.#sizes.get(result) ?? 0));
    if (!this.#last || this.#last.bytes + cost(this.#last) > SLICE_BYTES) {
      this.#last = { index: this.#sliceCount++, bytes: 0, groups: new Map() };
    }
    this.#last.bytes += cost(this.#last);
    entry(this.#last.groups, result, () => []).push(cluster);
    this.#unsaved.add(this.#last);
  }

  #share(given: Result): Result {
    if (this.#sizes.has(given)) return given;
    const known = this.#distinct.get(JSON.stringify(given));
    if (known) return known;
    const text = JSON.stringify(
      clipBody(given, this.#totalBytes < MAX_RUN_BYTES ? LIMITS.resultBytes : SHORT_BODY_BYTES),
    );
    return entry(this.#distinct, text, () => {
      const result: Result = JSON.parse(text);
      const size = storedBytes(text);
      this.#sizes.set(result, size);
      this.#totalBytes += size;
      return result;
    });
  }
}
