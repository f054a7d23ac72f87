import type { Cluster, ClusterStatus } from "../../api/cluster.ts";
import { findCondition } from "../../api/meta.ts";
import type { Events } from "../../kube/events.ts";
import { LABELS_LOST } from "./lost-labels.ts";

/** Tells of an adoption, a return home, a revocation or lost labels, given a Cluster as just stored and its status before. */
export function recordStatusChange(events: Events, cluster: Cluster, previous: ClusterStatus | undefined): void {
  const lost = findCondition(cluster.status?.conditions, LABELS_LOST);
  if (lost && !findCondition(previous?.conditions, LABELS_LOST)) {
    events.recordChange(cluster, "Warning", LABELS_LOST, lost.message);
  }
  const before = findCondition(previous?.conditions, "Ready");
  const now = findCondition(cluster.status?.conditions, "Ready");
  if (!now || (now.reason === before?.reason && cluster.status?.parent === previous?.parent)) return;
  if (now.reason === "Adopted" || now.reason === "Revoked") {
    events.recordChange(cluster, "Warning", now.reason, now.message);
  } else if (now.reason === "Attached" && before?.reason === "Adopted") {
    events.recordChange(cluster, "Normal", "ReturnedHome", now.message);
  }
}
