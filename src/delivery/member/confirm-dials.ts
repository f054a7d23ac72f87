import { Scope } from "../../kube/scope.ts";
import { Alarm } from "../../runtime/alarm.ts";
import type { Clock } from "../../runtime/clock.ts";
import type { MemberPorts } from "./ports.ts";

/** The pause after a dial that nobody answered is a quarter of the silence so far, within these bounds. */
const REDIAL = { leastMs: 1000, mostMs: 30_000 };

/** Dials the parents afresh when it is asked to, in the background, and knows for how long none has answered. */
export class Dials {
  readonly #ports: MemberPorts;
  readonly #clock: Clock;
  readonly #scope: Scope;
  readonly #alarm: Alarm;
  readonly #onResult: () => void;
  #isDialling = false;
  #silentSinceMs: number | undefined;
  #last: { isAnswered: boolean; fromMs: number; untilMs: number } | undefined;

  /** `silentMs` is what was counted before a restart. */
  constructor(ports: MemberPorts, onResult: () => void, silentMs = 0) {
    this.#ports = ports;
    this.#clock = ports.runtime.clock;
    this.#scope = new Scope(ports.runtime.signal);
    this.#alarm = new Alarm(this.#clock, this.#scope.signal, () => void this.#dial());
    this.#onResult = onResult;
    if (silentMs > 0) this.#silentSinceMs = this.#clock.monotonicMs() - silentMs;
  }

  /** When the last dial began and ended, if it was answered. */
  get answered(): { fromMs: number; untilMs: number } | undefined {
    return this.#last?.isAnswered ? this.#last : undefined;
  }

  /** For how long dials had gone unanswered when the last one ended. Undefined unless that one did. */
  get silentMs(): number | undefined {
    return this.#last && this.#silentSinceMs !== undefined ? this.#last.untilMs - this.#silentSinceMs : undefined;
  }

  /** A dial that is under way stands for this one. */
  within(delayMs: number): void {
    if (!this.#isDialling) this.#alarm.within(Math.max(0, delayMs));
  }

  /** As soon as the pause after an unanswered dial allows, and once more when the silence has lasted `limitMs`. */
  soon(limitMs = Number.POSITIVE_INFINITY): void {
    const { silentMs } = this;
    const pauseMs = Math.min(REDIAL.mostMs, (silentMs ?? 0) / 4, limitMs - (silentMs ?? 0));
    const dueMs = this.#last && silentMs !== undefined ? this.#last.untilMs + Math.max(REDIAL.leastMs, pauseMs) : 0;
    this.within(dueMs - this.#clock.monotonicMs());
  }

  close(): void {
    this.#scope.abort();
  }

  async #dial(): Promise<void> {
    const { signal } = this.#scope;
    const fromMs = this.#clock.monotonicMs();
    this.#isDialling = true;
    const isAnswered = await this.#ports.lifeline.dial(signal);
    this.#isDialling = false;
    if (signal.aborted) return;
    this.#last = { isAnswered, fromMs, untilMs: this.#clock.monotonicMs() };
    this.#silentSinceMs = isAnswered ? undefined : (this.#silentSinceMs ?? fromMs);
    this.#onResult();
  }
}
