import type { Result, ResultGroup, ResultSlice } from "../../api/result.ts";
import { entry, groupBy } from "../../runtime/collections.ts";
import { LIMITS } from "../../tunnel/protocol.ts";
import { clipBody, clipObjects, storedBytes } from "../stored-size.ts";

/** The distinct results of one run. Past this, further bodies are cut to their start. */
export const MAX_RUN_BYTES = 64 * 1024 * 1024;
const SHORT_BODY_BYTES = 1024;
export const MAX_STATUS_RESULTS = 250;
const SLICE_BYTES = 768 * 1024;

export interface Page extends Pick<ResultSlice, "index" | "groups"> {
  /** It has been stored before, so that a create would only fail. */
  isStored: boolean;
}

interface Slice {
  index: number;
  bytes: number;
  results: Map<string, Result>;
  /** The distinct results whose size is in `bytes`. */
  counted: Set<Result>;
  isStored: boolean;
}

/** A run's results, with equal ones held once, and their division between the status and ResultSlices. */
export class Results {
  readonly #byCluster = new Map<string, Result>();
  readonly #distinct = new Map<string, Result>();
  readonly #sizes = new Map<Result, number>();
  #totalBytes = 0;
  /** Clusters whose result the slices do not show as it is. */
  readonly #changed = new Set<string>();
  readonly #sliceOf = new Map<string, Slice>();
  readonly #unsaved = new Set<Slice>();
  #last: Slice | undefined;
  #sliceCount: number;

  constructor(stored: ReadonlyMap<string, Result> = new Map(), slices: readonly ResultSlice[] = []) {
    for (const [cluster, result] of stored) this.set([cluster], result);
    for (const { index, groups } of slices) {
      const slice: Slice = { index, bytes: 0, results: new Map(), counted: new Set(), isStored: true };
      for (const { clusters, result } of groups) {
        for (const cluster of clusters) {
          const current = stored.get(cluster) === result && this.#byCluster.get(cluster);
          if (current && this.#changed.delete(cluster)) this.#place(slice, cluster, current);
          else this.#unsaved.add(slice);
        }
      }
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
      this.#changed.add(cluster);
    }
  }

  delete(cluster: string): void {
    this.#byCluster.delete(cluster);
    this.#changed.add(cluster);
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

  /** Brings the slices up to date, with each cluster in one. After a failure it takes up where it stopped. */
  async saveSlices(save: (page: Page) => Promise<void>): Promise<void> {
    for (const cluster of this.#changed) {
      const old = this.#sliceOf.get(cluster);
      if (old?.results.delete(cluster)) this.#unsaved.add(old);
      const result = this.#byCluster.get(cluster);
      if (result) this.#append(cluster, result);
    }
    this.#changed.clear();
    for (const slice of this.#unsaved) {
      const groups = [...groupBy(slice.results, ([, result]) => result)].map(
        ([result, members]): ResultGroup => ({ clusters: members.map(([cluster]) => cluster), result }),
      );
      await save({ index: slice.index, groups, isStored: slice.isStored });
      slice.isStored = true;
      this.#unsaved.delete(slice);
    }
  }

  #append(cluster: string, result: Result): void {
    if (!this.#last || this.#last.bytes + this.#cost(this.#last, cluster, result) > SLICE_BYTES) {
      this.#last = { index: this.#sliceCount++, bytes: 0, results: new Map(), counted: new Set(), isStored: false };
    }
    this.#place(this.#last, cluster, result);
    this.#unsaved.add(this.#last);
  }

  #place(slice: Slice, cluster: string, result: Result): void {
    slice.bytes += this.#cost(slice, cluster, result);
    slice.counted.add(result);
    slice.results.set(cluster, result);
    this.#sliceOf.set(cluster, slice);
  }

  #cost(slice: Slice, cluster: string, result: Result): number {
    return cluster.length + 3 + (slice.counted.has(result) ? 0 : 32 + (this.#sizes.get(result) ?? 0));
  }

  #share(given: Result): Result {
    if (this.#sizes.has(given)) return given;
    const known = this.#distinct.get(JSON.stringify(given));
    if (known) return known;
    const maxBytes = this.#totalBytes < MAX_RUN_BYTES ? LIMITS.resultBytes : SHORT_BODY_BYTES;
    const text = JSON.stringify(clipObjects(clipBody(given, maxBytes), maxBytes));
    return entry(this.#distinct, text, () => {
      const result: Result = JSON.parse(text);
      const size = storedBytes(text);
      this.#sizes.set(result, size);
      this.#totalBytes += size;
      return result;
    });
  }
}
