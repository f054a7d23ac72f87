/** What is worth an Event. One Event stands for all the clusters that it is about. */

import type { DeliveryStatus } from "../../api/delivery.ts";
import { findCondition } from "../../api/meta.ts";
import { counted, someNames } from "../wording.ts";
import type { DeliveryEvent } from "./ports.ts";
import type { Sighting } from "./sighting.ts";
import { sourceEvents } from "./source-status.ts";

/** They come from the change of the stored status, so a restart tells none again. */
export function eventsBetween(before: DeliveryStatus | undefined, after: DeliveryStatus): DeliveryEvent[] {
  const events = sourceEvents(before, after);
  for (const { revision, objects, source, rollbackOf } of after.history ?? []) {
    if (revision <= (before?.revision ?? 0)) continue;
    events.push(
      rollbackOf === undefined
        ? {
            type: "Normal",
            reason: "NewRevision",
            text: `revision ${revision}: ${objects === 0 ? "a chart" : counted(objects, "object")} from ${source}`,
          }
        : { type: "Normal", reason: "RolledBack", text: `revision ${revision} brings back revision ${rollbackOf}` },
    );
  }
  const [was, now] = [before, after].map((status) => findCondition(status?.conditions, "Ready"));
  const { phase, halt } = after;
  const isNews = phase !== before?.phase || after.revision !== before?.revision;
  const text = now?.message ?? "";
  for (const stage of stagesPassed(before, after)) {
    events.push({
      type: "Normal",
      reason: "StagePassed",
      text: `revision ${after.rollout?.revision} has passed stage ${stage}`,
    });
  }
  if (halt && halt.id !== before?.halt?.id) {
    events.push({ type: halt.reason === "Approval" ? "Normal" : "Warning", reason: halt.reason, text: halt.message });
  }
  if (phase === "Invalid" && (isNews || text !== was?.message)) events.push({ type: "Warning", reason: phase, text });
  if ((phase === "Degraded" || phase === "RolledBack") && isNews) events.push({ type: "Warning", reason: phase, text });
  if ((phase === "Ready" || phase === "Suspended") && isNews) events.push({ type: "Normal", reason: phase, text });
  return events;
}

/** A rollback that skips the stages passes none. */
function stagesPassed(before: DeliveryStatus | undefined, { rollout }: DeliveryStatus): string[] {
  if (!rollout || before?.rollout?.revision !== rollout.revision) return [];
  const ahead = before.rollout.stages.flatMap(({ name, state }) => (state === "Passed" ? [] : name));
  return rollout.stages.flatMap(({ name, state }) => (state === "Passed" && ahead.includes(name) ? name : []));
}

/** Follows the clusters' counts of repairs. What a cluster had counted before this daemon heard it is no news. */
export class Repairs {
  #counts = new Map<string, number>();

  take(sightings: readonly Sighting[]): { count: number; event: DeliveryEvent } | undefined {
    const counts = new Map<string, number>();
    const repaired = new Map<string, string>();
    let count = 0;
    for (const { listing, report, contact, holds } of sightings) {
      const before = this.#counts.get(listing.name);
      const now = report ? (report.repaired?.count ?? 0) : contact === "InTouch" && !holds ? 0 : before;
      if (now !== undefined) counts.set(listing.name, now);
      if (!report?.repaired || before === undefined || report.repaired.count <= before) continue;
      count += report.repaired.count - before;
      repaired.set(listing.name, report.repaired.what);
    }
    this.#counts = counts;
    if (count === 0) return undefined;
    const [what, ...others] = new Set(repaired.values());
    const text = `repaired in ${someNames([...repaired.keys()])}: ${what}${others.length > 0 ? "; and more" : ""}`;
    return { count, event: { type: "Normal", reason: "Repaired", text } };
  }
}
