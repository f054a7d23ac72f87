import { randomBytes } from "node:crypto";
import {
  type ClusterController,
  COMMAND_DEFAULTS,
  type CommandSpec,
  clusterControllers,
} from "../api/cluster-controller.ts";
import { waveSize } from "../commands/origin/waves.ts";
import { isConflict } from "../kube/errors.ts";
import { formatDuration } from "../runtime/duration.ts";
import { nameList } from "../views/names.ts";
import { writes } from "../views/results.ts";
import type { CommandFlags } from "./command-flags.ts";
import type { Context } from "./context.ts";
import { follow, noteHowToFollow } from "./follow.ts";
import { printData } from "./output.ts";
import { report, requestLine } from "./report.ts";
import { clusterLookUp } from "./selection.ts";
import { confirm, isInteractive, note, print } from "./terminal.ts";

export interface Submission {
  command: ClusterController;
  /** What it does, for the question before a write. */
  summary?: string;
  create?: (context: Context, command: ClusterController) => Promise<ClusterController>;
}

export function randomName(prefix: string): string {
  return `${prefix}-${randomBytes(4).toString("hex")}`;
}

/** Asks if it should, creates the command, follows it and prints its results. Gives the exit code. */
export async function submit(
  context: Context,
  { command, summary = requestLine(command), create = createCommand }: Submission,
  flags: CommandFlags,
): Promise<number> {
  const { name } = command.metadata;
  await warnOfLongPauses(context, command.spec);
  if (writes(command) && !flags.dryRun && !flags.yes && isInteractive())
    await confirmWrite(context, command.spec, summary);
  const write = (): Promise<ClusterController> => create(context, command);

  if (flags.wait && !flags.suspend) {
    const outcome = await follow(context, name, { write, waitTimeout: flags.waitTimeout });
    if (typeof outcome === "number") return outcome;
    return report(context, outcome, { output: flags.output, brief: Boolean(process.stdout.isTTY) });
  }

  const created = await write();
  if (flags.output) printData(created, flags.output);
  else print([name]);
  noteHowToFollow(context, name, `Created ${name}${flags.suspend ? ", suspended" : ""}.`);
  if (flags.suspend) {
    note(`  resume it:  ${context.hint(`kubectl patch ccs ${name} --type merge -p '{"spec":{"suspend":false}}'`)}`);
  }
  return 0;
}

export async function createCommand({ client }: Context, command: ClusterController): Promise<ClusterController> {
  try {
    return await client.resource(clusterControllers).create(command);
  } catch (error) {
    if (!isConflict(error)) throw error;
    throw new Error(`a command named ${command.metadata.name} exists; choose another --name, or delete that one first`);
  }
}

async function warnOfLongPauses(context: Context, spec: CommandSpec): Promise<void> {
  const { rollout, deadlineSeconds = COMMAND_DEFAULTS.deadlineSeconds } = spec;
  if (!rollout?.pauseSeconds) return;
  // A user who may not list the clusters goes without the warning. Any other failure comes again at the write.
  const selection = await clusterLookUp(spec)(context).catch(() => undefined);
  const selected = selection?.names.length ?? 0;
  const waves = Math.ceil(selected / waveSize(rollout, selected));
  const pausedSeconds = (waves - 1) * rollout.pauseSeconds;
  if (pausedSeconds < deadlineSeconds) return;
  note(
    `warning: the pauses between ${waves} waves take ${formatDuration(pausedSeconds * 1000)}, and the deadline is ` +
      `${formatDuration(deadlineSeconds * 1000)}, so the last clusters will be Expired; raise --deadline`,
  );
}

async function confirmWrite(context: Context, spec: CommandSpec, summary: string): Promise<void> {
  const { names } = await clusterLookUp(spec)(context);
  if (names.length < 2) return;
  note(summary, `on ${nameList(names, 12)} (context ${context.name})`);
  const size = waveSize(spec.rollout ?? {}, names.length);
  await confirm(`Write to ${names.length} clusters${size < names.length ? `, ${size} at a time` : ""}?`);
}
