/** Running another program, such as git or Helm, on input that we cannot trust to be small or to end. */
import { spawn } from "node:child_process";
import { constants } from "node:fs";
import { access, mkdtemp, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import pLimit from "p-limit";
import { formatDuration } from "./duration.ts";
import { watchMemory } from "./program-memory.ts";

const MIB = 1024 * 1024;
export const MAX_PROGRAMS_AT_ONCE = 4;
/** So much of the start of what a program says on stderr is kept, and as much of the end. */
const STDERR_CHARS = 16 * 1024;

export interface ProgramLimits {
  /** Counted from its start, not from the wait for a turn. */
  timeMs: number;
  /** Of it and all that it starts. */
  memoryBytes: number;
  outputBytes: number;
}
export const DEFAULT_LIMITS: ProgramLimits = { timeMs: 120_000, memoryBytes: 256 * MIB, outputBytes: 64 * MIB };

export interface ProgramOptions {
  /** From `withClosedDirectory`. It is the working directory, HOME and TMPDIR. */
  directory: string;
  /** Of the daemon's own environment, only PATH is passed on. */
  env?: Record<string, string> | undefined;
  input?: string | Uint8Array | undefined;
  limits?: Partial<ProgramLimits> | undefined;
  signal: AbortSignal;
  /** For one that mostly waits, and whose caller bounds how many there are. It takes no turn from the others. */
  outOfTurn?: boolean | undefined;
}

export class ProgramError extends Error {}

export class ProgramMissing extends ProgramError {
  constructor(name: string) {
    super(`${name} is not installed: no directory of the daemon's PATH has it`);
  }
}

/** `stderr` may quote the program's input, so it is not in the message. */
export class ProgramFailed extends ProgramError {
  readonly stderr: string;

  constructor(name: string, end: number | string, stderr: string) {
    super(`${name} ended with ${typeof end === "number" ? `status ${end}` : end}`);
    this.stderr = stderr;
  }
}

export class ProgramOverLimit extends ProgramError {
  readonly limit: "time" | "memory" | "output";

  constructor(name: string, limit: ProgramOverLimit["limit"], { timeMs, memoryBytes, outputBytes }: ProgramLimits) {
    const excess = {
      time: `ran for longer than ${formatDuration(timeMs)}`,
      memory: `asked for more than ${Math.round(memoryBytes / MIB)} MiB of memory`,
      output: `wrote more than ${Math.round(outputBytes / MIB)} MiB`,
    };
    super(`${name} was stopped: it ${excess[limit]}`);
    this.limit = limit;
  }
}

/** A directory that only this user can enter, and that is gone afterwards. */
export async function withClosedDirectory<T>(work: (directory: string) => Promise<T>): Promise<T> {
  const directory = await mkdtemp(join(tmpdir(), "clustercontroller-"));
  try {
    return await work(directory);
  } finally {
    await rm(directory, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** Where PATH has it. A relative entry would name the working directory, which holds what others wrote. */
export async function findProgram(name: string): Promise<string | undefined> {
  for (const folder of (process.env.PATH ?? "").split(delimiter).filter(isAbsolute)) {
    const path = join(folder, name);
    const runs = await access(path, constants.X_OK).then(
      async () => (await stat(path)).isFile(),
      () => false,
    );
    if (runs) return path;
  }
  return undefined;
}

const inTurn = pLimit(MAX_PROGRAMS_AT_ONCE);

/** What it wrote to stdout. Throws a ProgramError or the signal's reason, and only once the program has ended. */
export async function runProgram(name: string, args: readonly string[], options: ProgramOptions): Promise<Buffer> {
  const path = await findProgram(name);
  if (!path) throw new ProgramMissing(name);
  const limits = { ...DEFAULT_LIMITS, ...options.limits };
  const command = [...(await restraints(limits)), path, ...args];
  const run = (): Promise<Buffer> => supervise(name, command, limits, options);
  return options.outOfTurn ? run() : inTurn(run);
}

/**
 * What the kernel holds it to while this process is busy or dead, where util-linux is installed. RLIMIT_DATA counts
 * reserved stacks and lets one huge Go allocation through, so it only backs up the watch on resident memory.
 */
async function restraints({ memoryBytes }: ProgramLimits): Promise<string[]> {
  const [setpriv, prlimit] = await Promise.all([findProgram("setpriv"), findProgram("prlimit")]);
  return [
    ...(prlimit ? [prlimit, `--data=${memoryBytes + 256 * MIB}`, "--core=0", "--"] : []),
    // BusyBox has a setpriv without this option, and no prlimit.
    ...(prlimit && setpriv ? [setpriv, "--pdeathsig=KILL", "--"] : []),
  ];
}

function supervise(name: string, command: string[], limits: ProgramLimits, options: ProgramOptions): Promise<Buffer> {
  const { directory, signal } = options;
  signal.throwIfAborted();
  const [file = "", ...args] = command;
  const env = {
    PATH: process.env.PATH ?? "",
    HOME: directory,
    TMPDIR: directory,
    LC_ALL: "C",
    // Go then collects garbage before it comes near the limit.
    GOMEMLIMIT: String(Math.floor(limits.memoryBytes * 0.6)),
    ...options.env,
  };
  return new Promise((resolve, reject) => {
    const child = spawn(file, args, { cwd: directory, env, detached: true });
    let stopped: { why: unknown } | undefined;
    const killGroup = (): void => {
      try {
        if (child.pid) process.kill(-child.pid, "SIGKILL");
      } catch {
        // All of it has ended already.
      }
    };
    const stop = (why: unknown): void => {
      stopped ??= { why };
      killGroup();
      // A process that has left the group could hold these open for ever.
      child.stdout.destroy();
      child.stderr.destroy();
    };
    const exceed = (limit: ProgramOverLimit["limit"]): void => stop(new ProgramOverLimit(name, limit, limits));
    const abort = (): void => stop(signal.reason);
    signal.addEventListener("abort", abort);
    const timer = setTimeout(exceed, limits.timeMs, "time");
    const unwatch = child.pid ? watchMemory(child.pid, limits.memoryBytes, () => exceed("memory")) : undefined;

    const output: Buffer[] = [];
    let outputBytes = 0;
    child.stdout.on("data", (chunk: Buffer) => {
      outputBytes += chunk.length;
      if (outputBytes > limits.outputBytes) exceed("output");
      else output.push(chunk);
    });
    let stderr = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      stderr += text;
      if (stderr.length > 2 * STDERR_CHARS) stderr = stderr.slice(0, STDERR_CHARS) + stderr.slice(-STDERR_CHARS);
    });
    // A program need not read its input.
    child.stdin.on("error", () => {}).end(options.input);

    child.on("error", (error) => stop(new ProgramFailed(name, error.message, "")));
    child.on("exit", killGroup);
    child.on("close", (status, killer) => {
      clearTimeout(timer);
      unwatch?.();
      signal.removeEventListener("abort", abort);
      if (stopped) reject(stopped.why);
      else if (status === 0) resolve(Buffer.concat(output));
      else if (OUT_OF_MEMORY.test(stderr)) reject(new ProgramOverLimit(name, "memory", limits));
      else reject(new ProgramFailed(name, status ?? killer ?? "no status", stderr));
    });
  });
}

/** How Go and git say that the kernel refused them memory. */
const OUT_OF_MEMORY = /^fatal(?: error)?: (?:runtime: )?(?:out of memory|cannot allocate memory)/im;
