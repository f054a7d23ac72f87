import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import { Command } from "commander";
import { addDaemonFlags } from "../../daemon/flags.ts";

/** `kubectl exec` passes on a container's environment, but not its arguments. Its first process has those. */
export function containerCommandLine(): Promise<string> {
  return readFile("/proc/1/cmdline", "utf8").catch(() => "");
}

/** The flags in a command line as /proc has it, or undefined if it is not a daemon's. */
export function daemonFlagsIn(commandLine: string): Record<string, unknown> | undefined {
  const words = commandLine.replace(/\0$/, "").split("\0");
  const executable = words.findIndex((word) => basename(word) === "clustercontroller");
  const args = words.slice(executable + 1);
  if (executable < 0 || !args[0]?.startsWith("-")) return undefined;
  return addDaemonFlags(new Command().exitOverride()).parse(args, { from: "user" }).opts();
}
