/** What one stage does next. Nothing here does I/O. */
import { waveSize } from "../../api/rollout.ts";
import { counted, someNames } from "../wording.ts";
import type { Stage } from "./plan.ts";
import type { Mark } from "./position.ts";
import type { Site } from "./site.ts";

/** Why a rollout does not go on, in a word and in a sentence. */
export interface Wait {
  reason: "Updating" | "Window" | "Offline" | "Silent" | "EmptyStage" | "Soaking";
  message: string;
}

export type StageStep = { step: "release"; clusters: string[] } | { step: "wait"; wait: Wait } | { step: "through" };

export interface Field {
  sites: readonly Site[];
  /** Of a cluster that has been given the revision. */
  markOf(site: Site): Mark | undefined;
  /** No later stage has a cluster, and an earlier one has passed. */
  isLast: boolean;
}

export function isOpen({ opening }: Site): boolean {
  return opening?.isOpen ?? true;
}

/** Batches go by name. A cluster that is offline, or outside its window, takes no place in one. */
export function nextStep(stage: Stage, { sites, markOf, isLast }: Field): StageStep {
  const present = sites.filter(({ reach }) => reach !== "Offline");
  const waiting = present.filter((site) => !markOf(site));
  const answered = present.filter((site) => markOf(site)?.outcome);
  const unanswered = present.filter((site) => markOf(site) && !markOf(site)?.outcome);
  // Its window closed before it could begin.
  const shutOut = unanswered.filter((site) => site.report?.reason === "Window" && !isOpen(site));
  const isBusy = unanswered.length > shutOut.length;
  const silent = sites.filter((site) => site.reach === "Offline" && markOf(site));
  const wait = (reason: Wait["reason"], why: string): StageStep => ({
    step: "wait",
    wait: { reason, message: `stage ${stage.name} ${why}` },
  });

  // Sites go dark all the time, and one that does blocks nothing. When most of them do, the change is the likely cause.
  const isSuspect = silent.length > answered.length;
  const ready = waiting.filter((site) => site.reach === "InTouch" && isOpen(site));
  const mayRelease = stage.batchSize === undefined || !isBusy;
  if (ready.length > 0 && mayRelease && !(isSuspect && silent.length > 1)) {
    return { step: "release", clusters: namesOf(ready).sort().slice(0, waveSize(stage, sites.length)) };
  }
  if (isBusy || present.some(({ reach }) => reach === "Dialling")) return wait("Updating", "is under way");
  if (isSuspect) {
    return wait("Silent", `waits for clusters that went silent on the new revision: ${someNames(namesOf(silent))}`);
  }
  const shut = namesOf([...waiting, ...shutOut]);
  if (shut.length > 0) return wait("Window", `waits for the window of ${counted(shut.length, "cluster")}`);
  if (present.length === 0 && isLast) return { step: "through" };
  if (sites.length === 0) return wait("EmptyStage", "has no cluster to try the revision; label one, or drop the stage");
  if (present.length === 0) return wait("Offline", `waits for one of its clusters: ${someNames(namesOf(sites))}`);
  const hasSuccess = answered.some((site) => site.report?.state === "Ready" || markOf(site)?.outcome === "Excused");
  return hasSuccess ? { step: "through" } : wait("Updating", "waits for one of its clusters to be Ready");
}

/** A cluster that was Ready and is busy again may be about to fail, which is what a soak is there to show. */
export function isSteady({ sites, markOf }: Field): boolean {
  return sites.every(
    (site) => site.reach === "Offline" || markOf(site)?.outcome !== "Ready" || site.report?.state === "Ready",
  );
}

function namesOf(sites: readonly Site[]): string[] {
  return sites.map(({ name }) => name);
}
