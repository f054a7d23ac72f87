import { type Cluster, LABELS_LOST_ANNOTATION, MIRROR_ANNOTATION } from "../../api/cluster.ts";
import { findCondition } from "../../api/meta.ts";

export const LABELS_LOST = "LabelsLost";
export const LABELS_LOST_MARK = { [LABELS_LOST_ANNOTATION]: "true" };

export function hasLabels({ metadata: { labels = {} } }: Cluster): boolean {
  return Object.keys(labels).length > 0;
}

export function isMarked({ metadata }: Cluster): boolean {
  return metadata.annotations?.[LABELS_LOST_ANNOTATION] !== undefined;
}

/** Its object was made again, and since then nobody has labelled or confirmed it. */
export function hasLostLabels(cluster: Cluster): boolean {
  // A mirror that 0.1.0 wrote has the condition and not the mark.
  const isMirror = cluster.metadata.annotations?.[MIRROR_ANNOTATION] !== undefined;
  const isSaid = isMarked(cluster) || (isMirror && !!findCondition(cluster.status?.conditions, LABELS_LOST));
  return isSaid && !hasLabels(cluster);
}

export function withoutMark(cluster: Cluster): Cluster {
  const { [LABELS_LOST_ANNOTATION]: _mark, ...annotations } = cluster.metadata.annotations ?? {};
  return { ...cluster, metadata: { ...cluster.metadata, annotations } };
}

export function describeLostLabels(name: string): string {
  return (
    "its Cluster object was made again, so no label selector matches it; in the root, give it any label, " +
    `or confirm that it has none with \`kubectl annotate ccl ${name} ${LABELS_LOST_ANNOTATION}-\``
  );
}
