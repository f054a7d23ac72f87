import { deflateRawSync, inflateRawSync } from "node:zlib";
import * as z from "zod";
import { entry } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/errors.ts";
import { parseJson } from "../../runtime/parse.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { encodeDocument, type Format, readDocument, UnreadableState } from "../../state/document.ts";
import type { Store } from "../../state/store.ts";
import { keyOfTouch, type Touch, touchSchema } from "./footprint.ts";

export const MARKS_DOCUMENT = "marks";
export const MAX_MARKS = 10_000;
/** It must fit a Secret, however long the names. */
const MAX_PACKED_BYTES = 768 * 1024;
const CLOCK_ERROR_MS = 3_600_000;

const writeSchema = z.object({
  origin: z.string(),
  name: z.string(),
  seq: z.number(),
  issuedAtMs: z.number(),
  /** Counts the writes in the order in which this cluster began them. */
  turn: z.int(),
});
export type Write = z.infer<typeof writeSchema>;
type Place = Pick<Write, "seq" | "issuedAtMs">;

export const imprintSchema = z.object({ write: writeSchema, touches: z.array(touchSchema) });
export type Imprint = z.infer<typeof imprintSchema>;

export interface Mark {
  write: Write;
  touch: Touch;
}

const documentSchema = z.object({
  horizon: z.number(),
  /** A list of imprints as JSON, deflated, in base64. */
  packed: z.string(),
});

export const marksFormat: Format<z.infer<typeof documentSchema>> = {
  version: 1,
  schema: documentSchema,
  cure: "the daemon will replace it, and a write that was created before now runs only by retry --force",
};

/** The last write to each object or path of this cluster. Ledger entries hold the recent ones, and one document all. */
export class Marks {
  readonly #store: Store;
  readonly #byKey = new Map<string, Mark & { change: number }>();
  /** The highest seq that has been forgotten. */
  #horizon = 0;
  #highestSeq = 0;
  #turn = 0;
  #changes = 0;
  #savedChanges = 0;

  private constructor(store: Store) {
    this.#store = store;
  }

  static async open(store: Store, { clock, log }: Pick<Runtime, "clock" | "log">): Promise<Marks> {
    const marks = new Marks(store);
    try {
      const stored = await readDocument(store, MARKS_DOCUMENT, marksFormat);
      marks.#horizon = stored?.horizon ?? 0;
      for (const imprint of stored ? unpack(stored.packed) : []) marks.add(imprint);
      marks.#savedChanges = marks.#changes;
    } catch (error) {
      if (!(error instanceof UnreadableState)) throw error;
      log.error({ cause: messageOf(error) }, "the record of each object's last write is unreadable");
      marks.#horizon = clock.wallMs();
      marks.#changes++;
    }
    return marks;
  }

  get size(): number {
    return this.#byKey.size;
  }

  nextTurn(): number {
    return ++this.#turn;
  }

  /** Imprints may be added in any order, and more than once. */
  add({ write, touches }: Imprint): void {
    this.#turn = Math.max(this.#turn, write.turn);
    this.#highestSeq = Math.max(this.#highestSeq, write.seq);
    for (const touch of touches) {
      const key = keyOfTouch(touch);
      const held = this.#byKey.get(key)?.write;
      if (held && !displaces(write, held)) continue;
      this.#byKey.set(key, { write, touch, change: ++this.#changes });
    }
    // With some slack, so that not every write pays for a sort.
    if (this.#byKey.size > MAX_MARKS * 1.1) this.#keepNewest(MAX_MARKS);
  }

  /** The marks of writes that come after this one, the latest first. */
  after(place: Place): Mark[] {
    if (place.seq >= this.#highestSeq) return [];
    return [...this.#byKey.values()].filter(({ write }) => isAfter(write.seq, place)).sort(newestFirst);
  }

  /** Whether a write that comes after this one has been forgotten. */
  isBeyondHorizon(place: Place): boolean {
    return isAfter(this.#horizon, place);
  }

  /** The turns of the writes whose marks are in no document but their ledger entries. */
  unsavedTurns(): Set<number> {
    const unsaved = [...this.#byKey.values()].filter(({ change }) => change > this.#savedChanges);
    return new Set(unsaved.map(({ write }) => write.turn));
  }

  /** Stores them all, after which no ledger entry is needed for the marks that were added before. */
  async save(): Promise<void> {
    const changes = this.#changes;
    if (changes === this.#savedChanges) return;
    this.#keepNewest(MAX_MARKS);
    let packed = pack(this.#byKey.values());
    while (packed.length > MAX_PACKED_BYTES) {
      this.#keepNewest(Math.floor((0.95 * this.#byKey.size * MAX_PACKED_BYTES) / packed.length));
      packed = pack(this.#byKey.values());
    }
    await this.#store.write(MARKS_DOCUMENT, encodeDocument(marksFormat, { horizon: this.#horizon, packed }));
    this.#savedChanges = changes;
  }

  /** For a store that has lost them. */
  saveAnew(): Promise<void> {
    this.#changes++;
    return this.save();
  }

  #keepNewest(count: number): void {
    if (this.#byKey.size <= count) return;
    for (const { write, touch } of [...this.#byKey.values()].sort(newestFirst).slice(count)) {
      this.#byKey.delete(keyOfTouch(touch));
      this.#horizon = Math.max(this.#horizon, write.seq);
    }
  }
}

/** A seq far ahead of a grant's time is from a clock that was put right, unless the grant's own seq is as well. */
function isAfter(seq: number, place: Place): boolean {
  const believableSeq = place.issuedAtMs + CLOCK_ERROR_MS;
  return seq > place.seq && (seq <= believableSeq || place.seq > believableSeq);
}

/** Of two writes, the one that ran second has the mark, unless it was let through as the older of the two. */
function displaces(write: Write, held: Write): boolean {
  // Of two manifests for one object the second counts, and a write that is read from two documents counts once.
  if (write.turn === held.turn && write.seq === held.seq) return write === held;
  return write.turn >= held.turn ? !isAfter(held.seq, write) : isAfter(write.seq, held);
}

function newestFirst(a: Mark, b: Mark): number {
  return b.write.seq - a.write.seq;
}

function pack(marks: Iterable<Mark>): string {
  const byWrite = new Map<Write, Touch[]>();
  for (const { write, touch } of marks) entry(byWrite, write, () => []).push(touch);
  const imprints = [...byWrite].map(([write, touches]): Imprint => ({ write, touches }));
  return deflateRawSync(JSON.stringify(imprints)).toString("base64");
}

function unpack(packed: string): Imprint[] {
  return parseJson(z.array(imprintSchema), inflateRawSync(Buffer.from(packed, "base64")).toString(), "the marks");
}
