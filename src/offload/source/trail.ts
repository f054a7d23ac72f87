/** A trail is the stored way to a place where a Target may have delegates. It outlives the Target and its Secret. */
import * as z from "zod";
import type { ClusterSummary } from "../../api/cluster-summary.ts";
import { SEALING_KEY_ANNOTATION } from "../../api/delegate-pod.ts";
import { digestOf } from "../../runtime/digest.ts";
import { messageOf } from "../../runtime/errors.ts";
import { decodeDocument, type Format } from "../../state/document.ts";
import type { Store } from "../../state/store.ts";

const TRAIL_FAMILY = "trail";

const text = z.string().optional();
const waySchema = z.object({
  cluster: text,
  /** In base64. With neither this nor `cluster`, the way leads to this very cluster. */
  kubeconfig: text,
  context: text,
  /** The Target's, which is part of who we are in the tree. */
  namespace: text,
});
const trailSchema = z.object({
  node: z.string(),
  way: waySchema,
  /** Undefined for all. */
  namespaces: z.array(z.string()).optional(),
  /** Empty if the cluster has not answered since trails are kept. */
  clusterID: z.array(z.string()),
  user: text,
  /** Since when no Target follows it. */
  leftAt: z.iso.datetime().optional(),
  /** Nothing was there at the last look, and it is kept only for a create that may land late. */
  isClear: z.boolean().optional(),
});

export type Way = z.infer<typeof waySchema>;
export type Trail = z.infer<typeof trailSchema>;

export const trailFormat: Format<Trail> = {
  version: 1,
  schema: trailSchema,
  cure: "delete it, and this cluster's Source in any former target",
};

/** One that cannot be read is passed over, since no pod depends on it. */
export async function readTrails(store: Store, onDamage: (problem: string) => void): Promise<Trail[]> {
  const trails: Trail[] = [];
  for await (const [name, stored] of store.scan(TRAIL_FAMILY)) {
    try {
      trails.push(decodeDocument(trailFormat, stored, store.locate(name)));
    } catch (error) {
      onDamage(messageOf(error));
    }
  }
  return trails;
}

/** A node has one trail that it follows, and one for each place that it has left. */
export function trailNameOf({ node, leftAt, clusterID, namespaces, user }: Trail): string {
  const key = leftAt ? [node, clusterID, namespaces, user] : [node];
  return `${TRAIL_FAMILY}-${digestOf(JSON.stringify(key)).slice(0, 32)}`;
}

/**
 * A source may read nothing of a cluster but its summary, so that is what it knows the cluster by. The summary may be
 * made anew, or the key, but both change only with a purge, which leaves no delegate.
 */
export function clusterIdIn({ metadata }: ClusterSummary): string[] {
  return [metadata.uid, metadata.annotations?.[SEALING_KEY_ANNOTATION]].flatMap((part) => (part ? digestOf(part) : []));
}

export function mayBeSameCluster(a: readonly string[], b: readonly string[]): boolean {
  return a.length === 0 || b.length === 0 || a.some((part) => b.includes(part));
}

/** Whether whoever follows the trail sees, and may end, the delegates of this user in this namespace (or in all). */
export function covers(trail: Trail, user: string | undefined, namespace: string | undefined): boolean {
  const isSeen = !trail.namespaces || (namespace !== undefined && trail.namespaces.includes(namespace));
  return isSeen && (user === undefined || user === trail.user);
}
