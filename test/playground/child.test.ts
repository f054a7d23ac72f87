import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { Child, run, stdoutOf } from "../../src/playground/child.ts";
import { PROGRAM_ENV } from "../support/environment.ts";
import { eventually } from "../support/eventually.ts";
import { CHECKOUT } from "../support/executable.ts";
import { processesNaming } from "../support/processes.ts";
import { scratchDir } from "../support/scratch.ts";

const { signal } = new AbortController();

/** Ignores every polite signal, and has a child of its own. The marker finds both. */
const stubborn = (marker) => ["sh", "-c", `trap "" INT TERM HUP; sh -c 'sleep 600; :' "$0-inner" & wait`, marker];

const OWNER = `
  import { Child } from "./src/playground/child.ts";
  new Child("stubborn", JSON.parse(process.env.COMMAND), { logFile: process.env.LOG });
  process.stdin.on("data", () => { throw new Error("crash"); });`;
// Bundled once, since tsx would take most of each test's time to start.
const { outputFiles } = await build({
  stdin: { contents: OWNER, resolveDir: CHECKOUT },
  bundle: true,
  format: "esm",
  platform: "node",
  write: false,
});

test.for(["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL", "a crash"])(
  "a child and its own children end when their owner meets %s",
  async (ending) => {
    const dir = scratchDir();
    const owner = spawn(process.execPath, ["--input-type=module", "--eval", outputFiles[0].text], {
      env: { ...PROGRAM_ENV, COMMAND: JSON.stringify(stubborn(dir)), LOG: join(dir, "log") },
    });
    onTestFinished(() => void owner.kill("SIGKILL"));
    await eventually(async () => expect(await processesNaming(`${dir}-inner`)).toHaveLength(1));

    if (ending === "a crash") owner.stdin.write("now");
    else owner.kill(ending);
    await once(owner, "exit");
    await eventually(async () => expect(await processesNaming(dir)).toEqual([]));
  },
);

test("a child that ends before it is ready is reported with the end of its log", async () => {
  const child = new Child("server", ["sh", "-c", "echo port in use >&2; exit 3"], {
    logFile: join(scratchDir(), "log"),
  });
  await expect(child.until(() => false, signal)).rejects.toThrow(
    "server exited with code 3 before it was ready; its log ends:\nport in use",
  );
});

test("arguments and input reach a program as they are", async () => {
  const word = `$(echo no) "a b" * '`;
  expect(await stdoutOf(["sh", "-c", 'printf %s "$0"; cat', word], { input: "é\n" })).toBe(`${word}é\n`);
});

test("a program that does not exist is named", async () => {
  await expect(stdoutOf([join(scratchDir(), "absent")])).rejects.toThrow(/absent exited with code 127/);
});

test("an abort kills a running program", async () => {
  const dir = scratchDir();
  const stop = new AbortController();
  const running = run(stubborn(dir), { signal: stop.signal });
  await eventually(async () => expect(await processesNaming(`${dir}-inner`)).toHaveLength(1));
  stop.abort(new Error("enough"));
  await expect(running).rejects.toThrow("enough");
  await eventually(async () => expect(await processesNaming(dir)).toEqual([]));
});
