import { Alarm } from "../runtime/alarm.ts";
import { messageOf } from "../runtime/errors.ts";
import { quietWarnings, type Warn } from "../runtime/log.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { type Store, StoreRefusal } from "./store.ts";

const RETRY_MS = 5000;

/** Writes in the background, the latest text of each name, until the store has taken it. */
export class Saver {
  readonly #store: Store;
  readonly #unsaved = new Map<string, string>();
  readonly #alarm: Alarm;
  readonly #warn: Warn;
  #writing: Promise<void> = Promise.resolve();

  constructor(store: Store, { clock, log, signal }: Runtime) {
    this.#store = store;
    this.#warn = quietWarnings(log, clock);
    this.#alarm = new Alarm(clock, signal, () => {
      this.flush().catch((error: unknown) => {
        if (!signal.aborted) this.#warn({ cause: messageOf(error) }, "cannot save the daemon's state; will try again");
      });
    });
  }

  save(name: string, text: string): void {
    this.#unsaved.set(name, text);
    this.#alarm.within(0);
  }

  /** Resolves once nothing more will be written under this name, so that it can be deleted for good. */
  cancel(name: string): Promise<void> {
    this.#unsaved.delete(name);
    return this.#writing;
  }

  /** Resolves once all that was given so far is durable. */
  flush(): Promise<void> {
    const written = this.#writing.then(() => this.#writeAll());
    this.#writing = written.catch(() => this.#alarm.within(RETRY_MS));
    return written;
  }

  async #writeAll(): Promise<void> {
    let refusal: StoreRefusal | undefined;
    for (const [name, text] of [...this.#unsaved]) {
      try {
        await this.#store.write(name, text);
        if (this.#unsaved.get(name) === text) this.#unsaved.delete(name);
      } catch (error) {
        // A nearly full disk may refuse a large entry and take the next. Two refusals suggest that it takes none.
        if (refusal || !(error instanceof StoreRefusal)) throw error;
        refusal = error;
        // It goes to the back, so that each entry gets its turn.
        const latest = this.#unsaved.get(name);
        this.#unsaved.delete(name);
        if (latest !== undefined) this.#unsaved.set(name, latest);
      }
    }
    if (refusal) throw refusal;
  }
}
