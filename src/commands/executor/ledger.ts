import * as z from "zod";
import { Alarm } from "../../runtime/alarm.ts";
import { digestOf } from "../../runtime/digest.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { decodeDocument, encodeDocument, type Format, readDocument, UnreadableState } from "../../state/document.ts";
import { Saver } from "../../state/saver.ts";
import { type Store, StoreRefusal } from "../../state/store.ts";
import { type Outcome, outcomeSchema } from "../../tunnel/protocol.ts";
import type { Grant } from "../grant.ts";
import { type Imprint, imprintSchema, Marks } from "./marks.ts";

const FAMILY = "ledger";
const MAX_LEDGER_ENTRIES = 100_000;
const SWEEP_EVERY_MS = 10 * 60_000;

const entrySchema = z.object({
  origin: z.string(),
  run: z.string(),
  attempt: z.int(),
  issuedAtMs: z.number(),
  keepUntilMs: z.number(),
  /** The run of the daemon that began it. */
  instance: z.string(),
  /** Absent between the beginning and the end. */
  outcome: outcomeSchema.optional(),
  /** All that it may change, and from its end on what it did. */
  imprint: imprintSchema.optional(),
});
type Entry = z.infer<typeof entrySchema>;

export const ledgerFormat: Format<Entry> = {
  version: 1,
  schema: entrySchema,
  cure: "its command is answered Unknown and not run again. Delete it once that command has finished",
};

interface LedgerOptions extends Runtime {
  store: Store;
  /** A time that the fleet has surely reached. */
  provenTimeMs(): number;
  /** Makes sure that no time before `provenTimeMs` is believed after a restart. */
  pinTime(): Promise<void>;
}

/** What became of a write before: its outcome, or only the reason why that is not known. */
export type Recalled = Outcome | { unknown: string };

interface Attempt {
  keepUntilMs: number;
  /** An outcome that the store would not take. */
  unsaved?: Outcome;
}

/** The durable record of the writes that this cluster has begun and finished. It is why none runs twice. */
export class Ledger {
  readonly marks: Marks;
  readonly #options: LedgerOptions;
  readonly #instance: string;
  readonly #saver: Saver;
  readonly #alarm: Alarm;
  /** By run, then by attempt. */
  readonly #index = new Map<string, Map<number, Attempt>>();
  readonly #latestGrantMs = new Map<string, number>();

  private constructor(options: LedgerOptions, marks: Marks) {
    this.marks = marks;
    this.#options = options;
    this.#instance = Math.floor(options.random() * 2 ** 52).toString(36);
    this.#saver = new Saver(options.store, options);
    this.#alarm = new Alarm(options.clock, options.signal, () => void this.#sweep());
  }

  static async open(options: LedgerOptions): Promise<Ledger> {
    const { store, log } = options;
    const ledger = new Ledger(options, await Marks.open(store, options));
    for await (const [name, text] of store.scan(FAMILY)) {
      try {
        const entry = decodeDocument(ledgerFormat, text, store.locate(name));
        ledger.#note(entry);
        if (entry.imprint) ledger.marks.add(entry.imprint);
      } catch (error) {
        log.error({ cause: messageOf(error) }, "a ledger entry is unreadable");
        const [, key = "", attempt] = name.split("-");
        ledger.#attempts(key).set(Number(attempt), { keepUntilMs: Number.POSITIVE_INFINITY });
      }
    }
    ledger.#alarm.within(SWEEP_EVERY_MS / 10);
    return ledger;
  }

  /** When the newest grant that this origin's writes were begun under was issued. */
  latestGrantMs(origin: string): number {
    return this.#latestGrantMs.get(origin) ?? 0;
  }

  /** The answer to a repeat. A retry gets one too, if an earlier attempt succeeded after all. */
  async recall(origin: string, { run, attempt }: Grant): Promise<Recalled | undefined> {
    const key = keyOf(origin, run);
    const latest = Math.max(...(this.#index.get(key)?.keys() ?? []));
    if (latest < 0) return undefined;
    const recalled = await this.#read(key, latest);
    return latest >= attempt || (recalled && "state" in recalled && recalled.state === "Succeeded")
      ? recalled
      : undefined;
  }

  /**
   * Records that the write begins, by compare-and-swap. If another replica got there first, the answer is
   * what that one recorded, and the write must not run.
   */
  async begin(origin: string, grant: Grant, plan?: Imprint): Promise<Recalled | undefined> {
    const key = keyOf(origin, grant.run);
    if (this.#index.size >= MAX_LEDGER_ENTRIES)
      throw new StoreRefusal(`it holds its limit of ${MAX_LEDGER_ENTRIES} writes`);
    const entry = { ...this.#entry(origin, grant), imprint: plan };
    const { store } = this.#options;
    const name = nameOf(key, grant.attempt);
    const created = await store.create(name, encodeDocument(ledgerFormat, entry)).catch(async (error: unknown) => {
      // A quota refuses before the API server looks whether another replica has taken the name.
      if (error instanceof StoreRefusal && (await store.read(name).catch(() => undefined))) return false;
      throw error;
    });
    const recalled = created ? undefined : await this.#read(key, grant.attempt);
    this.#note(entry);
    if (recalled && plan) this.marks.add(plan);
    return recalled;
  }

  /** Never throws. An outcome that cannot be stored now is answered from memory until it can. */
  async finish(origin: string, grant: Grant, outcome: Outcome, imprint?: Imprint): Promise<void> {
    if (imprint) this.marks.add(imprint);
    const key = keyOf(origin, grant.run);
    if (this.#index.size >= MAX_LEDGER_ENTRIES && !this.#index.has(key)) return;
    const attempt: Attempt = { keepUntilMs: grant.keepUntilMs, unsaved: outcome };
    this.#attempts(key).set(grant.attempt, attempt);
    this.#saver.save(
      nameOf(key, grant.attempt),
      encodeDocument(ledgerFormat, { ...this.#entry(origin, grant), outcome, imprint }),
    );
    try {
      await this.#saver.flush();
      delete attempt.unsaved;
    } catch (error) {
      this.#options.log.warn({ run: grant.run, cause: messageOf(error) }, "cannot store a result in the ledger yet");
    }
  }

  async #read(key: string, attempt: number): Promise<Recalled | undefined> {
    const unsaved = this.#index.get(key)?.get(attempt)?.unsaved;
    if (unsaved) return unsaved;
    try {
      const entry = await readDocument(this.#options.store, nameOf(key, attempt), ledgerFormat);
      if (!entry) return { unknown: "its ledger entry was deleted" };
      // We know the outcome of all that we ran. So this is a beginning whose confirmation was lost, and nothing ran.
      if (!entry.outcome && entry.instance === this.#instance) return undefined;
      return entry.outcome ?? { unknown: "the daemon stopped after the write began and before it was answered" };
    } catch (error) {
      if (error instanceof UnreadableState) return { unknown: "its ledger entry is unreadable" };
      throw error;
    }
  }

  #entry(origin: string, { run, attempt, issuedAtMs, keepUntilMs }: Grant): Entry {
    return { origin, run, attempt, issuedAtMs, keepUntilMs, instance: this.#instance };
  }

  #note({ origin, run, attempt, issuedAtMs, keepUntilMs }: Entry): void {
    this.#attempts(keyOf(origin, run)).set(attempt, { keepUntilMs });
    this.#latestGrantMs.set(origin, Math.max(this.latestGrantMs(origin), issuedAtMs));
  }

  #attempts(key: string): Map<number, Attempt> {
    const attempts = this.#index.get(key) ?? new Map();
    this.#index.set(key, attempts);
    return attempts;
  }

  async #sweep(): Promise<void> {
    const { store, log, provenTimeMs, pinTime } = this.#options;
    const nowMs = provenTimeMs();
    const old = [...this.#index].filter(([, attempts]) => [...attempts.values()].every((a) => a.keepUntilMs < nowMs));
    try {
      // Otherwise a relay could replay an old beacon after a restart, and then an old grant.
      if (old.length > 0) await pinTime();
      if (old.length > 0) await this.marks.save();
      for (const [key, attempts] of old) {
        for (const [attempt, { keepUntilMs }] of [...attempts]) {
          if (keepUntilMs >= nowMs) continue;
          await store.delete(nameOf(key, attempt));
          attempts.delete(attempt);
        }
        if (attempts.size === 0) this.#index.delete(key);
      }
    } catch (error) {
      log.warn({ cause: messageOf(error) }, "cannot remove old ledger entries; will try again");
    }
    this.#alarm.within(SWEEP_EVERY_MS);
  }
}

/** The origin is part of it, so that one origin cannot use up the run of another. */
function keyOf(origin: string, run: string): string {
  return digestOf(`${origin}/${run}`).slice(0, 32);
}

function nameOf(key: string, attempt: number): string {
  return `${FAMILY}-${key}-${attempt}`;
}
