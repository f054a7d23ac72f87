import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { FatalError } from "../runtime/errors.ts";
import { Child, type Exit } from "./child.ts";

interface DaemonProcessOptions {
  name: string;
  /** The path of bin/clustercontroller. */
  executable: string;
  /** For its log. */
  dir: string;
  flags: string[];
  env: NodeJS.ProcessEnv;
  /** Where it listens for children, if it does. */
  address: string | undefined;
  signal: AbortSignal;
}

export interface LogRecord {
  msg?: string;
  [field: string]: unknown;
}

/** A real daemon that can be stopped and started again. */
export class DaemonProcess {
  readonly name: string;
  readonly address: string | undefined;
  readonly logFile: string;
  /** A change to these takes effect at the next start. */
  executable: string;
  flags: string[];
  env: NodeJS.ProcessEnv;
  readonly #signal: AbortSignal;
  #child: Child | undefined;
  /** Where the present process began to write in the log. */
  #logOffset = 0;

  constructor(options: DaemonProcessOptions) {
    this.name = options.name;
    this.address = options.address;
    this.logFile = join(options.dir, "daemon.log");
    this.flags = options.flags;
    this.env = options.env;
    this.executable = options.executable;
    this.#signal = options.signal;
    mkdirSync(options.dir, { recursive: true, mode: 0o700 });
    writeFileSync(this.logFile, "", { flag: "a", mode: 0o600 });
  }

  get pid(): number {
    return this.#started().pid;
  }

  /** How the latest process ended. Undefined while it runs. */
  get exit(): Exit | undefined {
    return this.#child?.exit;
  }

  get exited(): Promise<Exit> {
    return this.#started().exited;
  }

  /** Starts the process, and does not wait for it. */
  spawn(): void {
    this.#signal.throwIfAborted();
    if (this.#child && !this.#child.exit) throw new FatalError(`the daemon of ${this.name} is already running`);
    this.#logOffset = this.logs().length;
    const command = [process.execPath, this.executable, "--log-format=json", ...this.flags];
    this.#child = new Child(`the daemon of ${this.name}`, command, { logFile: this.logFile, env: this.env });
  }

  /** Resolves once the latest process serves. A member has by then joined, and attached to a parent. */
  ready(): Promise<void> {
    return this.#started().until(() => this.logs().includes('"msg":"ready"', this.#logOffset), this.#signal);
  }

  async start(): Promise<void> {
    this.spawn();
    await this.ready();
  }

  /** Sends a signal, and does not wait. SIGSTOP makes a daemon hang with its links open. */
  kill(signal: NodeJS.Signals): void {
    this.#started().signal(signal);
  }

  /** Sends a signal, and waits for the end. */
  stop(signal: NodeJS.Signals = "SIGTERM"): Promise<Exit> {
    return this.#started().stop(signal);
  }

  async restart(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    await this.stop(signal);
    await this.start();
  }

  /** Restarts it on another release, with the same flags and state. */
  async restartOn(executable: string): Promise<void> {
    this.executable = executable;
    await this.restart();
  }

  /** All that it has written, over every start. */
  logs(): string {
    return readFileSync(this.logFile, "utf8");
  }

  /** The log, parsed. A line that is not JSON becomes the `msg` of a record. */
  records(): LogRecord[] {
    const lines = this.logs().split("\n").slice(0, -1);
    return lines.map((line) => {
      try {
        return { ...JSON.parse(line) };
      } catch {
        return { msg: line };
      }
    });
  }

  async close(): Promise<void> {
    await this.#child?.stop("SIGKILL");
  }

  #started(): Child {
    if (!this.#child) throw new FatalError(`the daemon of ${this.name} was never started`);
    return this.#child;
  }
}
