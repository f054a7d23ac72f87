import type { Result, ResultState } from "../../api/result.ts";
import { timestamp } from "../../runtime/clock.ts";
import { entry } from "../../runtime/collections.ts";
import type { OutcomeGroup } from "../result-relay.ts";
import { type Plan, resolve } from "./plan.ts";
import type { Fleet } from "./ports.ts";
import type { Release, RunRecord } from "./record.ts";
import type { Results } from "./results.ts";

/** How far an edit may put back the deadline for a cluster that has been granted the command. */
export const MAX_EXTENSION_MS = 12 * 3_600_000;

const RETRIED_BY_DEFAULT: readonly ResultState[] = ["Failed", "Expired", "Skipped"];
const NOT_KNOWN = "not a known cluster";
const REVOKED = "the cluster was revoked";

/** True of the results that an origin gives to a cluster where the command surely did not run. */
export function neverRan({ state, message }: Result): boolean {
  return state === "Skipped" || state === "Expired" || message === NOT_KNOWN || message === REVOKED;
}

/** Clusters that stand at the same point. */
export interface Batch {
  attempt: number;
  /** Absent while they are held back, which proves, even after a restart, that they were never granted it. */
  release?: Release | undefined;
}

/** What a run sees of the world at one moment. */
export interface World {
  fleet: Fleet;
  nowMs: number;
  isReachable(cluster: string): boolean;
}

/** One run of a command: who is selected, who may be granted it, and who has a result. It does no I/O. */
export class Run {
  readonly id: string;
  readonly name: string;
  readonly seq: number;
  readonly results: Results;
  /** Rises whenever the record would read differently. */
  recordRevision = 0;
  #plan: Plan;
  readonly #record: Omit<RunRecord, "batches">;
  readonly #batchOf = new Map<string, Batch>();
  readonly #stored = new WeakSet<Batch>();
  readonly #pending = new Set<string>();
  /** The pending clusters that may have been granted it, by this daemon or before it restarted. */
  readonly #granted = new Set<string>();

  constructor({ batches, ...record }: RunRecord, plan: Plan, results: Results) {
    ({ id: this.id, name: this.name, seq: this.seq } = record);
    this.results = results;
    this.#plan = plan;
    this.#record = record;
    for (const { clusters, ...batch } of batches) {
      this.#stored.add(batch);
      for (const cluster of clusters) {
        this.#batchOf.set(cluster, batch);
        const result = results.byCluster.get(cluster);
        if (result && (result.attempt ?? 0) >= batch.attempt) continue;
        this.#pending.add(cluster);
        if (batch.release) this.#granted.add(cluster);
      }
    }
    for (const cluster of [...results.byCluster.keys()]) {
      if (this.#pending.has(cluster) || !this.#batchOf.has(cluster)) results.delete(cluster);
    }
  }

  get plan(): Plan {
    return this.#plan;
  }

  get pending(): ReadonlySet<string> {
    return this.#pending;
  }

  get selected(): number {
    return this.#batchOf.size;
  }

  get attempt(): number {
    return this.#record.attempt;
  }

  get retry(): string | undefined {
    return this.#record.retry;
  }

  get deadlineMs(): number {
    return this.#record.startedAtMs + this.#plan.deadlineMs;
  }

  /** The record as of now, and the function to call once it is stored. */
  snapshot(): { record: RunRecord; stored(): void } {
    const distinct = new Map<Batch, string[]>();
    const merged = new Map<string, RunRecord["batches"][number]>();
    for (const [cluster, batch] of this.#batchOf) {
      const share = (): string[] => entry(merged, JSON.stringify(batch), () => ({ ...batch, clusters: [] })).clusters;
      entry(distinct, batch, share).push(cluster);
    }
    const stored = (): void => {
      for (const batch of distinct.keys()) this.#stored.add(batch);
    };
    return { record: { ...this.#record, batches: [...merged.values()] }, stored };
  }

  /** Takes in an edit that leaves the request as it is, and a request to retry. */
  follow(plan: Plan, retry: string | undefined, world: World): void {
    this.#plan = plan;
    if (retry !== undefined && retry !== this.#record.retry) this.#retry(retry, world.nowMs);
    if (plan.selectorDigest !== this.#record.selector) this.#select(world);
  }

  /** Gives a result to each cluster that will not get one of its own, and releases those that can be reached. */
  advance(world: World): void {
    const { fleet, nowMs } = world;
    const verdicts = new Map<string, { state: ResultState; clusters: string[] }>();
    const released: string[] = [];
    for (const cluster of this.#pending) {
      const verdict = this.#verdict(cluster, world);
      if (verdict)
        entry(verdicts, verdict.message, () => ({ state: verdict.state, clusters: [] })).clusters.push(cluster);
      else if (
        !this.#batchOf.get(cluster)?.release &&
        !this.#plan.suspended &&
        fleet.get(cluster) &&
        world.isReachable(cluster)
      ) {
        released.push(cluster);
      }
    }
    for (const [message, { state, clusters }] of verdicts) {
      for (const cluster of clusters)
        this.#settle([cluster], { state, message }, this.#batchOf.get(cluster)?.attempt ?? 0, nowMs);
    }
    if (released.length === 0) return;
    // Over all that are selected, so that clusters released at different times still share a batch in the record.
    let joinedByMs = 0;
    for (const cluster of this.#batchOf.keys()) joinedByMs = Math.max(joinedByMs, fleet.get(cluster)?.joinedAtMs ?? 0);
    const release = { joinedByMs, cutoffMs: this.deadlineMs + MAX_EXTENSION_MS };
    const batches = new Map<number, Batch>();
    for (const cluster of released) {
      const attempt = this.#batchOf.get(cluster)?.attempt ?? 0;
      this.#batchOf.set(
        cluster,
        entry(batches, attempt, () => ({ attempt, release })),
      );
    }
    this.recordRevision++;
  }

  /** Whether it holds a place in this cluster's order of writes. */
  wants(cluster: string): boolean {
    return this.#pending.has(cluster) && !this.#plan.suspended;
  }

  /** The batch under which a pending cluster may be granted it. A write's release must be stored first. */
  grantable(cluster: string): (Batch & { release: Release }) | undefined {
    const batch = this.#batchOf.get(cluster);
    return batch && isReleased(batch) && (!this.#plan.writes || this.#stored.has(batch)) ? batch : undefined;
  }

  noteGranted(clusters: readonly string[]): void {
    for (const cluster of clusters) this.#granted.add(cluster);
  }

  /** Returns the clusters for which this is news. */
  answer({ clusters, attempt, outcome: { atMs, ...answer } }: OutcomeGroup): string[] {
    const news = clusters.filter(
      (cluster) => this.#granted.has(cluster) && this.#batchOf.get(cluster)?.attempt === attempt,
    );
    this.#settle(news, answer, attempt, atMs);
    return news;
  }

  #verdict(cluster: string, { fleet, nowMs, isReachable }: World): { state: ResultState; message: string } | undefined {
    const granted = this.#granted.has(cluster);
    const listing = fleet.get(cluster);
    if (listing?.phase === "Revoked") {
      return granted
        ? { state: "Unknown", message: "the cluster was revoked before it answered" }
        : { state: "Failed", message: REVOKED };
    }
    if (!listing && !granted && !isReachable(cluster)) return { state: "Failed", message: NOT_KNOWN };
    if (nowMs >= Math.min(this.deadlineMs, this.#batchOf.get(cluster)?.release?.cutoffMs ?? this.deadlineMs)) {
      return granted
        ? { state: "Unknown", message: "it was sent, and no answer came before the deadline" }
        : { state: "Expired", message: "the deadline passed before it could be sent" };
    }
    const skippable = this.#plan.skipOffline && !this.#plan.suspended && !(granted && this.#plan.writes);
    if (skippable && listing?.phase === "Offline" && !isReachable(cluster)) {
      return { state: "Skipped", message: "the cluster is offline" };
    }
    return undefined;
  }

  #settle(clusters: readonly string[], result: Omit<Result, "timestamp">, attempt: number, atMs: number): void {
    this.results.set(clusters, { ...result, ...(attempt > 0 && { attempt }), timestamp: timestamp(atMs) });
    for (const cluster of clusters) {
      this.#pending.delete(cluster);
      this.#granted.delete(cluster);
    }
  }

  /** A cluster where it has run, or may have, stays selected, so that selecting it again cannot run it again. */
  #select({ fleet, nowMs }: World): void {
    const wanted = resolve(this.#plan.selector, fleet);
    for (const cluster of [...this.#batchOf.keys()]) {
      if (wanted.has(cluster)) continue;
      if (this.#granted.has(cluster)) {
        const message = "it was sent, and the cluster was deselected before it answered";
        this.#settle([cluster], { state: "Unknown", message }, this.#batchOf.get(cluster)?.attempt ?? 0, nowMs);
      } else if (this.#pending.has(cluster) || !this.#batchOf.get(cluster)?.release) {
        if (this.#batchOf.get(cluster)?.attempt) {
          this.#settle([cluster], { state: "Skipped", message: "the cluster was deselected" }, this.attempt, nowMs);
          continue;
        }
        this.#batchOf.delete(cluster);
        this.#pending.delete(cluster);
        this.results.delete(cluster);
      }
    }
    this.#enlist(
      [...wanted].filter((cluster) => !this.#batchOf.has(cluster)),
      0,
      nowMs,
    );
    this.#record.selector = this.#plan.selectorDigest;
  }

  #retry(request: string, nowMs: number): void {
    const states = request.split(":")[1]?.split(",") ?? RETRIED_BY_DEFAULT;
    const chosen = [...this.results.byCluster]
      .filter(([, { state }]) => state !== "Succeeded" && states.includes(state))
      .map(([cluster]) => cluster);
    this.#record.retry = request;
    if (chosen.length > 0) this.#record.attempt++;
    this.#enlist(chosen, this.#record.attempt, nowMs);
  }

  /** New work gets the whole of `deadlineSeconds`. */
  #enlist(clusters: readonly string[], attempt: number, nowMs: number): void {
    const batch = { attempt };
    for (const cluster of clusters) {
      this.#batchOf.set(cluster, batch);
      this.#pending.add(cluster);
      this.results.delete(cluster);
    }
    if (clusters.length > 0) this.#record.startedAtMs = nowMs;
    this.recordRevision++;
  }
}

function isReleased(batch: Batch): batch is Batch & { release: Release } {
  return batch.release !== undefined;
}
