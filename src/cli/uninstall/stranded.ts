import { SCHEDULER_NAME } from "../../api/target.ts";
import { nodes, pods } from "../../api/workloads.ts";
import { hadDelegate, nodeOf } from "../../offload/source/source-pods.ts";
import { vanishedTargetOf } from "../../offload/source/target-trace.ts";
import { readTrails } from "../../offload/source/trail.ts";
import { NODE_SELECTOR } from "../../offload/source/virtual-nodes.ts";
import type { Store } from "../../state/store.ts";
import { nameList } from "../../views/names.ts";
import type { Inventory } from "./inventory.ts";

export const WAITING = `spec.schedulerName=${SCHEDULER_NAME},spec.nodeName=`;
const NAMES_SHOWN = 4;

/** Says where this cluster's pods may have delegates in other clusters, which only a daemon can end. Undefined if nowhere. */
export async function strandedDelegates(inventory: Inventory, store: Store): Promise<string | undefined> {
  const places = new Set<string>();
  const waiting = await inventory.list([pods], { fieldSelector: WAITING });
  const asked = new Set(waiting.map(({ object }) => nodeOf(object)));
  for (const { object: node } of await inventory.list([nodes], { labelSelector: NODE_SELECTOR })) {
    const { name } = node.metadata;
    if (vanishedTargetOf(node)?.spec.self) continue;
    const bound = await inventory.list([pods], { fieldSelector: `spec.nodeName=${name}` });
    if (asked.has(name) || bound.some(({ object }) => hadDelegate(object))) places.add(name);
  }
  for (const trail of await readTrails(store, () => places.add("a former target whose record cannot be read"))) {
    if (trail.leftAt && !trail.isClear && (trail.way.cluster ?? trail.way.kubeconfig))
      places.add(`the former ${trail.node}`);
  }
  if (places.size === 0) return undefined;
  return `Delegates keep running in other clusters, with their copies of Secrets (${nameList([...places], NAMES_SHOWN)}).`;
}

export const CURES = {
  beforehand:
    "While the daemon runs and those clusters answer, delete the Targets, or `peer refuse` the offers, and wait until " +
    "they are gone. Or pass --abandon-delegates, and delete this cluster's Source or Peering there.",
  afterwards: "Delete this cluster's Source or Peering there.",
};
