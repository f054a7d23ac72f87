/** One process of another program, from its start to its end or its limit. program.ts is the way to it. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { formatDuration } from "./duration.ts";
import { codeOf } from "./errors.ts";
import { watchMemory } from "./program-memory.ts";

export const MIB = 1024 * 1024;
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

/** With `withStderr`, the result is both streams. */
export type RunOptions = ProgramOptions & { withStderr?: boolean };

export class ProgramError extends Error {}

/** Also for one that is too old. */
export class ProgramMissing extends ProgramError {
  constructor(name: string, old?: { version: string; oldest: string }) {
    super(
      old
        ? `${name} ${old.version} is too old: it must be ${old.oldest} or later`
        : `${name} is not installed: no directory of the daemon's PATH has it`,
    );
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

export function supervise(
  name: string,
  command: string[],
  limits: ProgramLimits,
  options: RunOptions,
): Promise<Buffer> {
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
    // By its code alone: Node's message would quote the argument or variable that it refuses.
    const cannotStart = (error: unknown): void => reject(new ProgramFailed(name, `${codeOf(error)} at its start`, ""));
    let child: ChildProcessWithoutNullStreams;
    try {
      child = spawn(file, args, { cwd: directory, env, detached: true }).on("error", cannotStart);
    } catch (error) {
      return cannotStart(error);
    }
    const { pid } = child;
    if (pid === undefined) return;
    let stopped: { why: unknown } | undefined;
    const killGroup = (): void => {
      try {
        process.kill(-pid, "SIGKILL");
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
    const unwatch = watchMemory(pid, limits.memoryBytes, () => exceed("memory"));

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

    child.on("exit", killGroup);
    child.on("close", (status, killer) => {
      clearTimeout(timer);
      unwatch();
      signal.removeEventListener("abort", abort);
      if (stopped) reject(stopped.why);
      else if (status === 0) resolve(Buffer.concat(options.withStderr ? [...output, Buffer.from(stderr)] : output));
      else if (OUT_OF_MEMORY.test(stderr)) reject(new ProgramOverLimit(name, "memory", limits));
      else reject(new ProgramFailed(name, status ?? killer ?? "no status", stderr));
    });
  });
}

/** How Go and git say that the kernel refused them memory. */
const OUT_OF_MEMORY = /^fatal(?: error)?: (?:runtime: )?(?:out of memory|cannot allocate memory)/im;
