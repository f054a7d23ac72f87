/**
 * A Target can vanish under its finalizer: a user strips it, or it was added while a DELETE was in flight. So its node
 * records the way to the target, and the delegates there can be withdrawn even by a daemon that never saw the Target.
 */
import * as z from "zod";
import { GROUP } from "../../api/kind.ts";
import { clusterTargets, targets } from "../../api/target.ts";
import { nodeNameOf } from "../../api/virtual-node.ts";
import type { Node } from "../../api/workloads.ts";
import { jsonOrUndefined } from "../../runtime/parse.ts";
import type { AnyTarget } from "./target-spec.ts";

export const TRACE_ANNOTATION = `${GROUP}/target`;

const text = z.string().optional();
const traceSchema = z.object({
  metadata: z.object({ name: z.string(), namespace: text, uid: text }),
  spec: z.object({
    self: z.boolean().optional(),
    cluster: text,
    kubeconfigSecret: z.object({ namespace: text, name: z.string(), key: text, context: text }).optional(),
    namespaces: z.array(z.string()).optional(),
    podCIDR: z.object({ actual: z.string(), shown: z.string() }).optional(),
  }),
});

/** The schema drops the rest, such as a peer's size, whose every change would otherwise rewrite the node. */
export function traceOf(target: AnyTarget): string {
  return JSON.stringify(traceSchema.parse(target));
}

/** The Target that this node was made for, as one that is being deleted. */
export function vanishedTargetOf({ metadata: node }: Node): AnyTarget | undefined {
  const { data } = traceSchema.safeParse(jsonOrUndefined(node.annotations?.[TRACE_ANNOTATION] ?? ""));
  if (!data || nodeNameOf(data) !== node.name) return undefined;
  const { apiVersion, kind } = data.metadata.namespace === undefined ? clusterTargets : targets;
  return { apiVersion, kind, ...data, metadata: { ...data.metadata, deletionTimestamp: node.creationTimestamp } };
}
