import type { Converger } from "../../apply/converge/ports.ts";
import type { Charts } from "../../apply/helm/ports.ts";
import type { Assignee } from "../../messaging/assignments/ports.ts";
import type { ContentShelf } from "../../messaging/content/ports.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Store } from "../../state/store.ts";

/** The way to a parent, as far as confirming a change needs it. */
export interface Lifeline {
  /** False at the root, and for a cluster that is its own origin. */
  leadsTo(origin: string): boolean;
  isUp(): boolean;
  /** Whether a parent answers a new connection. It never rejects. */
  dial(signal: AbortSignal): Promise<boolean>;
}

/** All that a member needs of its surroundings. None of it names Kubernetes. */
export interface MemberPorts {
  assignee: Assignee;
  shelf: ContentShelf;
  converger: Converger;
  charts: Charts;
  lifeline: Lifeline;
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
