import type { Command } from "commander";

/** Sets the exit code. A command that never calls it, and throws nothing, exits 0. */
export type Finish = (exitCode: number) => void;

/** What a file in `commands/` exports. */
export interface Subcommand {
  /** Gives the command its description, arguments, flags and action. */
  define(command: Command, finish: Finish): void;
}

/** The end of a command's help, from what each example does to its arguments. */
export function examples(argumentsByPurpose: Record<string, string>): string {
  const entries = Object.entries(argumentsByPurpose);
  return `\nExamples:\n${entries.map(([purpose, args]) => `  # ${purpose}\n  clustercontroller ${args}`).join("\n\n")}`;
}
