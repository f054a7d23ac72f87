import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { expect, test } from "vitest";
import { commandsBelow, examplesIn, helpOf, loadProgram, wordsOf } from "../../hack/reference/commands.ts";
import { compileSelector } from "../../src/api/selector.ts";
import { Flags } from "../../src/daemon/flag-values.ts";
import { addDaemonFlags } from "../../src/daemon/flags.ts";
import { parseOptions } from "../../src/daemon/options.ts";
import { run, stdoutOf } from "../../src/playground/child.ts";
import { PROGRAM_ENV } from "../support/environment.ts";
import { executable } from "../support/executable.ts";
import { scratchDir } from "../support/scratch.ts";
import { PAGES, tokensIn } from "./markdown.ts";

const commands = commandsBelow(await loadProgram());

const callsIn = (script) => script.split("\n").filter((line) => line.startsWith("clustercontroller "));

/** The arguments that a shell would pass. It finds no program, so nothing else in the line runs. */
async function argumentsOf(line) {
  const cwd = scratchDir();
  const script = `PATH=/nonexistent; clustercontroller() { printf '%s\\n' "$@" > arguments; }; ${line}`;
  await run(["sh", "-c", script], { cwd });
  return readFileSync(join(cwd, "arguments"), "utf8").trimEnd().split("\n");
}

/** Throws what the executable would say of these arguments, and runs no command. */
async function parse(args) {
  if (args[0].startsWith("-")) {
    const daemon = addDaemonFlags(new Command().exitOverride()).parse(args, { from: "user" });
    parseOptions(new Flags(daemon.opts()), false);
    return;
  }
  const program = await loadProgram();
  for (const command of commandsBelow(program).filter(({ commands }) => commands.length === 0)) {
    command.allowExcessArguments(false).action(() => {
      const hasSelector = command.registeredArguments[0]?.name() === "SELECTOR" && !command.opts().labels;
      if (hasSelector && command.args.length > 0) compileSelector({ clusterSelector: command.args[0] });
    });
  }
  await program.parseAsync(args, { from: "user" });
}

async function refusalsOf(lines) {
  const refusals = [];
  for (const line of lines)
    await parse(await argumentsOf(line)).catch(({ message }) => refusals.push(`${line}: ${message}`));
  return refusals;
}

test.for(commands.map((command) => [wordsOf(command), command]))(
  "the help of %s has an example of it, and each parses",
  async ([words, command]) => {
    const examples = callsIn(examplesIn(helpOf(command)));
    expect(examples.join("\n")).toContain(`clustercontroller ${words}`);
    expect(await refusalsOf(examples)).toEqual([]);
  },
);

test("the overview has an example of the daemon, and each parses", async () => {
  const help = await stdoutOf([process.execPath, executable(), "--help"], { env: PROGRAM_ENV });
  const examples = callsIn(examplesIn(help));
  expect(examples.join("\n")).toContain("clustercontroller -");
  expect(await refusalsOf(examples)).toEqual([]);
});

test("every command line in the docs parses", async () => {
  const written = PAGES.filter((page) => !page.startsWith("docs/reference/"));
  const scripts = written.flatMap((page) => tokensIn(page, "code")).filter(({ lang }) => lang === "sh");
  const lines = scripts.flatMap(({ text }) => callsIn(text));
  expect(lines.length).toBeGreaterThan(20);
  expect(await refusalsOf(lines)).toEqual([]);
});

test("a wrong flag, value or selector in an example would be noticed", async () => {
  const wrong = ["token list --all", "retry x --wait-timeout 30", "tree '.*'", "tree eu us", "-n paris -k config"];
  expect(await refusalsOf(wrong.map((args) => `clustercontroller ${args}`))).toHaveLength(wrong.length);
});

test("a default that the help shows for a duration can be typed", () => {
  const defaults = commands.flatMap((command) =>
    command.options
      .filter(({ flags, defaultValue }) => flags.includes("<duration>") && defaultValue !== undefined)
      .map((option) => `${wordsOf(command)} ${option.long} ${option.defaultValueDescription ?? option.defaultValue}`),
  );
  expect(defaults).toContain("get --timeout 30s");
  expect(defaults.filter((shown) => /\d$/.test(shown))).toEqual([]);
});
