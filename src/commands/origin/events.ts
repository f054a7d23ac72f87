import type { ClusterController, CommandStatus } from "../../api/cluster-controller.ts";
import { findCondition } from "../../api/meta.ts";
import { groupBy } from "../../runtime/collections.ts";
import type { Run } from "./run.ts";
import { list } from "./status.ts";

export interface Warning {
  reason: string;
  message: string;
}

/** The Events for a status that has just replaced the object's. Nobody may be watching when a write ends badly. */
export function warningsOf({ status: previous }: ClusterController, status: CommandStatus, run: Run): Warning[] {
  if (status.phase === "Halted") {
    // A retry may halt again before any other status is written.
    const isSameAttempt = previous?.run?.id === status.run?.id && previous?.run?.attempt === status.run?.attempt;
    if (previous?.phase === "Halted" && isSameAttempt) return [];
    return [{ reason: "Halted", message: findCondition(status.conditions, "Succeeded")?.message ?? "" }];
  }
  if (status.pending !== 0 || !run.changesSomething) return [];
  const byState = groupBy(run.results.byCluster.keys(), (cluster) => run.results.byCluster.get(cluster)?.state);
  const [expired, unknown] = [byState.get("Expired"), byState.get("Unknown")];
  const cure = `\`clustercontroller retry ${run.name}\` sends it again`;
  return [
    ...(expired ? [{ reason: "Expired", message: `the write never reached ${list(expired)}; ${cure}` }] : []),
    ...(unknown ? [{ reason: "Unknown", message: `the write may or may not have run in ${list(unknown)}` }] : []),
  ];
}
