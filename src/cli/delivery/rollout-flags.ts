/** The flags that set a Delivery's rollout. */
import type { Command } from "commander";
import { type DeliveryRollout, deliveryRolloutSchema } from "../../api/delivery-rollout.ts";
import { MAX_FAILURES } from "../../api/rollout.ts";
import { parseValues } from "../../delivery/revision/cluster-values.ts";
import { InvalidSource } from "../../delivery/revision/errors.ts";
import { InvalidRollout, planOf } from "../../delivery/rollout/plan.ts";
import { UsageError } from "../../runtime/errors.ts";
import { isRecord } from "../../runtime/parse.ts";
import { countOrPercent, oneOf } from "../arguments.ts";
import { MIB, readInput } from "../input.ts";

export interface RolloutFlags extends Pick<DeliveryRollout, "maxFailures" | "onFailure"> {
  rollout?: string;
}

export interface RolloutChange {
  /** It takes the place of the rollout that there is. */
  whole?: DeliveryRollout | undefined;
  fields: DeliveryRollout;
}

export function addRolloutFlags(command: Command): Command {
  return command
    .option("--rollout <file>", "stages and windows: YAML with the fields of spec.rollout")
    .option(
      "--max-failures <n|n%>",
      "stop a revision once more clusters have failed it",
      countOrPercent(MAX_FAILURES, 0),
    )
    .option("--on-failure <policy>", "then Halt (at first), or Rollback every cluster", (text) =>
      oneOf("--on-failure", ["Halt", "Rollback"], text),
    );
}

/** Undefined if the flags say nothing of it. */
export async function readRolloutChange(flags: RolloutFlags): Promise<RolloutChange | undefined> {
  const { rollout: path, maxFailures, onFailure } = flags;
  if (path === undefined && maxFailures === undefined && onFailure === undefined) return undefined;
  const fields = { ...(maxFailures !== undefined && { maxFailures }), ...(onFailure && { onFailure }) };
  if (path === "") throw new UsageError("--rollout is empty; give it a file");
  return { whole: path === undefined ? undefined : rolloutIn(await readInput(path, MIB), path), fields };
}

export function rolloutIn(bytes: Uint8Array, path: string): DeliveryRollout {
  try {
    const written = parseValues(bytes, path);
    if (Object.keys(written).length === 0)
      throw new UsageError(`${path} is empty; for no rollout, pass --unset rollout`);
    const { data, error } = deliveryRolloutSchema.safeParse(written);
    const [issue] = error?.issues ?? [];
    if (!data) throw new UsageError(`${path}: ${issue?.path.join(".")}: ${issue?.message}`);
    // A misspelt `approval` must not let a stage go by itself.
    const [unknown] = droppedFields(written, data);
    if (unknown)
      throw new UsageError(`${path}: ${unknown} is no field; \`kubectl explain dlv.spec.rollout\` lists them`);
    planOf(data);
    return data;
  } catch (error) {
    if (error instanceof InvalidRollout) throw new UsageError(`${path}: ${error.message}`);
    throw error instanceof InvalidSource ? new UsageError(error.message) : error;
  }
}

function droppedFields(written: unknown, kept: unknown): string[] {
  if (!isRecord(written) && !Array.isArray(written)) return [];
  const keptFields = new Map(Object.entries(kept as object));
  return Object.entries(written).flatMap(([key, value]) =>
    keptFields.has(key) ? droppedFields(value, keptFields.get(key)).map((inner) => `${key}.${inner}`) : [key],
  );
}
