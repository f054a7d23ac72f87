import { type ClusterController, COMMAND_DEFAULTS, type CommandSpec } from "../api/cluster-controller.ts";
import { waveSize } from "../api/rollout.ts";
import { sizeProblem } from "../commands/origin/size.ts";
import { formatDuration } from "../runtime/duration.ts";
import { UsageError } from "../runtime/errors.ts";
import { nameList } from "../views/names.ts";
import { writes } from "../views/results.ts";
import { createWithCarrier, type Packed } from "./carrier.ts";
import type { CommandFlags } from "./command-flags.ts";
import type { Context } from "./context.ts";
import { follow, noteHowToFollow } from "./follow.ts";
import { besideRealApply, createCommand } from "./naming.ts";
import { originNotice } from "./origin-notice.ts";
import { printData } from "./output.ts";
import { confirm, isInteractive } from "./question.ts";
import { reportFollowed, requestLine } from "./report.ts";
import { clusterLookUp } from "./selection.ts";
import { note, print } from "./terminal.ts";

export interface Submission extends Packed {
  /** What it does, for the question before a write. */
  summary?: string;
}

/** Asks if it should, creates the command, follows it and prints its results. Gives the exit code. */
export async function submit(
  context: Context,
  { command: asked, carrier, summary = requestLine(asked) }: Submission,
  flags: CommandFlags,
): Promise<number> {
  const command = await besideRealApply(context, asked);
  const { name } = command.metadata;
  const problem = sizeProblem(command);
  if (problem) throw new UsageError(problem);
  const notices = [...(await originNotice(context)), ...(await longPauses(context, command.spec))];
  note(...notices);
  if (writes(command) && !flags.dryRun && !flags.yes && isInteractive())
    await confirmWrite(context, command.spec, [...(process.stderr.isTTY ? [] : notices), summary]);
  const write = (say: (line: string) => void): Promise<ClusterController> => {
    const create = (): Promise<ClusterController> => createCommand(context, command, say);
    return carrier ? createWithCarrier(context, carrier, create) : create();
  };

  if (flags.wait && !flags.suspend) {
    const outcome = await follow(context, name, { write, waitTimeout: flags.waitTimeout });
    return reportFollowed(context, outcome, { output: flags.output, brief: Boolean(process.stdout.isTTY) });
  }

  const created = await write(note);
  if (flags.output) printData(created, flags.output);
  else print([name]);
  noteHowToFollow(context, name, `Created ${name}${flags.suspend ? ", suspended" : ""}.`);
  if (flags.suspend) {
    note(`  resume it:  ${context.hint(`kubectl patch ccs ${name} --type merge -p '{"spec":{"suspend":false}}'`)}`);
  }
  return 0;
}

async function longPauses(context: Context, spec: CommandSpec): Promise<string[]> {
  const { rollout, deadlineSeconds = COMMAND_DEFAULTS.deadlineSeconds } = spec;
  if (!rollout?.pauseSeconds) return [];
  // A user who may not list the clusters goes without the warning. Any other failure comes again at the write.
  const selection = await clusterLookUp(spec)(context).catch(() => undefined);
  const selected = selection?.names.length ?? 0;
  const waves = Math.ceil(selected / waveSize(rollout, selected));
  const pausedSeconds = (waves - 1) * rollout.pauseSeconds;
  if (pausedSeconds < deadlineSeconds) return [];
  return [
    `warning: the pauses between ${waves} waves take ${formatDuration(pausedSeconds * 1000)}, and the deadline is ` +
      `${formatDuration(deadlineSeconds * 1000)}, so the last clusters will be Expired; raise --deadline`,
  ];
}

async function confirmWrite(context: Context, spec: CommandSpec, details: readonly string[]): Promise<void> {
  const { names } = await clusterLookUp(spec)(context);
  if (names.length < 2) return;
  const size = waveSize(spec.rollout ?? {}, names.length);
  await confirm(`Write to ${names.length} clusters${size < names.length ? `, ${size} at a time` : ""}?`, [
    ...details,
    `on ${nameList(names, 12)} (context ${context.name})`,
  ]);
}
