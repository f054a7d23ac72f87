import { isDeepStrictEqual } from "node:util";
import { type ClusterController, type CommandStatus, RUN_ANNOTATION } from "../../api/cluster-controller.ts";
import { findCondition } from "../../api/meta.ts";
import type { Result } from "../../api/result.ts";
import { ApiError } from "../../kube/errors.ts";
import type { Clock } from "../../runtime/clock.ts";
import { warningsOf } from "./events.ts";
import { InvalidCommand } from "./plan.ts";
import type { CommandStore } from "./ports.ts";
import { encodeRecord } from "./record.ts";
import { annotationOf, recordedSeq } from "./resume.ts";
import type { Run } from "./run.ts";
import { invalidStatus, statusOf } from "./status.ts";
import type { World } from "./world.ts";

/** A command that is done sooner than the first gets one status write. A long one gets a write every few seconds. */
const PROGRESS = { firstMs: 500, capMs: 2000 };
/** A large run waits longer between them, since each costs more and a prompt one would only slow the run down. */
const LARGE_RUN = { perClusterMs: 2, mostMs: 8000 };
const REFUSED_FOR_GOOD = new Set([400, 413, 422]);
/** Later writes wait behind one that is not recorded, so a policy or webhook may refuse it only for so long. */
const REFUSAL_PATIENCE_MS = 30_000;

/** Stores one run: its record, its ResultSlices and its status. The writes follow time and bytes, not clusters. */
export class Publisher {
  readonly run: Run;
  readonly uid: string;
  readonly #store: CommandStore;
  readonly #clock: Clock;
  /** The annotation as this daemon last read or wrote it. */
  #annotation: string | undefined;
  #recordedRevision = 0;
  #waitMs = PROGRESS.firstMs;
  #dueMs: number;
  #refusedAtMs: number | undefined;
  #storedResults: ReadonlyMap<string, Result> = new Map();

  constructor(run: Run, object: ClusterController, store: CommandStore, clock: Clock) {
    this.run = run;
    this.uid = object.metadata.uid ?? "";
    this.#store = store;
    this.#clock = clock;
    this.#annotation = annotationOf(object, RUN_ANNOTATION);
    this.#dueMs = clock.monotonicMs() + this.#waitMs;
  }

  /** How long until the next status write that only shows progress. */
  get delayMs(): number {
    const forSizeMs = Math.min(this.run.selected * LARGE_RUN.perClusterMs, LARGE_RUN.mostMs);
    return Math.max(0, Math.ceil(this.#dueMs + forSizeMs - this.#clock.monotonicMs()));
  }

  /** Whether this cluster's answer may be asked for again. */
  awaits(cluster: string): boolean {
    const result = this.run.results.byCluster.get(cluster);
    return result === undefined || result !== this.#storedResults.get(cluster);
  }

  /** False if another has written the record, as a restore does. What is stored then wins over what we remember. */
  isInStepWith(object: ClusterController): boolean {
    const annotation = annotationOf(object, RUN_ANNOTATION);
    return object.metadata.uid === this.uid && (annotation === undefined || annotation === this.#annotation);
  }

  /** Stores the record, unless it is stored as it is. */
  async saveRecord(object: ClusterController): Promise<void> {
    const revision = this.run.recordRevision;
    const present = annotationOf(object, RUN_ANNOTATION);
    if (present !== undefined && revision === this.#recordedRevision) return;
    const { record, stored } = this.run.snapshot();
    const text = encodeRecord(record);
    try {
      if (text !== present) await this.#store.saveRecord(object, text);
    } catch (error) {
      if (!(error instanceof ApiError && this.#isRefusedForGood(error))) throw error;
      // A run that has begun is not given up. It waits, and if its deadline comes first the status still says so.
      if (recordedSeq(object) === this.run.seq) {
        if (this.run.pending.size === 0) return;
        throw error;
      }
      throw new InvalidCommand("CannotRecord", `the run cannot be recorded on this object: ${error.message}`);
    }
    this.#refusedAtMs = undefined;
    this.#annotation = text;
    this.#recordedRevision = revision;
    stored();
  }

  #isRefusedForGood(error: ApiError): boolean {
    const { status, message } = error;
    if (REFUSED_FOR_GOOD.has(status) || isTooLarge(error)) return true;
    if (status !== 403 && !message.includes("webhook")) return false;
    this.#refusedAtMs ??= this.#clock.monotonicMs();
    return this.#clock.monotonicMs() - this.#refusedAtMs >= REFUSAL_PATIENCE_MS;
  }

  /** Returns true if the status that is now stored is final. */
  async saveStatus(object: ClusterController, world: World): Promise<boolean> {
    const { run } = this;
    let status = statusOf(object, run, world);
    const results = new Map(run.results.byCluster);
    const overflows = Object.keys(status.results ?? {}).length < run.results.byCluster.size;
    if (overflows || run.results.sliceCount > 0) {
      await run.results.saveSlices((slice) => this.#store.saveSlice(object, run.id, slice));
      if (status.run) status = { ...status, run: { ...status.run, slices: run.results.sliceCount } };
    }
    if (!isDeepStrictEqual(status, object.status)) {
      const earlier = object.status?.run;
      if (earlier?.slices && earlier.id !== run.id) await this.#store.deleteSlices(this.uid, run.id);
      const warnings = warningsOf(object, status, run);
      await saveOrWarn(this.#store, object, status);
      for (const warning of warnings) this.#store.warn(object, warning);
      this.#waitMs = Math.min(this.#waitMs * 2, PROGRESS.capMs);
      this.#dueMs = this.#clock.monotonicMs() + this.#waitMs;
    }
    this.#storedResults = results;
    return status.pending === 0;
  }
}

/** A command that cannot even be told that it is invalid has its Event, and needs nothing more until it is edited. */
export async function publishInvalid(
  store: CommandStore,
  object: ClusterController,
  invalid: InvalidCommand,
  nowMs: number,
): Promise<void> {
  try {
    await saveOrWarn(store, object, invalidStatus(object, invalid, nowMs));
  } catch (error) {
    if (!isTooLarge(error)) throw error;
  }
}

async function saveOrWarn(store: CommandStore, object: ClusterController, status: CommandStatus): Promise<void> {
  try {
    await store.saveStatus(object, status);
  } catch (error) {
    const why = findCondition(status.conditions, "Succeeded")?.message;
    const message = `etcd has no room for its status, which is ${status.phase}: ${why}`;
    if (isTooLarge(error)) store.warn(object, { reason: "TooLarge", message });
    throw error;
  }
}

/** The API server, its client for etcd and etcd itself each have a limit, and their own words for it. */
function isTooLarge(error: unknown): boolean {
  return error instanceof ApiError && (error.status === 413 || /too large|larger than max/.test(error.message));
}
