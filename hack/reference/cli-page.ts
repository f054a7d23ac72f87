import { Command } from "commander";
import { addDaemonFlags } from "../../src/daemon/flags.ts";
import { commandsBelow, examplesIn, helpOf, loadProgram, wordsOf } from "./commands.ts";
import { flagTable } from "./flags.ts";
import { code, page, table, text } from "./markdown.ts";

const INTRODUCTION = `\`clustercontroller help COMMAND\` prints the same. Data goes to stdout, and progress to stderr. The exit code is 0 for
success, 1 if anything failed or a cluster did not answer, and 2 for wrong usage. Quote a
[selector](../commands.md#selectors), so that the shell leaves it alone.`;

export async function cliPage(): Promise<string> {
  const program = await loadProgram();
  const index = program.commands.map((command) => [
    `[${code(command.name())}](#${command.name()})`,
    text(command.summary() || command.description()),
  ]);
  return page("The command line", "src/cli/commands", [
    INTRODUCTION,
    table(["Command", "Purpose"], index),
    ...commandsBelow(program).flatMap(sectionOf),
  ]);
}

function sectionOf(command: Command): string[] {
  const words = wordsOf(command);
  const opening = [`${words.includes(" ") ? "###" : "##"} ${words}`, text(command.description())];
  if (command.commands.length > 0) return opening;

  const daemonFlags = addDaemonFlags(new Command()).options.map(({ flags }) => flags);
  const isLikeDaemon = daemonFlags.every((wanted) => command.options.some(({ flags }) => flags === wanted));
  const options = command.options.filter(
    ({ hidden, flags }) => !hidden && !(isLikeDaemon && daemonFlags.includes(flags)),
  );
  const parameters = command.registeredArguments.map((argument) => [code(argument.name()), text(argument.description)]);
  return [
    ...opening,
    `\`\`\`\nclustercontroller ${words} ${command.usage().replace("[options]", "[flags]")}\n\`\`\``,
    table(["Argument", "Meaning"], parameters),
    flagTable(options),
    isLikeDaemon ? "It also takes [the daemon's flags](daemon.md)." : "",
    `\`\`\`sh\n${examplesIn(helpOf(command))}\n\`\`\``,
  ];
}
