import type { Events } from "../../kube/events.ts";
import type { Clock } from "../../runtime/clock.ts";
import type { Delegator } from "./delegator.ts";
import type { SourcePods } from "./source-pods.ts";
import type { Targets } from "./targets.ts";
import type { VirtualNodes } from "./virtual-nodes.ts";

/** What the steps of a source pod's life share. */
export interface OffloadParts {
  targets: Targets;
  nodes: VirtualNodes;
  pods: SourcePods;
  delegator: Delegator;
  events: Events;
  clock: Clock;
  isBeingDeleted(namespace: string): boolean;
  /** Gives the pod another turn. */
  again(podKey: string, delayMs: number): void;
}
