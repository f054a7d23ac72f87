/** A rollout's spec, checked and made ready for use. */
import type { DeliveryRollout, StageSpec } from "../../api/delivery-rollout.ts";
import { compileSelector, type Selectable, SelectorError } from "../../api/selector.ts";
import { cronProblem } from "./windows.ts";

/** No stage of a spec can have this name. */
export const REST = "(rest)";

export interface Stage extends Omit<StageSpec, "clusterSelector" | "clusterLabelSelector"> {
  matches(cluster: Selectable): boolean;
}

export interface Plan extends Omit<DeliveryRollout, "stages"> {
  /** The last matches every cluster. */
  stages: Stage[];
}

export class InvalidRollout extends Error {}

export function planOf({ stages = [], ...rest }: DeliveryRollout): Plan {
  for (const { cron } of rest.windows ?? []) {
    const problem = cronProblem(cron);
    if (problem) throw new InvalidRollout(`the window ${problem}`);
  }
  const twin = stages.find(({ name }, index) => stages.findIndex((other) => other.name === name) < index);
  if (twin) throw new InvalidRollout(`two stages are named ${twin.name}`);
  const open = stages.find(takesAll);
  if (open && open !== stages.at(-1)) {
    throw new InvalidRollout(`the stage ${open.name} has no selector, so it leaves no cluster for the next`);
  }
  return { ...rest, stages: [...stages, ...(open ? [] : [{ name: REST }])].map(stageOf) };
}

function takesAll({ clusterSelector, clusterLabelSelector }: StageSpec): boolean {
  return clusterSelector === undefined && clusterLabelSelector === undefined;
}

function stageOf({ clusterSelector = "*", clusterLabelSelector, ...stage }: StageSpec): Stage {
  try {
    const selector = compileSelector({ clusterSelector, clusterLabelSelector });
    return { ...stage, matches: (cluster) => selector.matches(cluster) };
  } catch (error) {
    throw error instanceof SelectorError ? new InvalidRollout(`the stage ${stage.name}: ${error.message}`) : error;
  }
}
