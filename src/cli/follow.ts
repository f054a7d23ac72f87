import { Option } from "commander";
import {
  type ClusterController,
  type CommandStatus,
  clusterControllers,
  RETRY_ANNOTATION,
} from "../api/cluster-controller.ts";
import { findCondition } from "../api/meta.ts";
import { seconds } from "./arguments.ts";
import type { Context } from "./context.ts";
import { startProgress } from "./progress.ts";
import { note } from "./terminal.ts";
import { type Waited, waitFor } from "./wait.ts";

const PICKED_UP_WITHIN_MS = 5000;

export interface FollowFlags {
  waitTimeout?: number;
}

export function waitTimeoutOption(what = "the command"): Option {
  return new Option("--wait-timeout <duration>", `stop waiting after this long, and leave ${what} running`).argParser(
    seconds,
  );
}

interface FollowOptions extends FollowFlags {
  /** Creates or changes the command. */
  write?: (say: (line: string) => void) => Promise<ClusterController>;
}

export function isCurrent({ metadata, status }: ClusterController): boolean {
  return status?.observedGeneration !== undefined && status.observedGeneration === metadata.generation;
}

/** A retry changes no generation, so the status names the last one that it reflects. */
export function awaitsRetry({ metadata, status }: ClusterController): boolean {
  const asked = metadata.annotations?.[RETRY_ANNOTATION];
  return asked !== undefined && asked !== status?.run?.retry && status?.phase !== "Invalid";
}

export type Followed = Exclude<Waited<ClusterController>, { end: "deleted" }>;

/** Shows a command's progress until it is complete or halted, or the user gives up. */
export async function follow(context: Context, name: string, { write, waitTimeout }: FollowOptions): Promise<Followed> {
  const progress = startProgress();
  const unnoticed = setTimeout(() => {
    progress.say(
      `No daemon has picked up ${name}. It waits until one with the commands module runs in ${context.name}.`,
    );
  }, PICKED_UP_WITHIN_MS);

  const until = (command: ClusterController): boolean => {
    if (!isCurrent(command) || awaitsRetry(command)) return false;
    clearTimeout(unnoticed);
    const { phase, selected = 0, pending = 0, conditions } = command.status ?? {};
    if (phase === "Halted" || findCondition(conditions, "Complete")?.status === "True") return true;
    progress.show(selected - pending, selected, progressDetail(command.status ?? {}));
    return false;
  };

  let waited: Waited<ClusterController>;
  try {
    const commands = context.client.resource(clusterControllers);
    waited = await waitFor(commands, name, {
      write: write && (() => write(progress.say)),
      until,
      say: progress.say,
      timeoutSeconds: waitTimeout,
    });
  } finally {
    clearTimeout(unnoticed);
    progress.stop();
  }
  if (waited.end === "deleted") throw new Error(`${name} was deleted or replaced, so no more clusters will begin it`);
  return waited;
}

function progressDetail({ failed, rollout, conditions }: CommandStatus): string {
  const wave = rollout && rollout.wave > 0 ? `, wave ${rollout.wave} of ${rollout.waves}` : "";
  const waitingFor = findCondition(conditions, "Complete")?.message.replace(/^wave \d+: /, "") ?? "";
  return `done${failed ? `, ${failed} failed` : ""}${wave}; ${waitingFor}`;
}

export function noteHowToFollow({ hint }: Context, name: string, headline: string): void {
  note(
    headline,
    `  follow it:  ${hint(`clustercontroller results ${name} --wait`)}`,
    `  stop it:    ${hint(`kubectl delete ccs ${name}`)}`,
  );
}
