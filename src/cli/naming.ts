/** A command's name, and what happens when it is taken. */
import { randomBytes } from "node:crypto";
import { type ClusterController, clusterControllers } from "../api/cluster-controller.ts";
import { findCondition } from "../api/meta.ts";
import { SelectorError } from "../api/selector.ts";
import { isConflict } from "../kube/errors.ts";
import { applies } from "../views/results.ts";
import type { Context } from "./context.ts";
import { clusterLookUp, NO_MATCH } from "./selection.ts";

/** Several jobs may be after one name at once. */
const MAX_ATTEMPTS = 5;

export function randomName(prefix: string): string {
  return `${prefix}-${randomBytes(4).toString("hex")}`;
}

/**
 * An apply takes the place of an earlier apply of its name. It is a new object, where an edit would run nothing if the
 * files were the same. A request may not be safe to repeat, so there the name is what keeps it from running twice.
 */
export async function createCommand(
  context: Context,
  command: ClusterController,
  say: (line: string) => void,
): Promise<ClusterController> {
  const { name } = command.metadata;
  const commands = context.client.resource(clusterControllers);
  for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
    const created = await commands.create(command).catch(unlessConflict);
    if (created) return created;
    const earlier = await commands.get(name);
    if (!earlier) continue;
    const objection = objectionTo(command, earlier);
    if (objection) {
      throw new Error(
        `a command named ${name} exists, and ${objection}; choose another --name, ` +
          `or see that one with \`${context.hint(`clustercontroller results ${name}`)}\` and delete it first`,
      );
    }
    await refuseSlip(context, command);
    if (await commands.delete(name, { uid: earlier.metadata.uid }).catch(unlessConflict)) {
      say(`Replacing the earlier ${name}${isComplete(earlier) ? "" : ", which no more clusters will begin"}.`);
    }
  }
  throw new Error(`the name ${name} is taken again each time that it is freed; choose another --name`);
}

function objectionTo(command: ClusterController, earlier: ClusterController): string | undefined {
  const { finalizers = [] } = earlier.metadata;
  if (!applies(command)) return "a request is not sent twice under one name";
  if (!applies(earlier)) return "it is not an apply";
  if (isRehearsalOf(command, earlier)) return "a dry run must not replace it";
  return finalizers.length > 0 ? `it is held by ${finalizers.join(", ")}` : undefined;
}

/** A pipeline may check and then apply under one name. The check must not cost the last real apply its results. */
export async function besideRealApply({ client }: Context, command: ClusterController): Promise<ClusterController> {
  const { name } = command.metadata;
  const earlier = command.spec.dryRun && applies(command) && (await client.resource(clusterControllers).get(name));
  if (!earlier || !isRehearsalOf(command, earlier)) return command;
  return { ...command, metadata: { ...command.metadata, name: `${name}-dry-run` } };
}

function isRehearsalOf(command: ClusterController, earlier: ClusterController): boolean {
  return command.spec.dryRun === true && !earlier.spec.dryRun;
}

/** The origin would find a mistyped selector out only when the earlier command is gone. */
async function refuseSlip(context: Context, { metadata, spec }: ClusterController): Promise<void> {
  const kept = `the earlier ${metadata.name} is left as it is`;
  // A user who may not list the clusters goes without this check.
  const selection = await clusterLookUp(spec)(context).catch((error: unknown) => {
    if (error instanceof SelectorError) throw new SelectorError(`${error.message}; ${kept}`);
  });
  if (selection?.names.length === 0) throw new Error(`${NO_MATCH}; ${kept}`);
}

function isComplete({ status }: ClusterController): boolean {
  return findCondition(status?.conditions, "Complete")?.status === "True";
}

function unlessConflict(error: unknown): undefined {
  if (!isConflict(error)) throw error;
}
