import type { Command } from "commander";
import { commandName, type StateFlags, stateOption } from "../arguments.ts";
import { addContextFlags, type ContextFlags, inContext } from "../context.ts";
import { type FollowFlags, follow, waitTimeoutOption } from "../follow.ts";
import { type OutputFlags, outputOption } from "../output.ts";
import { getCommand, report } from "../report.ts";
import { examples, type Finish } from "../subcommand.ts";

interface ResultsFlags extends ContextFlags, OutputFlags, StateFlags, FollowFlags {
  wait?: boolean;
}

export function define(command: Command, finish: Finish): void {
  command
    .summary("print every result of a command")
    .description("Prints every result of a command in full. It exits 1 if any cluster has failed or has not answered.")
    .argument("<NAME>", "a ClusterController", commandName)
    .addOption(stateOption("only these states"))
    .option("--wait", "follow the command until it is complete")
    .addOption(waitTimeoutOption().implies({ wait: true }))
    .addOption(outputOption());
  addContextFlags(command)
    .addHelpText(
      "after",
      examples({
        "See what went wrong": "results versions --state Failed,Unknown",
        "Take one cluster's answer": "results versions -o json | jq -r .paris.body",
      }),
    )
    .action((name: string, flags: ResultsFlags) =>
      inContext(flags, async (context) => {
        const present = await getCommand(context, name);
        const outcome = flags.wait ? await follow(context, name, { waitTimeout: flags.waitTimeout }) : present;
        finish(typeof outcome === "number" ? outcome : await report(context, outcome, { ...flags, brief: false }));
      }),
    );
}
