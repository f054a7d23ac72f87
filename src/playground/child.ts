import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { sleep, systemClock } from "../runtime/clock.ts";
import { FatalError } from "../runtime/errors.ts";

/**
 * No handler of ours runs after kill -9, so each program gets a watchdog: a shell that reads a pipe which only we
 * hold. However we end, the kernel closes that pipe, and the watchdog kills its process group. `exec` leaves the
 * program itself as our child, with its own pid and exit code.
 */
const WATCHDOG = '(read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-';

const POLL_MS = 25;
const START_TIMEOUT_MS = 120_000;
const STOP_GRACE_MS = 10_000;
const LOG_TAIL_LINES = 15;

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface Output extends Exit {
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  input?: string;
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  signal?: AbortSignal;
  /** Shows the output as it comes, rather than collecting it. */
  inherit?: boolean;
}

type Stdio = "ignore" | "inherit" | "pipe" | number;

function spawnTethered(
  command: readonly string[],
  stdio: [Stdio, Stdio, Stdio],
  { env, cwd }: Pick<RunOptions, "env" | "cwd">,
): { child: ChildProcess; exited: Promise<Exit> } {
  // Detached, it leads its own process group: the watchdog's kill stops there, and Ctrl-C reaches only us.
  const child = spawn("/bin/sh", ["-c", WATCHDOG, "sh", ...command], {
    stdio: [...stdio, "pipe"],
    detached: true,
    env,
    cwd,
  });
  const exited = new Promise<Exit>((resolve, reject) => {
    child.once("error", reject);
    child.once("exit", () => child.stdio[3]?.destroy());
    child.once("close", (code, signal) => resolve({ code, signal }));
  });
  return { child, exited };
}

/** Runs a program to its end. Any exit code is a result; only an abort or a failure to spawn rejects. */
export async function run(command: readonly string[], options: RunOptions = {}): Promise<Output> {
  options.signal?.throwIfAborted();
  const out = options.inherit ? "inherit" : "pipe";
  const { child, exited } = spawnTethered(
    command,
    [options.input === undefined ? "ignore" : "pipe", out, out],
    options,
  );
  const text = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream]?.setEncoding("utf8").on("data", (chunk: string) => {
      text[stream] += chunk;
    });
  }
  // A program may exit without reading its input, and then its exit code tells more than our EPIPE.
  child.stdin?.on("error", () => {}).end(options.input);
  const kill = (): void => void child.kill("SIGKILL");
  options.signal?.addEventListener("abort", kill);
  const exit = await exited.finally(() => options.signal?.removeEventListener("abort", kill));
  options.signal?.throwIfAborted();
  return { ...exit, ...text };
}

/** Runs a program that must succeed, and gives its stdout. */
export async function stdoutOf(command: readonly string[], options: RunOptions = {}): Promise<string> {
  const output = await run(command, options);
  if (output.code === 0) return output.stdout;
  throw new FatalError(`${command.join(" ")} ${describeExit(output)}:\n${tail(output.stderr || output.stdout)}`);
}

export function describeExit({ code, signal }: Exit): string {
  return signal ? `was ended by ${signal}` : `exited with code ${code}`;
}

function tail(text: string): string {
  return text.trimEnd().split("\n").slice(-LOG_TAIL_LINES).join("\n");
}

/** A long-running program that cannot outlive this process. Its output is appended to a file. */
export class Child {
  readonly name: string;
  readonly exited: Promise<Exit>;
  readonly #process: ChildProcess;
  readonly #logFile: string;

  constructor(name: string, command: readonly string[], options: { logFile: string; env?: NodeJS.ProcessEnv }) {
    this.name = name;
    this.#logFile = options.logFile;
    const log = openSync(options.logFile, "a", 0o600);
    try {
      const { child, exited } = spawnTethered(command, ["ignore", log, log], options);
      this.#process = child;
      this.exited = exited.catch(() => ({ code: child.exitCode, signal: null }));
    } finally {
      closeSync(log);
    }
  }

  get pid(): number {
    if (this.#process.pid === undefined) throw new FatalError(`${this.name} could not be spawned`);
    return this.#process.pid;
  }

  /** Undefined while it runs. */
  get exit(): Exit | undefined {
    const { exitCode: code, signalCode: signal } = this.#process;
    return code === null && signal === null ? undefined : { code, signal };
  }

  signal(signal: NodeJS.Signals): void {
    this.#process.kill(signal);
  }

  /** Sends the signal and waits for the end. One that lingers is killed. */
  async stop(signal: NodeJS.Signals): Promise<Exit> {
    this.signal(signal);
    const cancel = systemClock.after(STOP_GRACE_MS, () => this.signal("SIGKILL"));
    return await this.exited.finally(cancel);
  }

  /** Polls until the probe passes. If the program ends or takes too long, the error has the end of its log. */
  async until(probe: () => boolean | Promise<boolean>, signal: AbortSignal, pollMs = POLL_MS): Promise<void> {
    const deadlineMs = systemClock.monotonicMs() + START_TIMEOUT_MS;
    while (!(await probe())) {
      signal.throwIfAborted();
      if (this.exit) throw this.failure(`${describeExit(this.exit)} before it was ready`);
      if (systemClock.monotonicMs() > deadlineMs) throw this.failure(`is not ready after ${START_TIMEOUT_MS / 1000} s`);
      await sleep(systemClock, pollMs, signal);
    }
  }

  failure(what: string): FatalError {
    return new FatalError(`${this.name} ${what}; its log ends:\n${tail(readFileSync(this.#logFile, "utf8"))}`);
  }
}
