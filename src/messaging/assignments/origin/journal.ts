import * as z from "zod";
import { sleep } from "../../../runtime/clock.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { Listeners } from "../../../runtime/listeners.ts";
import { parseJson } from "../../../runtime/parse.ts";
import { decodeDocument, encodeDocument, type Format } from "../../../state/document.ts";
import type { Store } from "../../../state/store.ts";
import type { TreeContext } from "../../../tree/context.ts";
import { documentName, insist } from "../documents.ts";
import { type Stamp, stampSchema, type Vouched } from "../messages.ts";

export const REMEMBERED_TERMS = 256;
/** So the journal's writes follow time, and not the number of clusters. */
const STAMP_GAP_MS = 200;

const pagesSchema = z.object({
  /** The latest stamp of each term, oldest first. */
  terms: z.array(stampSchema),
  /** Terms up to this time were dropped for room, and count as remembered. */
  floorMs: z.number(),
});
type Pages = z.infer<typeof pagesSchema>;

export const journalFormat: Format<Pages> = {
  version: 1,
  schema: pagesSchema,
  cure: "delete it, and the origin will act as after a restore",
};

/**
 * What an origin has signed, in a few bytes: a random term for each run that sent anything, and how far that run got.
 * A stamp is stored before it is sent. So one that the journal lacks was made after the backup that it came from.
 */
export class Journal {
  /** The store was restored under this daemon, so what was judged to be remembered may not be. */
  readonly onRestored = new Listeners();
  readonly #context: TreeContext;
  readonly #store: Store;
  readonly #name: string;
  #pages: Pages = { terms: [], floorMs: 0 };
  #term: string;
  #decisions = 0;
  #latest: { stamp: Vouched; covers: number } | undefined;
  #writing: Promise<void> | undefined;
  #notBeforeMs = Number.NEGATIVE_INFINITY;

  private constructor(context: TreeContext, store: Store, topic: string) {
    this.#context = context;
    this.#store = store;
    this.#name = documentName("journal", topic);
    this.#term = this.#newTerm();
  }

  static async open(context: TreeContext, store: Store, topic: string): Promise<Journal> {
    const journal = new Journal(context, store, topic);
    journal.#pages = journal.#decode(await insist("read the journal", context, () => store.read(journal.#name)));
    return journal;
  }

  remembers(stamp: Stamp): boolean {
    return includes(this.#pages, stamp);
  }

  /** The stamp, if this origin signed it. Otherwise any member could make its origin believe in a restore. */
  verify(proof: Vouched): Stamp | undefined {
    const { identity } = this.#context;
    try {
      const signer = identity.trust.verify("stamp", proof, proof.certificate);
      return signer.name === identity.name ? parseJson(stampSchema, proof.payload, "a stamp") : undefined;
    } catch {
      return undefined;
    }
  }

  /** Numbers a change to what is wanted. */
  noteDecision(): number {
    return ++this.#decisions;
  }

  /** A stamp that was stored after that decision, if there is one yet. */
  stampFor(decision: number): Vouched | undefined {
    return this.#latest && this.#latest.covers >= decision ? this.#latest.stamp : undefined;
  }

  /** Stores another stamp. Callers share a write that is under way, and then look again. */
  advance(): Promise<void> {
    this.#writing ??= this.#write().finally(() => {
      this.#writing = undefined;
    });
    return this.#writing;
  }

  async #write(): Promise<void> {
    const { clock, identity, signal, time } = this.#context;
    await sleep(clock, Math.max(0, this.#notBeforeMs - clock.monotonicMs()), signal);
    signal.throwIfAborted();
    this.#notBeforeMs = clock.monotonicMs() + STAMP_GAP_MS;
    const covers = this.#decisions;
    const stored = this.#decode(await this.#store.read(this.#name));
    const last = this.#pages.terms.at(-1);
    if (last && !includes(stored, last)) {
      this.#pages = stored;
      this.#term = this.#newTerm();
      this.#latest = undefined;
      this.onRestored.emit();
    }
    const serial = (stored.terms.find(({ term }) => term === this.#term)?.serial ?? 0) + 1;
    const stamp = { term: this.#term, serial, atMs: time.nowMs() };
    const terms = [...stored.terms.filter(({ term }) => term !== this.#term), stamp];
    const dropped = terms.splice(0, Math.max(0, terms.length - REMEMBERED_TERMS));
    // A clock that was once far ahead must not make all that follows count as remembered.
    const floorMs = Math.min(Math.max(stored.floorMs, ...dropped.map(({ atMs }) => atMs)), stamp.atMs);
    await this.#store.write(this.#name, encodeDocument(journalFormat, { terms, floorMs }));
    this.#pages = { terms, floorMs };
    this.#latest = { stamp: { ...identity.sign("stamp", stamp), certificate: identity.certificate }, covers };
  }

  /** One that was deleted under a running daemon is put back from memory. */
  #decode(text: string | undefined): Pages {
    try {
      return text === undefined ? this.#pages : decodeDocument(journalFormat, text, this.#store.locate(this.#name));
    } catch (error) {
      // Not fatal: the daemon has other work.
      throw new Error(messageOf(error));
    }
  }

  #newTerm(): string {
    return Math.floor(this.#context.random() * 2 ** 52).toString(36);
  }
}

function includes({ terms, floorMs }: Pages, stamp: Stamp): boolean {
  const known = terms.findLast(({ term }) => term === stamp.term);
  return known ? stamp.serial <= known.serial : stamp.atMs <= floorMs;
}
