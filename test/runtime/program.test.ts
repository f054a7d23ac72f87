import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import {
  findProgram,
  MAX_PROGRAMS_AT_ONCE,
  ProgramFailed,
  ProgramMissing,
  ProgramOverLimit,
  runProgram,
  withClosedDirectory,
} from "../../src/runtime/program.ts";
import { sweepClosedDirectories } from "../../src/runtime/program-directory.ts";
import { isTooOld, versionIn } from "../../src/runtime/program-needs.ts";
import { eventually } from "../support/eventually.ts";
import { CHECKOUT } from "../support/executable.ts";
import { scratchDir } from "../support/scratch.ts";

const MIB = 1024 * 1024;
const DAY_MS = 24 * 3_600_000;

let tmp: string;
beforeEach(() => {
  tmp = scratchDir("tmp");
  vi.stubEnv("TMPDIR", tmp);
  return () => void vi.unstubAllEnvs();
});

const { signal } = new AbortController();
const run = (name: string, args: string[], options = {}) =>
  withClosedDirectory(async (directory) => String(await runProgram(name, args, { directory, signal, ...options })));
const sh = (script: string, options = {}) => run("sh", ["-c", script], options);
const failureOf = (running: Promise<unknown>) => running.then(expect.unreachable, (error) => error);

function install(name: string, script: string) {
  const directory = scratchDir("bin");
  writeFileSync(join(directory, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  vi.stubEnv("PATH", `${directory}:${process.env.PATH}`);
  return directory;
}

/** A file for a script to write a process ID in, and ways to follow that process. */
function pidFile() {
  const path = join(scratchDir("pid"), "pid");
  const written = () => eventually(() => expect(readFileSync(path, "utf8")).toMatch(/^\d+\n$/));
  const ended = async () => {
    const stat = `/proc/${readFileSync(path, "utf8").trim()}/stat`;
    // An orphan stays a zombie where the first process reaps none.
    await eventually(() => expect(existsSync(stat) ? readFileSync(stat, "utf8") : ") Z").toContain(") Z"));
  };
  return { path, written, ended };
}

describe("what a program gets", () => {
  test("its arguments stay text", async () => {
    const words = ["$(touch x)", "`id`", "a b", "", "; exit 1", "--help", "*", "'\"\n", "é"];
    expect(await run("printf", ["%s\\0", ...words])).toBe(words.map((word) => `${word}\0`).join(""));
  });

  test("its input arrives whole, and need not be read", async () => {
    const input = "é".repeat(MIB);
    expect((await run("cat", [], { input })) === input).toBe(true);
    expect(await run("true", [], { input })).toBe("");
  });

  test("of the daemon's environment, it has only PATH", async () => {
    vi.stubEnv("CLUSTERCONTROLLER_JOIN_TOKEN", "secret");
    const lines = (await run("env", [], { env: { GIVEN: "yes" } })).trim().split("\n");
    expect(lines.map((line) => line.split("=")[0]).sort()).toEqual(
      "GIVEN GOMEMLIMIT HOME LC_ALL PATH TMPDIR".split(" "),
    );
  });

  test("it works in a closed directory, which is its home and its /tmp", () =>
    withClosedDirectory(async (directory) => {
      const said = await runProgram("sh", ["-c", "echo $PWD $HOME $TMPDIR $(ls -A)"], { directory, signal });
      expect(String(said)).toBe(`${directory} ${directory} ${directory}\n`);
      expect(statSync(directory).mode & 0o777).toBe(0o700);
    }));
});

describe("a failure", () => {
  test("keeps both ends of a long complaint, and none of it in its message", async () => {
    const error = await failureOf(sh("{ echo first; yes | head -c 1000000; echo last; } >&2; exit 3"));
    expect(error).toBeInstanceOf(ProgramFailed);
    expect(error.message).toBe("sh ended with status 3");
    expect(error.stderr).toMatch(/^first\n[y\n]{1000,33000}last\n$/);
  });

  test("to start does not quote the value that was refused", async () => {
    const error = await failureOf(run("true", [], { env: { PASSWORD: "hunter2\0" } }));
    expect(error).toBeInstanceOf(ProgramFailed);
    expect(error.message).not.toContain("hunter2");
    await expect(runProgram("true", [], { directory: join(tmp, "gone"), signal })).rejects.toThrow(
      /ENOENT at its start/,
    );
  });

  test("names a program that is missing, and a relative entry of PATH does not count", async () => {
    vi.stubEnv("PATH", relative(process.cwd(), install("helm", "echo v4.0.0")));
    expect(await findProgram("helm")).toBeUndefined();
    await expect(run("helm", [])).rejects.toThrow(new ProgramMissing("helm"));
  });

  test("names a program that is too old, until it is upgraded", async () => {
    install("git", "echo git version 2.9.5");
    await expect(run("git", ["fetch"])).rejects.toThrow("git 2.9.5 is too old: it must be 2.32 or later");
    install("git", "echo git version 2.100.0");
    expect(await run("git", ["fetch"])).toContain("2.100.0");
  });

  test.for([
    ["helm", "v4.0.0+g99cd196", false],
    ["helm", "v3.19.0+g3d8990f", true],
    ["git", "git version 2.39.5 (Apple Git-154)", false],
    ["ssh", "OpenSSH_10.0p2 Debian-7, OpenSSL 3.5.1", false],
    ["ssh", "OpenSSH_7.4p1, OpenSSL 1.0.2k-fips", true],
    ["kustomize", "{Version:kustomize/v4.5.7 GitCommit:56d82a8}", true],
  ] as const)("%s that says %j is too old: %s", ([name, said, old]) => {
    expect(isTooOld(name, versionIn(said) ?? "")).toBe(old);
  });
});

describe("limits", () => {
  test("one that never ends is stopped", async () => {
    const error = await failureOf(sh("trap '' TERM; sleep 600", { limits: { timeMs: 100 } }));
    expect(error).toBeInstanceOf(ProgramOverLimit);
    expect(error.limit).toBe("time");
  });

  test("output may reach its limit, and no more", async () => {
    const limits = { outputBytes: MIB };
    expect(await run("head", [`-c${MIB}`, "/dev/zero"], { limits })).toHaveLength(MIB);
    await expect(run("yes", [], { limits })).rejects.toThrow("yes was stopped: it wrote more than 1 MiB");
  });

  test("memory counts over all that it starts", async () => {
    // Each tail holds 24 MB of a line that does not end.
    const script = "for n in 1 2 3; do { head -c 24000000 /dev/zero; sleep 600; } | tail -n1 & done; wait";
    await expect(sh(script, { limits: { memoryBytes: 48 * MIB } })).rejects.toThrow("more than 48 MiB of memory");
  });

  test("the kernel also bounds its memory, writes no core of it, and kills it before the daemon", async () => {
    const said = await sh("read line; ulimit -d; ulimit -c; cat /proc/$$/oom_score_adj", { input: "\n" });
    expect(said.split("\n")).toEqual([String(512 * 1024), "0", "1000", ""]);
  });

  test("only so many run at once, one that gives up leaves the queue, and one out of turn passes it", async () => {
    const stop = new AbortController();
    const pids = Array.from({ length: MAX_PROGRAMS_AT_ONCE }, pidFile);
    const running = pids.map(({ path }) => failureOf(sh(`echo $$ >${path}; exec sleep 600`, { signal: stop.signal })));
    for (const pid of pids) await pid.written();

    const mark = join(scratchDir("mark"), "mark");
    const impatient = new AbortController();
    const dropped = failureOf(sh(`echo dropped >>${mark}`, { signal: impatient.signal }));
    const queued = sh(`echo queued >>${mark}`);
    await sh(`echo passed >>${mark}`, { outOfTurn: true });
    impatient.abort("gave up");
    expect(await dropped).toBe("gave up");
    expect(readFileSync(mark, "utf8")).toBe("passed\n");

    stop.abort();
    await Promise.all([...running, queued]);
    expect(readFileSync(mark, "utf8")).toBe("passed\nqueued\n");
  });
});

describe("nothing is left", () => {
  test("an abort kills the program's children too", async () => {
    const [child, stop] = [pidFile(), new AbortController()];
    const running = failureOf(sh(`sleep 600 & echo $! >${child.path}; wait`, { signal: stop.signal }));
    await child.written();
    stop.abort("enough");
    expect(await running).toBe("enough");
    await child.ended();
    expect(readdirSync(tmp)).toEqual([]);
  });

  test("a child ends with the program that succeeded", async () => {
    const child = pidFile();
    expect(await sh(`sleep 600 & echo $! >${child.path}; echo done`)).toBe("done\n");
    await child.ended();
  });

  test("the directory goes after success and failure, but not what a link in it leads to", async () => {
    const outside = scratchDir("outside");
    writeFileSync(join(outside, "kept"), "");
    await sh(`mkdir -p a/b; touch a/b/c; ln -s ${outside} link`);
    await failureOf(sh("touch key; exit 1"));
    expect([readdirSync(tmp), readdirSync(outside)]).toEqual([[], ["kept"]]);
  });

  test("a temporary directory that cannot be written is named", async () => {
    vi.stubEnv("TMPDIR", join(tmp, "none"));
    await expect(sh("true")).rejects.toThrow(`cannot make a directory in ${tmp}/none (ENOENT); set TMPDIR`);
  });

  test("after kill -9 the program ends, and a sweep takes its directory, but not while its owner lives", async () => {
    const program = pidFile();
    const script = `
      import { runProgram, withClosedDirectory } from "./src/runtime/program.ts";
      const args = ["-c", "touch key; echo $$ >${program.path}; exec sleep 600"];
      await withClosedDirectory((directory) => runProgram("sh", args, { directory, signal: new AbortController().signal }));`;
    const env = { ...process.env, TSX_DISABLE_CACHE: "1" };
    const owner = spawn(process.execPath, ["--import=tsx", "--input-type=module", "-e", script], {
      cwd: CHECKOUT,
      env,
    });
    onTestFinished(() => void owner.kill("SIGKILL"));
    await program.written();
    const ours = () => readdirSync(tmp).filter((name) => name.startsWith("clustercontroller-"));

    owner.kill("SIGSTOP");
    await sweepClosedDirectories(Date.now() + 2 * DAY_MS);
    expect(ours().map((name) => readdirSync(join(tmp, name, "work")))).toEqual([["key"]]);

    owner.kill("SIGKILL");
    await once(owner, "exit");
    await program.ended();
    await sweepClosedDirectories(Date.now());
    expect(ours()).toEqual([]);
  });

  test("a sweep takes a directory that names no owner after a day, and never one that is not ours", async () => {
    const outside = scratchDir("outside");
    mkdirSync(join(outside, "work"));
    for (const name of ["clustercontroller-run-old", "clustercontroller-other"]) mkdirSync(join(tmp, name));
    symlinkSync(outside, join(tmp, "clustercontroller-run-link"));
    await sweepClosedDirectories(Date.now());
    expect(readdirSync(tmp)).toHaveLength(3);
    await sweepClosedDirectories(Date.now() + 2 * DAY_MS);
    expect(readdirSync(tmp).sort()).toEqual(["clustercontroller-other", "clustercontroller-run-link"]);
    expect(readdirSync(outside)).toEqual(["work"]);
  });
});
