import { type Command, Option } from "commander";
import { examples, type Finish } from "../subcommand.ts";

export function define(command: Command, finish: Finish): void {
  command
    .summary("start five real clusters on this machine, and take a short tour")
    .description(
      "Starts five real API servers on loopback, each with a daemon, and takes a short tour. It needs no Docker.",
    )
    .option("--dir <directory>", "where to write <cluster>.kubeconfig and the logs")
    .option("--keep", "stay up after the tour, until Ctrl-C (the default on a terminal)")
    .addOption(new Option("--once", "stop after the tour (the default elsewhere)").conflicts("keep"))
    .addHelpText("after", examples({ "Keep a fleet to try things on": "playground --dir fleet --keep" }))
    .action(async (flags: { dir?: string; keep?: boolean; once?: boolean }) => {
      const { playground } = await import("../../playground/playground.ts");
      finish(await playground(flags));
    });
}
