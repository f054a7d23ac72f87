import { Command } from "commander";
import { SUBCOMMANDS } from "../../src/cli/main.ts";

/** Every command of the executable, defined as it is for a user. */
export async function loadProgram(): Promise<Command> {
  const program = new Command("clustercontroller").exitOverride().configureOutput({ outputError: () => {} });
  for (const [name, load] of Object.entries(SUBCOMMANDS)) (await load()).define(program.command(name), () => {});
  return program;
}

/** Each command is followed by its own. */
export function commandsBelow(parent: Command): Command[] {
  return parent.commands.flatMap((command) => [command, ...commandsBelow(command)]);
}

/** Such as `token create`. */
export function wordsOf(command: Command): string {
  return command.parent?.parent ? `${wordsOf(command.parent)} ${command.name()}` : command.name();
}

export function helpOf(command: Command): string {
  let help = "";
  command.configureOutput({
    writeOut: (part) => {
      help += part;
    },
  });
  command.outputHelp();
  return help;
}

/** The end of a help text, as a shell script. Empty if it has no example. */
export function examplesIn(help: string): string {
  const [, examples = ""] = help.split("\nExamples:\n");
  return examples.replace(/^ {2}/gm, "").trim();
}
