import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { type Clock, sleep } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Logger } from "../runtime/log.ts";
import type { Phase } from "./phase.ts";

/** EX_CONFIG. A crash also exits 1, and the unit must tell the two apart, to restart only after the crash. */
export const EXIT_DO_NOT_RESTART = 78;

const NOTIFY_TIMEOUT_MS = 10_000;
const MAX_STATUS_LENGTH = 1000;
/** So that one lost or late ping ends nothing. */
const PINGS_PER_WATCHDOG_PERIOD = 3;

const NOTICES: Record<Phase, readonly string[]> = {
  starting: ["STATUS=Starting"],
  standby: ["READY=1", "STATUS=Standing by for the leader"],
  active: ["READY=1", "STATUS=Active"],
  stopping: ["STOPPING=1", "STATUS=Stopping"],
};

/** Each credential stands in for the first of its flags, unless one of them is set. */
const CREDENTIALS = {
  "join-token": ["joinTokenFile", "joinToken"],
  kubeconfig: ["kubeConfig", "kubeconfig"],
} as const;

/** The flags, with the files that the unit's `LoadCredential` lines found. */
export function withCredentials(values: Record<string, unknown>, env: NodeJS.ProcessEnv): Record<string, unknown> {
  const completed = { ...values };
  if (!env.CREDENTIALS_DIRECTORY) return completed;
  for (const [name, flags] of Object.entries(CREDENTIALS)) {
    const path = join(env.CREDENTIALS_DIRECTORY, name);
    if (flags.some((flag) => values[flag]) || !existsSync(path)) continue;
    if (readFileSync(path, "utf8").trim()) completed[flags[0]] = path;
  }
  return completed;
}

/** Tells systemd how the daemon is doing, and feeds its watchdog for as long as the event loop turns. */
export class Notifier {
  readonly #env: NodeJS.ProcessEnv;
  readonly #log: Logger;
  readonly #closing = new AbortController();
  #sent: Promise<void> = Promise.resolve();
  #isFailing = false;

  private constructor(env: NodeJS.ProcessEnv, log: Logger) {
    this.#env = env;
    this.#log = log;
  }

  /** Undefined unless systemd is listening. */
  static start(env: NodeJS.ProcessEnv, clock: Clock, log: Logger): Notifier | undefined {
    if (!env.NOTIFY_SOCKET) return undefined;
    const notifier = new Notifier(env, log);
    const periodMs = Number(env.WATCHDOG_USEC) / 1000;
    if (periodMs > 0) void notifier.#feedWatchdog(clock, periodMs / PINGS_PER_WATCHDOG_PERIOD);
    notifier.report("starting");
    return notifier;
  }

  report(phase: Phase): void {
    void this.#send(NOTICES[phase]);
  }

  /** Leaves the cause where `systemctl status` shows it. */
  reportFailure(error: unknown): void {
    // A line break would start another assignment.
    const cause = messageOf(error).replace(/\p{Cc}+/gu, " ");
    void this.#send([`STATUS=${cause.slice(0, MAX_STATUS_LENGTH)}`]);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#sent;
  }

  async #feedWatchdog(clock: Clock, intervalMs: number): Promise<void> {
    const { signal } = this.#closing;
    await sleep(clock, intervalMs, signal);
    while (!signal.aborted) await Promise.all([this.#send(["WATCHDOG=1"]), sleep(clock, intervalMs, signal)]);
  }

  /** One at a time, so that they arrive in order. It never rejects. */
  #send(assignments: readonly string[]): Promise<void> {
    this.#sent = this.#sent.then(async () => {
      try {
        await promisify(execFile)("systemd-notify", assignments, { env: this.#env, timeout: NOTIFY_TIMEOUT_MS });
        this.#isFailing = false;
      } catch (error) {
        if (!this.#isFailing) this.#log.warn({ cause: messageOf(error) }, "cannot notify systemd");
        this.#isFailing = true;
      }
    });
    return this.#sent;
  }
}
