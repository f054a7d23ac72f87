import type { Assigner } from "../../../src/messaging/assignments/ports.ts";
import { entry } from "../../../src/runtime/collections.ts";
import { START_MS } from "../timeline.ts";
import { keyOf } from "./editions.ts";
import { type Estate, MINUTE_MS } from "./estate.ts";
import { WARM_UP_MS } from "./hub.ts";
import { APP, podOf, type Release, type Releases, TIME_ZONES, WINDOW } from "./releases.ts";

/** From a cluster's decision to begin until its first write, in which requests may fail and be repeated. */
const BEGINNING_MS = 10_000;

/** Judges each cluster's first write of a release by what had been written in the others, and never by a status. */
export class RolloutChecks {
  readonly #estate: Estate;
  readonly #releases: Releases;
  /** By cluster, each release that it has turned to, in order. */
  readonly #runs = new Map<string, Release[]>();
  /** By cluster, when the root last had it for offline. */
  readonly #awayAtMs = new Map<string, number>();
  /** Every error that the root's clock has had. A cluster may not have heard of the latest. */
  readonly #rootSkewsMs = new Set([0]);

  constructor(estate: Estate, releases: Releases) {
    this.#estate = estate;
    this.#releases = releases;
    estate.onAssigner.add((assigner) => this.#followContacts(assigner));
    for (const [cluster, { onWrite, objects }] of estate.workloads) {
      onWrite.add(({ key }) => {
        if (key === keyOf(`${APP}-main`)) this.#note(cluster, releases.editions.of(objects.get(key).manifest));
      });
    }
  }

  #followContacts(assigner: Assigner): void {
    const { world, root, names } = this.#estate;
    const { process } = root;
    this.#rootSkewsMs.add(root.skewMs);
    const look = (cluster: string) => {
      if (assigner.contactOf(cluster) !== "InTouch") this.#awayAtMs.set(cluster, world.timeline.nowMs);
    };
    const lookAtAll = () => {
      names.forEach(look);
      process.after(1000, lookAtAll);
    };
    assigner.onChange.add(look);
    process.after(WARM_UP_MS - 1000, lookAtAll);
  }

  #note(cluster: string, release: Release): void {
    const { world } = this.#estate;
    const runs = entry(this.#runs, cluster, () => []);
    const isBack = release.stamp < runs.at(-1)?.stamp;
    if (isBack) world.seen.add("a cluster that went back");
    const fault =
      this.#bad(cluster, release, runs) ??
      this.#early(cluster, release) ??
      (isBack ? undefined : (this.#crowded(cluster, release) ?? this.#untimely(cluster)));
    runs.push(release);
    if (fault) world.violate(`${fault}: ${cluster} began ${podOf(release)}`);
  }

  #bad(cluster: string, release: Release, runs: Release[]): string | undefined {
    if (release.fate === "Runs") return undefined;
    this.#estate.world.seen.add(`a pod that ${release.fate}`);
    if (this.#releases.stageOf(cluster) > 0) return `escaped: a revision that ${release.fate} left the canary`;
    return runs.includes(release) ? "came back: a bad revision had been taken back" : undefined;
  }

  #early(cluster: string, { stamp }: Release): string | undefined {
    const { rollout, approvals, healthyAtMs } = this.#releases;
    const { nowMs } = this.#estate.world.timeline;
    const own = this.#releases.stageOf(cluster);
    for (const [index, { name, approval, soakSeconds }] of rollout.stages.slice(0, own + 1).entries()) {
      if (approval === "Manual" && !approvals.has(`${name} ${stamp}`)) return `unapproved: nobody had approved ${name}`;
      if (index === own) break;
      const successes = this.#membersOf(index).flatMap((member) => healthyAtMs.get(`${member} ${stamp}`) ?? []);
      if (successes.length === 0) return `untried: ${name} had no success`;
      if (nowMs - Math.min(...successes) < soakSeconds * 1000)
        return `unsoaked: ${name} had not run it for long enough`;
    }
    return undefined;
  }

  /** A cluster that has been offline takes no place in a batch, and catches up outside one. */
  #crowded(cluster: string, release: Release): string | undefined {
    const stage = this.#releases.stageOf(cluster);
    const { batchSize } = this.#releases.rollout.stages[stage];
    const isAtWork = (member: string) =>
      this.#runs.get(member)?.at(-1) === release && !this.#releases.healthyAtMs.has(`${member} ${release.stamp}`);
    const batch = this.#membersOf(stage)
      .filter((member) => member === cluster || isAtWork(member))
      .filter((member) => !(this.#awayAtMs.get(member) >= release.atMs));
    return batch.length > batchSize ? `crowded: ${batch} are at work, in batches of ${batchSize}` : undefined;
  }

  #untimely(cluster: string): string | undefined {
    const { world, hub, sites } = this.#estate;
    if (!this.#releases.rollout.windows) return undefined;
    const { nowMs } = world.timeline;
    // What it began before it was stopped, it finishes.
    if (nowMs - sites.get(cluster).process.runningSinceMs < BEGINNING_MS && this.#wasStopped(cluster)) return undefined;
    const localMs = START_MS + nowMs + TIME_ZONES[hub.factsOf(cluster).timeZone] * MINUTE_MS;
    // Clocks agree to about a second.
    const sinceOpeningMs = (skewMs: number) => (localMs + skewMs + 1000) % (WINDOW.everyMinutes * MINUTE_MS);
    const isOpen = [...this.#rootSkewsMs].some((ms) => sinceOpeningMs(ms) < WINDOW.openSeconds * 1000 + BEGINNING_MS);
    world.seen.add("a window");
    return isOpen ? undefined : "untimely: its window was shut";
  }

  #wasStopped(cluster: string): boolean {
    return this.#estate.sites.get(cluster).process.runningSinceMs > 1000;
  }

  #membersOf(stage: number): string[] {
    return this.#estate.names.filter((name) => this.#releases.stageOf(name) === stage);
  }
}
