import type { Command } from "commander";
import { VERSION } from "../../runtime/version.ts";
import { type OutputFlags, outputOption, printData } from "../output.ts";
import { examples } from "../subcommand.ts";
import { print } from "../terminal.ts";

export function define(command: Command): void {
  command
    .summary("print the version")
    .description("Prints the version of this program. `tree` shows the version of each cluster's daemon.")
    .addOption(outputOption())
    .addHelpText("after", examples({ "With the version of Node.js too": "version -o json" }))
    .action(({ output }: OutputFlags) => {
      if (output) printData({ version: VERSION, node: process.versions.node }, output);
      else print([VERSION]);
    });
}
