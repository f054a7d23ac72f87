import { Command } from "commander";
import { addDaemonFlags } from "../../src/daemon/flags.ts";
import { flagTable } from "./flags.ts";
import { page } from "./markdown.ts";

const INTRODUCTION = `\`clustercontroller [flags]\`, with no command, runs the daemon. [Running the daemon](../install.md) has examples.

A flag outranks its environment variable. A duration has a unit, as in \`500ms\`, \`30s\`, \`5m\`, \`2h\` or \`7d\`.`;

export function daemonPage(): string {
  return page("The daemon's flags", "src/daemon/flags.ts", [
    INTRODUCTION,
    flagTable(addDaemonFlags(new Command()).options),
  ]);
}
