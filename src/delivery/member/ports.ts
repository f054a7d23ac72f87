import type { Converger } from "../../apply/converge/ports.ts";
import type { Assignee } from "../../messaging/assignments/ports.ts";
import type { ContentShelf } from "../../messaging/content/ports.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Store } from "../../state/store.ts";

/** All that a member needs of its surroundings. None of it names Kubernetes or a link. */
export interface MemberPorts {
  assignee: Assignee;
  shelf: ContentShelf;
  converger: Converger;
  store: Store;
  runtime: Runtime;
  /** The fleet's time, as far as this cluster knows it. */
  nowMs(): number;
}

/** Asks for another reconcile of one delivery. Of several delays, the earliest wins. */
export type Wake = (delayMs?: number) => void;

/** How a delivery is marked on its objects, and named in messages. `name` is its assignment's. */
export function ownerOf({ origin, name }: { origin: string; name: string }): string {
  return `${origin}/${name}`;
}
