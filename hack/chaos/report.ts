import { ROOT } from "../../src/api/cluster.ts";
import { groupBy } from "../../src/runtime/collections.ts";
import { tableOf } from "../bench/table.ts";
import { audit, BREACHES, type History } from "./audit.ts";
import { auditDeliveries, DELIVERY_BREACHES, type DeliveryHistory } from "./delivery-audit.ts";
import { API_SERVER } from "./faults.ts";
import type { Trend } from "./memory.ts";
import type { Write } from "./writes.ts";

const VIOLATIONS_SHOWN = 20;

export interface Findings extends History {
  /** From the end of the last fault. Undefined if the fleet never healed. */
  healedInMs: number | undefined;
  /** The clusters that were not online at their home parent in the end. */
  astray: string[];
  /** Undefined for a release that has none. */
  deliveries?: DeliveryHistory | undefined;
  memory: Record<string, Trend | undefined>;
}

export function report(findings: Findings): { text: string; passed: boolean } {
  const violations = audit(findings);
  const trends = Object.entries(findings.memory);
  const delivered = findings.deliveries && reportDeliveries(findings.deliveries);
  const problems = [
    ...findings.astray.map((cluster) => `${cluster} is not online at its home parent`),
    ...trends.flatMap(([cluster, trend]) => (trend?.isLevel === false ? `the memory of ${cluster} grew` : [])),
    ...violations.map(({ breach, write, cluster, detail }) => `${breach}: write ${write} in ${cluster}: ${detail}`),
    ...(delivered?.problems ?? []),
  ];
  const counts = BREACHES.map((kind) => `${violations.filter(({ breach }) => breach === kind).length} ${kind}`);
  const { healedInMs } = findings;
  const lines = [
    ...faultLines(findings),
    ...writeLines(findings),
    `Violations: ${counts.join(", ")}.`,
    ...(delivered?.lines ?? []),
    healedInMs === undefined ? "The fleet did not heal." : `Healed in ${(healedInMs / 1000).toFixed(1)} s.`,
    "",
    memoryTable(trends),
    ...problems.slice(0, VIOLATIONS_SHOWN),
    problems.length === 0 ? "Passed." : `Failed. Problems: ${problems.length}.`,
  ];
  return { text: lines.join("\n"), passed: problems.length === 0 };
}

function faultLines({ outages }: History): string[] {
  const { length: cuts } = outages.filter(({ kind }) => kind === "cut");
  const { length: thinnings } = outages.filter(({ kind }) => kind === "thin");
  const ofProcesses = outages.filter(({ kind }) => kind !== "cut" && kind !== "thin");
  const groups = groupBy(ofProcesses, ({ target }) =>
    target === API_SERVER ? target : target === ROOT ? "the root" : "members",
  );
  const lines = [...groups].map(([targets, faults]) => {
    const freezes = faults.filter(({ kind }) => kind === "freeze").length;
    return `Faults of ${targets}: ${faults.length - freezes} killed, ${freezes} frozen.`;
  });
  return [
    ...lines,
    `Faults of lines: ${cuts} cut between the root and its API server, ${thinnings} thin and flapping.`,
  ];
}

function writeLines({ writes, arrivals }: History): string[] {
  const results = writes.flatMap(({ number, end }) =>
    Object.entries(end?.results ?? {}).map(([cluster, result]) => ({ number, cluster, ...result })),
  );
  const states = [...groupBy(results, ({ state }) => state)].map(([state, all]) => `${all.length} ${state}`);
  const unknown = results.filter(({ state }) => state === "Unknown");
  const ran = unknown.filter(({ number, cluster }) => arrivals[cluster]?.some(({ write }) => write === number));
  const total = (count: (write: Write) => unknown): number =>
    writes.reduce((sum, write) => sum + Number(count(write)), 0);
  const superseded = results.filter(({ supersededBy }) => supersededBy).length;
  return [
    `Writes: ${writes.length} commands, for ${writes.flatMap(({ selected }) => selected).length} clusters in all.`,
    `Rollouts: ${total(({ rollout }) => Boolean(rollout))}, resumed after ${total(({ halts }) => halts)} halts.`,
    `Retries of ended commands: ${total(({ retries, halts }) => retries - halts)}, ${total(({ forced }) => Boolean(forced))} of them forced.`,
    `Results: ${states.join(", ")}. Of the Failed, ${superseded} were superseded, and the shims refused the rest on purpose.`,
    `Of ${unknown.length} Unknown, ${ran.length} had run and ${unknown.length - ran.length} had not.`,
  ];
}

function reportDeliveries(history: DeliveryHistory): { lines: string[]; problems: string[] } {
  const { editions, unready } = history;
  const violations = auditDeliveries(history);
  const counts = DELIVERY_BREACHES.map(
    (kind) => `${violations.filter(({ breach }) => breach === kind).length} ${kind}`,
  );
  const flawed = (kind: string): number => editions.filter(({ flaw }) => flaw === kind).length;
  const changes = Object.values(history.changes).flat();
  const deletes = changes.filter(({ data }) => !data);
  const byHand = deletes.filter(({ isByHand }) => isByHand).length;
  return {
    lines: [
      `Deliveries: ${editions.length} sources, of which ${flawed("Shrunken")} were shrunken and ${flawed("Refused")} bad.`,
      `Delivered objects: ${changes.length - deletes.length} writes, ${deletes.length - byHand} pruned, ${byHand} deleted by hand.`,
      `Violations by deliveries: ${counts.join(", ")}.`,
    ],
    problems: [
      ...unready.map((name) => `the Delivery ${name} is not ready in every cluster`),
      ...violations.map(({ breach, cluster, detail }) => `${breach}: in ${cluster}: ${detail}`),
    ],
  };
}

function memoryTable(trends: [string, Trend | undefined][]): string {
  const shown = (values: number[]): string => values.map((value) => value.toFixed(1)).join(" → ");
  const rows = trends.flatMap(([daemon, trend]) =>
    trend ? { daemon, "live, mebibytes": shown(trend.liveMib), "resident, mebibytes": shown(trend.residentMib) } : [],
  );
  const unjudged = trends.flatMap(([daemon, trend]) => (trend ? [] : daemon));
  const note = unjudged.length > 0 ? `The run was too short to judge the memory of ${unjudged.join(", ")}.\n` : "";
  return (rows.length > 0 ? tableOf(rows) : "") + note;
}
