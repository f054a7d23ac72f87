/** A command's name, and what happens when it is taken. */
import { randomBytes } from "node:crypto";
import { type ClusterController, clusterControllers } from "../api/cluster-controller.ts";
import { findCondition } from "../api/meta.ts";
import { isConflict } from "../kube/errors.ts";
import { applies } from "../views/results.ts";
import type { Context } from "./context.ts";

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
  if (command.spec.dryRun && !earlier.spec.dryRun && !isComplete(earlier)) return "a dry run must not stop it";
  return finalizers.length > 0 ? `it is held by ${finalizers.join(", ")}` : undefined;
}

function isComplete({ status }: ClusterController): boolean {
  return findCondition(status?.conditions, "Complete")?.status === "True";
}

function unlessConflict(error: unknown): undefined {
  if (!isConflict(error)) throw error;
}
