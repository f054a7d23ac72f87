import { entry } from "../../runtime/collections.ts";
import type { Batch, RunRecord } from "./record.ts";

/** Where each selected cluster of a run stands, and whether the stored record says so yet. */
export class Batches {
  readonly #byCluster = new Map<string, Batch>();
  /** Equal batches are one object, so that clusters can be grouped by them. */
  readonly #distinct = new Map<string, Batch>();
  /** The clusters that have changed since the record was stored, each with the revision that did it. */
  readonly #changedAt = new Map<string, number>();
  #revision = 0;

  constructor(stored: RunRecord["batches"]) {
    for (const { clusters, ...batch } of stored) this.set(clusters, batch);
    this.#changedAt.clear();
    this.#revision = 0;
  }

  /** Rises with each change. */
  get revision(): number {
    return this.#revision;
  }

  get all(): ReadonlyMap<string, Batch> {
    return this.#byCluster;
  }

  get(cluster: string): Batch | undefined {
    return this.#byCluster.get(cluster);
  }

  isStored(cluster: string): boolean {
    return !this.#changedAt.has(cluster);
  }

  /** Without a batch, they are no longer selected. */
  set(clusters: readonly string[], batch: Batch | undefined): void {
    const shared = batch && entry(this.#distinct, JSON.stringify(batch), () => batch);
    this.#revision++;
    for (const cluster of clusters) {
      if (shared) this.#byCluster.set(cluster, shared);
      else this.#byCluster.delete(cluster);
      this.#changedAt.set(cluster, this.#revision);
    }
  }

  /** Something else in the record has changed. */
  touch(): void {
    this.#revision++;
  }

  amend(clusters: readonly string[], change: Partial<Batch>): void {
    for (const [batch, members] of this.#grouped(clusters)) this.set(members, { ...batch, ...change });
  }

  /** The batches as of now, and the function to call once they are stored. */
  snapshot(): { batches: RunRecord["batches"]; stored(): void } {
    const revision = this.#revision;
    const batches = [...this.#grouped(this.#byCluster.keys())].map(([batch, clusters]) => ({ ...batch, clusters }));
    const stored = (): void => {
      for (const [cluster, changedAt] of this.#changedAt) if (changedAt <= revision) this.#changedAt.delete(cluster);
    };
    return { batches, stored };
  }

  #grouped(clusters: Iterable<string>): Map<Batch, string[]> {
    const groups = new Map<Batch, string[]>();
    for (const cluster of clusters) {
      const batch = this.#byCluster.get(cluster);
      if (batch) entry(groups, batch, () => []).push(cluster);
    }
    return groups;
  }
}
