import { Alarm } from "../../runtime/alarm.ts";
import { entry } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { ANSWERS_PER_QUESTION } from "../stored-answers.ts";
import type { Ledger } from "./ledger.ts";
import type { Stub } from "./ledger-entries.ts";

const DELAY = { firstMs: 2000, capMs: 30 * 60_000 };

/** Those of the answers that their origin has stored. Throws if it does not say. */
type StoredAmong = (origin: string, answers: readonly Stub[]) => Promise<Stub[]>;

/** Drops from the ledger the large bodies that their origins have stored. While there are none it asks nothing. */
export function pruneStoredAnswers(ledger: Ledger, storedAmong: StoredAmong, runtime: Runtime): void {
  const pruners = new Map<string, Pruner>();
  const wake = (origin: string): void =>
    entry(pruners, origin, () => new Pruner(origin, ledger, storedAmong, runtime)).wake();
  ledger.onLargeAnswer.add(wake);
  for (const origin of new Set(ledger.largeAnswers().map(({ origin }) => origin))) wake(origin);
}

/** Asks one origin, less and less often while answers remain. */
class Pruner {
  readonly #origin: string;
  readonly #ledger: Ledger;
  readonly #storedAmong: StoredAmong;
  readonly #runtime: Runtime;
  readonly #alarm: Alarm;
  #delayMs = DELAY.firstMs;
  #isAsking = false;
  /** It is out of reach, or of a release that does not know the question. A new answer is no reason to hurry then. */
  #isSilent = false;

  constructor(origin: string, ledger: Ledger, storedAmong: StoredAmong, runtime: Runtime) {
    this.#origin = origin;
    this.#ledger = ledger;
    this.#storedAmong = storedAmong;
    this.#runtime = runtime;
    this.#alarm = new Alarm(runtime.clock, runtime.signal, () => void this.#prune());
  }

  wake(): void {
    if (!this.#isSilent) this.#delayMs = DELAY.firstMs;
    this.#schedule();
  }

  /** The jitter keeps a fleet that answered together from asking together. */
  #schedule(): void {
    if (!this.#isAsking) this.#alarm.within(this.#delayMs * (1 + this.#runtime.random()));
  }

  async #prune(): Promise<void> {
    this.#isAsking = true;
    this.#delayMs = Math.min(this.#delayMs * 2, DELAY.capMs);
    try {
      for (const answers = this.#answers(); answers.length > 0; ) {
        await this.#ledger.dropBodies(await this.#storedAmong(this.#origin, answers.splice(0, ANSWERS_PER_QUESTION)));
      }
      this.#isSilent = false;
    } catch (error) {
      this.#isSilent = true;
      this.#runtime.log.debug({ origin: this.#origin, cause: messageOf(error) }, "cannot drop stored answers yet");
    }
    this.#isAsking = false;
    if (this.#answers().length > 0) this.#schedule();
  }

  #answers(): Stub[] {
    return this.#ledger.largeAnswers().filter(({ origin }) => origin === this.#origin);
  }
}
