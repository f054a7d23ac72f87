import type { Result } from "../../src/api/result.ts";
import { groupBy } from "../../src/runtime/collections.ts";
import type { Outage } from "./faults.ts";
import type { Arrival } from "./shim.ts";
import type { Write } from "./writes.ts";

export const BREACHES = ["lost", "doubled", "out of order", "not selected", "untruthful"] as const;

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
  for (const [cluster, arrived] of Object.entries(arrivals)) {
    let latest = -1;
    for (const { write } of arrived) {
      const note = (finding: Finding): number => violations.push({ cluster, write, ...finding });
      if (!writes[write]?.selected.includes(cluster)) note({ breach: "not selected", detail: "it ran there" });
      if (write < latest) note({ breach: "out of order", detail: `it ran after write ${latest}` });
      latest = Math.max(latest, write);
    }

    const runs = groupBy(arrived, ({ write }) => write);
    const deathsMs = outages.filter((o) => o.target === cluster && o.kind !== "freeze").map(({ fromMs }) => fromMs);
    for (const write of writes) {
      const finding = judge(write, cluster, runs.get(write.number) ?? [], deathsMs);
      if (finding) violations.push({ cluster, write: write.number, ...finding });
    }
  }
  return violations;
}

function judge(write: Write, cluster: string, runs: readonly Arrival[], deathsMs: number[]): Finding | undefined {
  const { selected, createdAtMs, end } = write;
  const result = end?.results[cluster];
  if (runs.length > 1) return { breach: "doubled", detail: `it ran ${runs.length} times` };
  if (!selected.includes(cluster)) return result && { breach: "untruthful", detail: "it has a result, unselected" };
  if (!end || !result) return { breach: "lost", detail: end ? "it has no result" : "its command is not Complete" };
  const reported = `it is reported as ${JSON.stringify(result)}`;
  if (result.state === "Unknown") {
    // Otherwise a daemon could pass by answering Unknown to everything.
    const isExcused = deathsMs.some((atMs) => createdAtMs <= atMs && atMs <= end.seenAtMs);
    return isExcused ? undefined : { breach: "untruthful", detail: `its daemon was not killed, yet ${reported}` };
  }
  const [run] = runs;
  if (!run) return { breach: "lost", detail: `it never ran, and ${reported}` };
  return agree(result, run) ? undefined : { breach: "untruthful", detail: `it got ${run.code}, yet ${reported}` };
}

function agree({ state, code, body }: Result, run: Arrival): boolean {
  return state === (run.code < 300 ? "Succeeded" : "Failed") && code === run.code && body === run.body;
}
