import { PROMOTE_ANNOTATION } from "../../../src/api/delivery.ts";
import type { DeliveryRollout } from "../../../src/api/delivery-rollout.ts";
import { type Edition, Editions, keyOf } from "./editions.ts";
import type { Estate } from "./estate.ts";

export const APP = "app";
/** By name, how many minutes each zone is ahead of UTC. */
export const TIME_ZONES = { UTC: 0, "Europe/Paris": 60, "Asia/Kathmandu": 345 };
export const WINDOW = { everyMinutes: 2, openSeconds: 60 };
const SOAK_SECONDS = 60;
/** A pod that crashes does so well within a soak. */
const CRASHES_AFTER_MS = 10_000;

/** What becomes of an edition's pod, in every cluster. */
const FATES = ["Runs", "Fails", "Hangs", "Crashes"] as const;
export type Release = Edition & { fate: (typeof FATES)[number] };

export const podOf = ({ stamp }: Pick<Edition, "stamp">) => `${APP}-pod-${stamp}`;

/** One Delivery with a random rollout of three stages, the people who release to it, and the pods that result. */
export class Releases {
  readonly editions: Editions<Pick<Release, "fate">>;
  readonly rollout: DeliveryRollout;
  latest: Release | undefined;
  /** Each as `stage stamp`. */
  readonly approvals = new Set<string>();
  /** By `cluster stamp`, when its pod first became healthy. */
  readonly healthyAtMs = new Map<string, number>();
  readonly #estate: Estate;

  constructor(estate: Estate) {
    const { world, hub, names } = estate;
    const { dice } = world;
    this.#estate = estate;
    this.editions = new Editions(world);
    const stages = ["canary", "early", "late"].map((name, index) => ({
      name,
      clusterLabelSelector: { matchLabels: { ring: name } },
      approval: index > 0 && dice.chance(0.4) ? "Manual" : "Automatic",
      batchSize: dice.pick([undefined, 1, 2]),
      soakSeconds: dice.chance(index === 0 ? 0.7 : 0.3) ? SOAK_SECONDS : 0,
    }));
    const window = { cron: `*/${WINDOW.everyMinutes} * * * *`, durationSeconds: WINDOW.openSeconds };
    const windows = dice.chance(0.4) ? [window] : undefined;
    this.rollout = { stages, windows, onFailure: dice.pick(["Halt", "Rollback", "Rollback"]) };

    const shuffled = names.map((name) => ({ name, place: dice.random() })).sort((a, b) => a.place - b.place);
    for (const [index, { name }] of shuffled.entries()) {
      const ring = (stages[index] ?? dice.pick(stages)).name;
      hub.setFacts(name, { labels: { ring }, timeZone: dice.pick(Object.keys(TIME_ZONES)) });
      world.trace?.("USER", `${name} ${JSON.stringify(hub.factsOf(name))}`);
      this.#runPods(name);
    }
    world.trace?.("USER", JSON.stringify(this.rollout));
  }

  /** The index of its stage. */
  stageOf(cluster: string): number {
    return this.rollout.stages.findIndex(({ name }) => name === this.#estate.hub.factsOf(cluster).labels.ring);
  }

  /** Only a soak can catch a pod that crashes. */
  someFate(): Release["fate"] {
    const fate = this.#estate.world.dice.pick(["Runs", "Runs", ...FATES] as const);
    return fate === "Crashes" && !this.rollout.stages[0].soakSeconds ? "Fails" : fate;
  }

  release(fate: Release["fate"]): void {
    const { world, hub, workloads } = this.#estate;
    const pod = podOf({ stamp: (this.latest?.stamp ?? -1) + 1 });
    this.latest = this.editions.add({ delivery: APP, objects: [`${APP}-main`, pod], fate });
    world.trace?.("USER", `releases ${pod}, which ${fate}`);
    for (const cluster of workloads.values()) cluster.setHealth(keyOf(pod), "progressing");
    const terms = { clusterSelector: "*", rollout: this.rollout, timeoutSeconds: 60, historyLimit: 2 };
    hub.apply(APP, { ...this.editions.specOf(this.latest), ...terms });
  }

  /** Approves the stage that waits for that, whatever the revision is like. */
  approve(): void {
    const { world, hub } = this.#estate;
    const { metadata, status: { halt, rollout } = {} } = hub.get(APP);
    if (halt?.reason !== "Approval" || metadata.annotations?.[PROMOTE_ANNOTATION] === halt.id) return;
    const stage = rollout.stages.find(({ state }) => state !== "Passed").name;
    const release = this.releaseOf(rollout.revision);
    if (!release) return;
    world.trace?.("USER", `approves ${podOf(release)} for ${stage}`);
    this.approvals.add(`${stage} ${release.stamp}`);
    hub.annotate(APP, PROMOTE_ANNOTATION, halt.id);
  }

  releaseOf(revision: number): Release | undefined {
    const manifests = this.#estate.hub.manifestsOf(APP, revision);
    return manifests && this.editions.of(manifests[0]);
  }

  #runPods(cluster: string): void {
    const { timeline, dice } = this.#estate.world;
    const workloads = this.#estate.workloads.get(cluster);
    workloads.onWrite.add(({ verb, key }) => {
      const release = verb === "create" && this.editions.of(workloads.objects.get(key).manifest);
      if (!release || key !== keyOf(podOf(release)) || release.fate === "Hangs") return;
      timeline.after(dice.between(1000, 12_000), () => {
        if (release.fate === "Fails") return workloads.setHealth(key, "failed");
        const place = `${cluster} ${release.stamp}`;
        if (this.healthyAtMs.has(place)) return;
        this.healthyAtMs.set(place, timeline.nowMs);
        workloads.setHealth(key, "healthy");
        if (release.fate === "Crashes") timeline.after(CRASHES_AFTER_MS, () => workloads.setHealth(key, "failed"));
      });
    });
  }
}
