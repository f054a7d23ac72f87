import type { Ownership } from "../../apply/converge/ports.ts";
import type { Neighbourhood } from "./neighbourhood.ts";
import type { MemberPorts, Wake } from "./ports.ts";
import type { DeliveryRecord } from "./record.ts";

/** Two deliveries that are changed together reach a cluster within this time, and so an object can move. */
export const GRACE_MS = 5000;
/** How often a delivery that waits for others looks again. It costs no request. */
export const NEIGHBOURS_POLL_MS = 1000;

/** What the parts of one delivery share during one reconcile. */
export interface Context {
  owner: string;
  ports: MemberPorts;
  record: DeliveryRecord;
  neighbours: Neighbourhood;
  wake: Wake;
  /** Aborts when another assignment takes the place of this one. */
  signal: AbortSignal;
  /** What is left of the grace that began when this assignment arrived, or the daemon started. */
  graceLeftMs(): number;
}

/** Good for one call of the converger, since that may replace the inventory. */
export function ownershipOf({ owner, record, neighbours, signal }: Context): Ownership {
  const save: Ownership["save"] = (inventory) => record.saveInventory(inventory);
  return { owner, inventory: record.inventory, save, neighbours, signal };
}
