// Checks .github/workflows with actionlint, and the shell in them with ShellCheck.
import { readdirSync } from "node:fs";
import { run } from "../src/playground/child.ts";
import { tool } from "../test/support/tools.ts";

const files = readdirSync(".github/workflows").map((file) => `.github/workflows/${file}`);
const command = [await tool("actionlint"), `-shellcheck=${await tool("shellcheck")}`, ...files];
process.exitCode = (await run(command, { inherit: true })).code ?? 1;
