import { type ClusterController, RUN_ANNOTATION } from "../api/cluster-controller.ts";
import { findCondition } from "../api/meta.ts";
import { requestDigestOf } from "../commands/origin/plan.ts";
import { decodeRecord, type RunRecord } from "../commands/origin/record.ts";
import { nameOrder } from "../views/names.ts";
import { loadResults, type Standing } from "../views/results.ts";
import type { Context } from "./context.ts";
import { isCurrent } from "./follow.ts";
import { clusterLookUp } from "./selection.ts";

/** Every selected cluster, in order, with its result or as Pending. */
export async function loadStandings(context: Context, command: ClusterController): Promise<Map<string, Standing>> {
  const standings = new Map<string, Standing>(await loadResults(context.client, command));
  const complete = isCurrent(command) ? findCondition(command.status?.conditions, "Complete") : undefined;
  if (complete?.status !== "True") {
    const pending: Standing = { state: "Pending", message: complete?.message ?? "no daemon has picked it up" };
    for (const name of await selectedNames(context, command)) if (!standings.has(name)) standings.set(name, pending);
  }
  const order = nameOrder();
  return new Map([...standings].sort(([a], [b]) => order(a, b)));
}

/** Until the origin has recorded whom it selected, the selector says whom it will. */
async function selectedNames(context: Context, command: ClusterController): Promise<string[]> {
  const record = recordOf(command);
  if (record) return record.batches.flatMap(({ clusters }) => clusters);
  try {
    const { names, unknown } = await clusterLookUp(command.spec)(context);
    return [...names, ...unknown];
  } catch {
    // The results so far are still worth showing.
    return [];
  }
}

function recordOf({ metadata, spec }: ClusterController): RunRecord | undefined {
  try {
    const record = decodeRecord(metadata.annotations?.[RUN_ANNOTATION] ?? "");
    return record.name === metadata.name && record.digest === requestDigestOf(spec) ? record : undefined;
  } catch {
    return undefined;
  }
}
