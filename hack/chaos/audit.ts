import type { Result } from "../../src/api/result.ts";
import { groupBy } from "../../src/runtime/collections.ts";
import type { Outage } from "./faults.ts";
import type { Arrival } from "./shim.ts";
import type { Write } from "./writes.ts";

export const BREACHES = ["lost", "doubled", "out of order", "undone", "not selected", "untruthful"] as const;

const BODY_SHOWN = 100;

interface Violation {
  breach: (typeof BREACHES)[number];
  cluster: string;
  write: number;
  detail: string;
}

/** All that happened in a run. */
export interface History {
  writes: readonly Write[];
  /** By cluster, in the order in which its shim got them. */
  arrivals: Record<string, readonly Arrival[]>;
  outages: readonly Outage[];
}

type Finding = Pick<Violation, "breach" | "detail">;

/** Holds what the shims got against what was asked for, and against what the root reported. */
export function audit({ writes, arrivals, outages }: History): Violation[] {
  const violations: Violation[] = [];
  const byName = new Map(writes.map((write) => [write.name, write]));
  for (const [cluster, arrived] of Object.entries(arrivals)) {
    let latest = -1;
    /** By object, the write with the latest place of those that have changed it. */
    const newest = new Map<string, { write: number; earliest: number }>();
    for (const { write, attempt, code } of arrived) {
      const note = (finding: Finding): number => violations.push({ cluster, write, ...finding });
      const asked = writes[write];
      if (!asked?.selected.includes(cluster)) note({ breach: "not selected", detail: "it ran there" });
      if (!asked) continue;
      // A later wave or a retry may follow later writes, as long as it undoes none.
      const mayBeLate = asked.rollout !== undefined || attempt > 0;
      if (write < latest && !mayBeLate) note({ breach: "out of order", detail: `it ran after write ${latest}` });
      latest = Math.max(latest, write);

      const place = placeOf(asked, attempt);
      const held = newest.get(asked.object);
      if (held && place.latest < held.earliest)
        note({ breach: "undone", detail: `it ran over the later write ${held.write}` });
      if (code < 300 && place.earliest > (held?.earliest ?? -1)) newest.set(asked.object, { write, ...place });
    }

    const runs = groupBy(arrived, ({ write }) => write);
    const deathsMs = outages.filter((o) => o.target === cluster && o.kind !== "freeze").map(({ fromMs }) => fromMs);
    for (const write of writes) {
      const finding =
        judge(write, cluster, runs.get(write.number) ?? [], deathsMs) ?? judgeSuperseded(write, cluster, byName, runs);
      if (finding) violations.push({ cluster, write: write.number, ...finding });
    }
  }
  return violations;
}

function judge(write: Write, cluster: string, runs: readonly Arrival[], deathsMs: number[]): Finding | undefined {
  const { selected, createdAtMs, end } = write;
  const result = end?.results[cluster];
  const isRepeat = (run: Arrival, index: number): boolean =>
    run.attempt > write.retries ||
    runs.slice(0, index).some(({ code, attempt }) => code < 300 || attempt >= run.attempt);
  if (runs.some(isRepeat)) return { breach: "doubled", detail: `it ran ${runs.length} times` };
  if (!selected.includes(cluster)) return result && { breach: "untruthful", detail: "it has a result, unselected" };
  if (!end || !result) return { breach: "lost", detail: end ? "it has no result" : "its command is not Complete" };
  const reported = `it is reported as ${JSON.stringify({ ...result, body: result.body?.slice(0, BODY_SHOWN) })}`;
  if (result.state === "Unknown") {
    // Otherwise a daemon could pass by answering Unknown to everything.
    const isExcused = deathsMs.some((atMs) => createdAtMs <= atMs && atMs <= end.seenAtMs);
    return isExcused ? undefined : { breach: "untruthful", detail: `its daemon was not killed, yet ${reported}` };
  }
  const run = runs.at(-1);
  if (result.supersededBy) {
    const hasRun = run && (run.code < 300 || run.attempt >= (result.attempt ?? 0));
    return hasRun ? { breach: "untruthful", detail: `it got ${run.code}, yet ${reported}` } : undefined;
  }
  if (!run) return { breach: "lost", detail: `it never ran, and ${reported}` };
  return agree(result, run) ? undefined : { breach: "untruthful", detail: `it got ${run.code}, yet ${reported}` };
}

/** The command that a superseded result names must be later, be for the same object, and have had its way there. */
function judgeSuperseded(
  write: Write,
  cluster: string,
  byName: ReadonlyMap<string, Write>,
  runs: ReadonlyMap<number, Arrival[]>,
): Finding | undefined {
  const { supersededBy, attempt = 0 } = write.end?.results[cluster] ?? {};
  if (!supersededBy) return undefined;
  const flaw = (what: string): Finding => ({
    breach: "untruthful",
    detail: `it is reported as superseded by ${supersededBy}, which ${what}`,
  });
  const named = byName.get(supersededBy);
  if (!named || named === write || named.object !== write.object) return flaw("is unrelated");
  const result = named.end?.results[cluster];
  const change = runs.get(named.number)?.find(({ code }) => code < 300) ?? (result?.state === "Unknown" && result);
  if (!change) return flaw("changed nothing there");
  return placeOf(named, change.attempt ?? 0).latest < placeOf(write, attempt).earliest ? flaw("is earlier") : undefined;
}

/** Where an attempt stands among the numbers of the writes. That of a forced retry is known only within bounds. */
function placeOf({ number, forced }: Write, attempt: number): { earliest: number; latest: number } {
  if (!forced || attempt < forced.attempt) return { earliest: number, latest: number };
  return { earliest: forced.after + 0.5, latest: (forced.before ?? Number.POSITIVE_INFINITY) - 0.5 };
}

function agree({ state, code, body }: Result, run: Arrival): boolean {
  return state === (run.code < 300 ? "Succeeded" : "Failed") && code === run.code && body === run.body;
}
