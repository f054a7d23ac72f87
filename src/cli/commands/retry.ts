import { randomBytes } from "node:crypto";
import type { Command } from "commander";
import { type ClusterController, clusterControllers, RETRY_ANNOTATION } from "../../api/cluster-controller.ts";
import { findCondition } from "../../api/meta.ts";
import { RETRIED_BY_DEFAULT } from "../../api/result.ts";
import { count, nameList } from "../../views/names.ts";
import { loadResults, writes } from "../../views/results.ts";
import { commandName, type StateFlags, stateOption } from "../arguments.ts";
import { addContextFlags, type Context, type ContextFlags, inContext } from "../context.ts";
import { type FollowFlags, follow, isCurrent, noteHowToFollow, waitTimeoutOption } from "../follow.ts";
import { type OutputFlags, outputOption } from "../output.ts";
import { getCommand, report, requestLine } from "../report.ts";
import { examples, type Finish } from "../subcommand.ts";
import { confirm, isInteractive, note } from "../terminal.ts";

interface RetryFlags extends ContextFlags, OutputFlags, StateFlags, FollowFlags {
  wait: boolean;
  yes?: boolean;
}

export function define(command: Command, finish: Finish): void {
  command
    .summary("run a command again where it did not succeed")
    .description(
      "Runs a command again where it is Failed, Expired or Skipped, and resumes a halted rollout. " +
        "An Unknown write may have happened, so it is repeated only if --state names it.",
    )
    .argument("<NAME>", "a ClusterController", commandName)
    .addOption(stateOption("the states to retry", [...RETRIED_BY_DEFAULT, "Unknown"]))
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

  const states = flags.state ?? RETRIED_BY_DEFAULT;
  const results = [...(await loadResults(context.client, command))];
  const names = results.filter(([, { state }]) => states.includes(state)).map(([cluster]) => cluster);
  const view = { output: flags.output, brief: Boolean(process.stdout.isTTY) };
  if (!states.includes("Unknown") && results.some(([, { state }]) => state === "Unknown")) {
    note("Leaving the Unknown results alone, since those writes may have happened. --state Unknown repeats them.");
  }
  const held = command.status.phase === "Halted" ? (command.status.pending ?? 0) : 0;
  if (names.length + held === 0) {
    note(`Nothing to retry: no result is ${states.join(" or ")}.`);
    return report(context, command, view);
  }
  if (names.length > 0) note(`Retrying on ${nameList(names, 12)}`);
  if (held > 0) note(`Resuming the rollout, with ${count(held, "cluster")} still to go`);
  if (writes(command) && !command.spec.dryRun && names.length + held > 1 && !flags.yes && isInteractive()) {
    await confirm(`${requestLine(command)} on ${count(names.length + held, "cluster")}${held > 0 ? "" : " again"}?`);
  }

  const token = randomBytes(6).toString("hex") + (flags.state ? `:${flags.state.join(",")}` : "");
  const metadata = { uid: command.metadata.uid, annotations: { [RETRY_ANNOTATION]: token } };
  const write = (): Promise<ClusterController> => context.client.resource(clusterControllers).patch(name, { metadata });
  if (!flags.wait) {
    await write();
    noteHowToFollow(context, name, `Asked for a retry of ${name}.`);
    return 0;
  }

  // Someone else's retry may replace ours before the daemon sees it, and then that is the one to follow.
  const earlier = command.metadata.annotations?.[RETRY_ANNOTATION];
  const acknowledged = ({ metadata, status }: ClusterController): boolean => {
    const asked = metadata.annotations?.[RETRY_ANNOTATION];
    return asked !== earlier && (status?.run?.retry === asked || status?.run?.id !== command.status?.run?.id);
  };
  const outcome = await follow(context, name, { write, acknowledged, waitTimeout: flags.waitTimeout });
  return typeof outcome === "number" ? outcome : report(context, outcome, view);
}
