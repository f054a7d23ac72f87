import { randomBytes } from "node:crypto";
import type { Command } from "commander";
import { clusters } from "../../api/cluster.ts";
import { type ClusterController, clusterControllers, RETRY_ANNOTATION } from "../../api/cluster-controller.ts";
import { findCondition } from "../../api/meta.ts";
import { RETRIED_BY_DEFAULT, type Result } from "../../api/result.ts";
import { count, nameList } from "../../views/names.ts";
import { loadResults, writes } from "../../views/results.ts";
import { commandName, type StateFlags, stateOption } from "../arguments.ts";
import { addContextFlags, type Context, type ContextFlags, inContext } from "../context.ts";
import { type FollowFlags, follow, isCurrent, noteHowToFollow, waitTimeoutOption } from "../follow.ts";
import { originNotice } from "../origin-notice.ts";
import { type OutputFlags, outputOption, printData } from "../output.ts";
import { confirm, isInteractive } from "../question.ts";
import { adviceLines, hasLostContent, remedyFor } from "../remedy.ts";
import { getCommand, report, reportFollowed, requestLine } from "../report.ts";
import { examples, type Finish } from "../subcommand.ts";
import { note } from "../terminal.ts";

interface RetryFlags extends ContextFlags, OutputFlags, StateFlags, FollowFlags {
  wait: boolean;
  yes?: boolean;
  force?: boolean;
}

type Row = [cluster: string, result: Result];

export function define(command: Command, finish: Finish): void {
  command
    .summary("run a command again where it did not succeed")
    .description(
      "Runs a command again where it is Failed, Expired or Skipped, and resumes a halted rollout. " +
        "It passes over what a later write has superseded. An Unknown write may have happened, so it is repeated only if --state names it.",
    )
    .argument("<NAME>", "a ClusterController", commandName)
    .addOption(stateOption("the states to retry", [...RETRIED_BY_DEFAULT, "Unknown"]))
    .option("--force", "also run it where it was superseded, over what later commands wrote")
    .option("--no-wait", "return at once")
    .addOption(waitTimeoutOption())
    .option("-y, --yes", "do not ask before a write to several clusters")
    .addOption(outputOption());
  addContextFlags(command)
    .addHelpText(
      "after",
      examples({
        "Try again where it failed": "retry patch-namespace",
        "Repeat a write that is safe to repeat": "retry patch-namespace --state Unknown",
      }),
    )
    .action(async (name: string, flags: RetryFlags) => {
      finish(await inContext(flags, (context) => retry(context, name, flags)));
    });
}

async function retry(context: Context, name: string, flags: RetryFlags): Promise<number> {
  const command = await getCommand(context, name);
  if (!isCurrent(command))
    throw new Error(`no daemon has picked up ${name} as it stands, so there is nothing to retry yet`);
  if (!command.status?.run || !command.status.selected || command.status.phase === "Invalid") {
    const why = findCondition(command.status?.conditions, "Succeeded")?.message;
    throw new Error(`${name} has not run (${why}); edit it, or create it anew`);
  }

  const { phase, pending = 0 } = command.status;
  if (hasLostContent(command.spec, pending)) {
    throw new Error(`${name} was a dry run, whose content is not kept once it is complete; run it anew`);
  }
  const notices = await originNotice(context);
  note(...notices);

  const states = flags.state ?? RETRIED_BY_DEFAULT;
  const results = [...(await loadResults(context.client, command))];
  if (!states.includes("Unknown") && results.some(([, { state }]) => state === "Unknown")) {
    note("Leaving the Unknown results alone, since those writes may have happened. --state Unknown repeats them.");
  }
  const inState = results.filter(([, { state }]) => states.includes(state));
  const held = phase === "Halted" ? pending : 0;
  const { hopeful, futile } = await prospects(context, command, inState, flags);
  const view = { output: flags.output, brief: Boolean(process.stdout.isTTY) };
  const done = flags.force ? namesOf(results.filter(([, { state }]) => state === "Succeeded")) : [];
  const notAgain = `does not run again in ${nameList(done, 12)}, where it has succeeded, though a later write may have changed that; to write everywhere, run or apply it anew`;
  if (hopeful.length + held === 0) {
    if (done.length > 0) throw new Error(`there is nothing to force: ${name} ${notAgain}`);
    note(
      futile.length > 0
        ? `Nothing to retry: ${nameList(namesOf(futile), 12)} would fail in the same way. --state Failed tries all the same.`
        : `Nothing to retry: no ${inState.length > 0 ? "other " : ""}result is ${states.join(" or ")}.`,
    );
    return report(context, command, view);
  }

  // A retry names states and not clusters, so the futile ones go along.
  const names = namesOf([...hopeful, ...futile]);
  const plan = [
    ...(names.length > 0 ? [`Retrying on ${nameList(names, 12)}`, ...adviceLines(futile, command.spec)] : []),
    ...(held > 0 ? [`Resuming the rollout, with ${count(held, "cluster")} still to go`] : []),
    ...(done.length > 0 ? [`warning: it ${notAgain}`] : []),
  ];
  note(...plan);
  const reach = names.length + held;
  if (writes(command) && !command.spec.dryRun && (reach > 1 || flags.force) && !flags.yes && isInteractive()) {
    const later = [...new Set(inState.flatMap(([, { supersededBy }]) => supersededBy ?? []))];
    const overwriting = flags.force ? `, and overwrite what ${nameList(later, 5) || "any later command"} wrote` : "";
    await confirm(
      `${requestLine(command)} on ${count(reach, "cluster")}${held > 0 ? "" : " again"}${overwriting}?`,
      process.stderr.isTTY ? [] : [...notices, ...plan],
    );
  }

  const token = [
    randomBytes(6).toString("hex"),
    ...(flags.state || flags.force ? [states.join(",")] : []),
    ...(flags.force ? ["force"] : []),
  ].join(":");
  const metadata = { uid: command.metadata.uid, annotations: { [RETRY_ANNOTATION]: token } };
  const write = (): Promise<ClusterController> => context.client.resource(clusterControllers).patch(name, { metadata });
  if (!flags.wait) {
    const asked = await write();
    if (flags.output) printData(asked, flags.output);
    noteHowToFollow(context, name, `Asked for a retry of ${name}.`);
    return 0;
  }
  return reportFollowed(context, await follow(context, name, { write, waitTimeout: flags.waitTimeout }), view);
}

/** Where a retry may succeed, and where it surely will not. It says which it leaves out, as superseded. */
async function prospects(
  { client }: Context,
  { spec }: ClusterController,
  rows: readonly Row[],
  { force, state }: RetryFlags,
): Promise<{ hopeful: Row[]; futile: Row[] }> {
  const causeOf = ([, result]: Row): string | undefined => remedyFor(result, spec)?.cause;
  const isLeftOut = (row: Row): boolean => !force && causeOf(row) === "laterWrite";
  const superseded = namesOf(rows.filter(isLeftOut));
  if (superseded.length > 0) {
    note(`Passing over ${nameList(superseded, 12)}, where a later write has superseded it. --force overwrites that.`);
  }
  const chosen = rows.filter((row) => !isLeftOut(row));
  if (state || force) return { hopeful: chosen, futile: [] };

  // A cluster may have joined since, or have been replaced. A user who may not look gets the retry.
  const fleet = chosen.some((row) => causeOf(row) === "membership")
    ? await client
        .resource(clusters)
        .list()
        .catch(() => undefined)
    : undefined;
  const members =
    fleet && new Set(fleet.filter(({ status }) => status?.phase !== "Revoked").map(({ metadata }) => metadata.name));
  const isFutile = (row: Row): boolean =>
    causeOf(row) === "request" || (causeOf(row) === "membership" && members?.has(row[0]) === false);
  return { hopeful: chosen.filter((row) => !isFutile(row)), futile: chosen.filter(isFutile) };
}

function namesOf(rows: readonly Row[]): string[] {
  return rows.map(([cluster]) => cluster);
}
