/** Keeps looking at one remote source, beside whatever uses it. */
import { DEFAULT_INTERVAL_SECONDS } from "../../api/delivery-source.ts";
import { sleep } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { backoffMs } from "../../runtime/retry.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { InvalidSource } from "../revision/errors.ts";
import type { Fetched, RemoteSource } from "./ports.ts";
import { faultOf } from "./remote.ts";
import type { Turns } from "./turns.ts";

const FIRST_RETRY_MS = 5000;
/** Faults that the same version may not have the next time. */
const PASSING: readonly InvalidSource["reason"][] = ["SourceUnavailable", "MissingProgram"];

/** "Unchanged" since the last that was Fetched. */
export type Finding = Fetched | InvalidSource | "Unchanged";

export interface PollingOptions {
  runtime: Runtime;
  turns: Turns;
  tell(finding: Finding): void;
}

export class Polling {
  readonly #source: RemoteSource;
  readonly #options: PollingOptions;
  #nap = new AbortController();
  #known: { version: string; fault?: InvalidSource } | undefined;

  /** It looks at once, and tells nothing once the runtime's signal has aborted. */
  constructor(source: RemoteSource, options: PollingOptions) {
    this.#source = source;
    this.#options = options;
    options.runtime.signal.addEventListener("abort", () => this.lookNow(), { once: true });
    void this.#run();
  }

  lookNow(): void {
    this.#nap.abort();
  }

  async #run(): Promise<void> {
    const { runtime, turns, tell } = this.#options;
    const intervalMs = (this.#source.intervalSeconds ?? DEFAULT_INTERVAL_SECONDS) * 1000;
    let failures = 0;
    while (!runtime.signal.aborted) {
      this.#nap = new AbortController();
      const finding = await turns(() => this.#poll()).catch(asFault);
      if (runtime.signal.aborted) return;
      tell(finding);
      failures = finding instanceof InvalidSource && PASSING.includes(finding.reason) ? failures + 1 : 0;
      const retryMs = backoffMs(failures, { firstMs: FIRST_RETRY_MS, capMs: intervalMs }, runtime.random);
      await sleep(runtime.clock, failures > 0 ? retryMs : intervalMs, this.#nap.signal);
    }
  }

  async #poll(): Promise<Finding> {
    this.#options.runtime.signal.throwIfAborted();
    const version = await this.#source.look();
    if (version === this.#known?.version) return this.#known.fault ?? "Unchanged";
    this.#known = undefined;
    try {
      const fetched = await this.#source.fetch(version);
      this.#known = { version };
      return fetched;
    } catch (error) {
      const fault = asFault(error);
      if (!PASSING.includes(fault.reason)) this.#known = { version, fault };
      return fault;
    }
  }
}

function asFault(error: unknown): InvalidSource {
  return faultOf(error) ?? new InvalidSource(messageOf(error), "SourceUnavailable");
}
