import {
  type ClusterController,
  RETRY_ANNOTATION,
  RUN_ANNOTATION,
  type SecretKeyRef,
} from "../../api/cluster-controller.ts";
import { findCondition } from "../../api/meta.ts";
import { WorkQueue } from "../../kube/queue.ts";
import type { Fleet } from "../../tree/membership/fleet.ts";
import type { Tree } from "../../tree/tree.ts";
import { writes } from "../command.ts";
import type { CommandRelay } from "../command-relay.ts";
import type { OutcomeGroup, ResultRelay } from "../result-relay.ts";
import { type Content, readContent } from "./content.ts";
import { Dispatcher } from "./dispatcher.ts";
import { OriginMetrics } from "./metrics.ts";
import { commandOf, InvalidCommand, type Plan, planOf, requestDigestOf } from "./plan.ts";
import type { Archive, Secrets, World } from "./ports.ts";
import { Publisher } from "./publisher.ts";
import { annotationOf, isSettled, openRun, recordedSeq, startingOrder } from "./resume.ts";
import type { Run } from "./run.ts";
import { invalidStatus } from "./status.ts";

/** Clusters that come back within this long of each other share one write of the record. */
const GATHER_MS = 200;
/** How soon after a result a rollout looks whether its wave is over, or it must halt. */
const WAVE_CHECK_MS = 20;
/** The fleet's time can jump, so a distant deadline is looked at again this often. */
const RECHECK_MS = 30_000;
/** How often a run that its Secret holds up reads it again. A watch would keep every Secret of the namespace in memory. */
const SECRET_RECHECK_MS = 1000;

interface OriginOptions {
  archive: Archive;
  /** Without it, no Secret is ever found. */
  secrets?: Secrets | undefined;
  fleet: Fleet;
  commands: CommandRelay;
  results: ResultRelay;
}

/** Runs this cluster's ClusterController objects in its home subtree. */
export class Origin {
  readonly #tree: Tree;
  readonly #archive: Archive;
  readonly #secrets: Secrets | undefined;
  readonly #fleet: Fleet;
  readonly #queue: WorkQueue;
  readonly #dispatcher: Dispatcher;
  readonly #metrics: OriginMetrics;
  /** The runs in progress, by the name of their object and by their ID. */
  readonly #active = new Map<string, Publisher>();
  readonly #byRunId = new Map<string, Publisher>();
  /** Writes that are yet to be recorded or resumed, oldest first. They go one by one, so none overtakes another. */
  readonly #line = new Set<string>();
  /** The UIDs of deleted objects that may have left ResultSlices, by name. */
  readonly #litter = new Map<string, string>();
  #seq = 0;

  /** The archive must have synced. */
  constructor(tree: Tree, { archive, secrets, fleet, commands, results }: OriginOptions) {
    this.#tree = tree;
    this.#archive = archive;
    this.#secrets = secrets;
    this.#fleet = fleet;
    this.#queue = new WorkQueue({
      ...tree,
      name: "commands",
      concurrency: 8,
      reconcile: (name) => this.#reconcile(name),
    });
    this.#dispatcher = new Dispatcher(tree, {
      isReachable: (cluster) => this.#isReachable(cluster),
      send: (parcel) => commands.send(parcel),
      needsRelease: (run) => this.#queue.addAfter(run.name, GATHER_MS),
    });
    this.#metrics = new OriginMetrics(tree, archive);
    results.onResults.add((runId, groups) => this.#collect(runId, groups));
    tree.router.onRoutes.add(() => {
      for (const { run } of this.#active.values()) if (run.plan.rollout) this.#queue.addAfter(run.name, GATHER_MS);
    });
    fleet.onChange((cluster) => {
      for (const { run } of this.#active.values())
        if (run.pending.has(cluster)) this.#queue.addAfter(run.name, GATHER_MS);
    });
    archive.onChange((name, current, previous) => {
      const uid = previous?.metadata.uid;
      const hadSlices = previous?.status?.run?.slices || this.#active.get(name)?.run.results.sliceCount;
      if (uid && hadSlices && current?.metadata.uid !== uid) this.#litter.set(name, uid);
      this.#notice(name, current);
    });
    for (const object of startingOrder(archive.all())) this.#notice(object.metadata.name, object);
  }

  #notice(name: string, object: ClusterController | undefined): void {
    if (object && !isSettled(object) && writes(commandOf(object.spec))) {
      const active = this.#active.get(name);
      const isRunning =
        active?.uid === object.metadata.uid && active?.run.plan.requestDigest === requestDigestOf(object.spec);
      if (!isRunning) this.#line.add(name);
    }
    // Finished runs count too, because a retry takes its old place again.
    if (object && !this.#active.has(name)) this.#seq = Math.max(this.#seq, recordedSeq(object) ?? 0);
    this.#queue.add(name);
  }

  async #reconcile(name: string): Promise<void> {
    const litter = this.#litter.get(name);
    const object = this.#archive.get(name);
    if (!object || object.metadata.deletionTimestamp) {
      this.#retire(name);
      this.#leaveLine(name);
    } else if (!this.#active.has(name) && isSettled(object)) {
      this.#leaveLine(name);
      await this.#deleteWhenOld(object);
    } else if (!this.#fleet.complete) {
      this.#queue.addAfter(name, GATHER_MS);
    } else {
      await this.#pursue(object).catch((error: unknown) => this.#invalidate(object, error));
    }
    if (litter === undefined) return;
    await this.#archive.deleteSlices(litter);
    if (this.#litter.get(name) === litter) this.#litter.delete(name);
  }

  async #pursue(object: ClusterController): Promise<void> {
    const { name } = object.metadata;
    const plan = planOf(object.spec);
    let publisher = this.#active.get(name);
    if (publisher?.run.plan.requestDigest !== plan.requestDigest || publisher.uid !== object.metadata.uid) {
      this.#retire(name);
      publisher = undefined;
    }
    const [first] = this.#line;
    if (this.#line.has(name) && first !== name) return;
    const retry = annotationOf(object, RETRY_ANNOTATION);
    const content = plan.source && (await this.#contentOf(plan, plan.source, publisher?.run, retry));
    if (!publisher?.isInStepWith(object)) {
      const sources = { archive: this.#archive, world: () => this.#world(), nextSeq: () => this.#nextSeq() };
      publisher = new Publisher(await openRun(object, plan, sources), object, this.#archive, this.#tree.clock);
      this.#retire(name);
      this.#active.set(name, publisher);
      this.#byRunId.set(publisher.run.id, publisher);
      this.#metrics.began(publisher.run);
    }

    const { run } = publisher;
    const waitedFor = [...run.pending];
    run.follow(plan, retry, this.#world(), content);
    run.advance(this.#world());
    const hasHalted = run.waveStep?.step === "halt" && object.status?.phase !== "Halted";
    const isDue = run.pending.size === 0 || publisher.delayMs === 0 || hasHalted;
    // A read that finishes quickly needs no record. One in place of an older run's does, to show that the run is over.
    const needsRecord =
      plan.writes || annotationOf(object, RUN_ANNOTATION) !== undefined || (isDue && run.pending.size > 0);
    if (needsRecord) await publisher.saveRecord(object);
    this.#dispatcher.add(run);
    this.#dispatcher.consider(waitedFor);

    const latest = this.#archive.get(name);
    // If it was edited meanwhile, it keeps its place in the line, and the next turn writes the status.
    if (
      !latest ||
      latest.metadata.uid !== object.metadata.uid ||
      latest.metadata.generation !== object.metadata.generation
    )
      return;
    this.#leaveLine(name);
    if (!isDue) {
      this.#queue.addAfter(name, publisher.delayMs);
    } else if (await publisher.saveStatus(latest, this.#world())) {
      this.#metrics.finished(run);
      this.#retire(name);
      this.#notice(name, this.#archive.get(name));
      return;
    }
    const wakeAtMs = Math.min(run.deadlineMs, run.waveStep?.step === "pause" ? run.waveStep.untilMs : run.deadlineMs);
    this.#queue.addAfter(
      name,
      Math.min(run.obstacle ? SECRET_RECHECK_MS : RECHECK_MS, wakeAtMs - this.#tree.time.nowMs()),
    );
  }

  #nextSeq(): number {
    this.#seq = Math.max(this.#seq + 1, Math.floor(this.#tree.time.nowMs()));
    return this.#seq;
  }

  /** A run keeps the content that it has, whatever becomes of the Secret, until it is retried. */
  async #contentOf(
    plan: Plan,
    source: SecretKeyRef,
    run: Run | undefined,
    retry: string | undefined,
  ): Promise<Content> {
    const isRetried = retry !== undefined && retry !== run?.retry;
    if (run?.content && !run.obstacle && !isRetried) return run.content;
    return readContent(this.#secrets, plan, source, run?.content);
  }

  async #invalidate(object: ClusterController, error: unknown): Promise<void> {
    if (!(error instanceof InvalidCommand)) throw error;
    this.#retire(object.metadata.name);
    this.#leaveLine(object.metadata.name);
    await this.#archive.saveStatus(object, invalidStatus(object, error, this.#tree.time.nowMs()));
  }

  async #deleteWhenOld(object: ClusterController): Promise<void> {
    const ttlSeconds = object.spec.ttlSecondsAfterFinished;
    const finishedAt = findCondition(object.status?.conditions, "Complete")?.lastTransitionTime;
    if (ttlSeconds === undefined || finishedAt === undefined) return;
    // The stored time is rounded down to a second.
    const leftMs = Date.parse(finishedAt) + (ttlSeconds + 1) * 1000 - this.#tree.time.nowMs();
    if (leftMs > 0) this.#queue.addAfter(object.metadata.name, leftMs);
    else await this.#archive.delete(object);
  }

  #collect(runId: string, groups: readonly OutcomeGroup[]): void {
    const publisher = this.#byRunId.get(runId);
    if (!publisher) return;
    const { run } = publisher;
    for (const group of groups) this.#dispatcher.answered(run, run.answer(group));
    if (run.pending.size === 0) this.#queue.add(run.name);
    else this.#queue.addAfter(run.name, run.plan.rollout ? WAVE_CHECK_MS : publisher.delayMs);
  }

  #retire(name: string): void {
    const publisher = this.#active.get(name);
    if (!publisher) return;
    this.#active.delete(name);
    this.#byRunId.delete(publisher.run.id);
    this.#dispatcher.remove(publisher.run);
  }

  #leaveLine(name: string): void {
    if (!this.#line.delete(name)) return;
    const [next] = this.#line;
    if (next !== undefined) this.#queue.add(next);
  }

  #world(): World {
    const isReachable = (cluster: string): boolean => this.#isReachable(cluster);
    // Below the root, a subtree that is cut off gets no news of phases.
    const isOffline = (cluster: string): boolean =>
      !isReachable(cluster) &&
      (!this.#tree.identity.isRoot || (this.#fleet.get(cluster)?.phase ?? "Offline") === "Offline");
    return { fleet: this.#fleet, nowMs: this.#tree.time.nowMs(), isReachable, isOffline };
  }

  /** A cluster of our home subtree that is attached elsewhere is reached through our parent. */
  #isReachable(cluster: string): boolean {
    const { identity, router } = this.#tree;
    const listing = this.#fleet.get(cluster);
    // A cluster that we have adopted is behind us, but not ours to command. At the root, all are.
    if (listing ? listing.phase === "Revoked" : !identity.isRoot) return false;
    if (cluster === identity.name || router.routes.get(cluster)) return true;
    return router.parent !== undefined && listing?.phase === "Online";
  }
}
