import type { Delivery } from "../../api/delivery.ts";
import type { Selector } from "../../api/selector.ts";
import type { Plan } from "../rollout/plan.ts";
import type { Weight } from "./halts.ts";
import type { Memory } from "./memory.ts";
import type { Sighting } from "./sighting.ts";

/** All that a decision rests on. */
export interface Situation {
  delivery: Delivery;
  memory: Memory;
  sightings: readonly Sighting[];
  /** Undefined if it does not compile. */
  selector: Selector | undefined;
  newest: { number: number; fingerprint: string; weight: Weight; rollbackOf?: number | undefined } | undefined;
  /** Undefined if the spec has no rollout, or one that is wrong. */
  plan?: Plan | undefined;
  /** The cluster has just been asked to try again, so its failure may be an old one. */
  isRetrying?(cluster: string): boolean;
  /** The numbers of the revisions that can be sent. One that has passed may be lost. */
  sendable: readonly number[];
  isValid: boolean;
  /** This spec's source is on its way, so a cluster that has nothing is not given that of an earlier one. */
  isFetching?: boolean;
  /** The daemon has just started, and clusters may still be dialling. */
  isWarmingUp: boolean;
  nowMs: number;
}
