import pLimit from "p-limit";
import { Alarm } from "../../runtime/alarm.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { UnreadableState } from "../../state/document.ts";
import { StoreRefusal } from "../../state/store.ts";
import type { Outcome } from "../../tunnel/protocol.ts";
import type { LedgerEntries, Stub } from "./ledger-entries.ts";
import type { Marks } from "./marks.ts";

/** For the bodies of answers and the imprints of writes, together. */
export const MAX_SPARE_BYTES = 8 * 1024 * 1024;
const SWEEP_EVERY_MS = 10 * 60_000;
const SWEEP_SOON_MS = 60_000;
const BODY_IS_GONE = "the cluster no longer keeps the body of this answer";

export interface UpkeepOptions extends Runtime {
  /** A time that the fleet has surely reached. */
  provenTimeMs(): number;
  /** Makes sure that no time before `provenTimeMs` is believed after a restart. */
  pinTime(): Promise<void>;
}

/** Keeps the ledger small: it removes the entries whose time has passed, and lightens the others. */
export class LedgerUpkeep {
  readonly #entries: LedgerEntries;
  readonly #marks: Marks;
  readonly #options: UpkeepOptions;
  readonly #alarm: Alarm;
  readonly #inTurn = pLimit(1);
  /** Entries have gone ahead of the documents that stand in for them. */
  #isInDebt = false;
  #isShedding = false;

  constructor(entries: LedgerEntries, marks: Marks, options: UpkeepOptions) {
    this.#entries = entries;
    this.#marks = marks;
    this.#options = options;
    this.#alarm = new Alarm(options.clock, options.signal, () => void this.#tidy());
    this.#alarm.within(SWEEP_SOON_MS);
  }

  dropBodies(stubs: readonly Stub[]): Promise<void> {
    return this.#inTurn(async () => {
      for (const stub of stubs) await this.#lighten(stub, { keepImprint: true });
    });
  }

  /** Never throws. */
  async keepWithinLimit(): Promise<void> {
    if (this.#isShedding || this.#entries.totals.spareBytes <= MAX_SPARE_BYTES) return;
    this.#isShedding = true;
    await this.#try("cannot lighten old ledger entries; will try again", () => this.#shed());
    this.#isShedding = false;
  }

  async #tidy(): Promise<void> {
    await this.#try("cannot remove old ledger entries; will try again", () => this.#sweep());
    await this.keepWithinLimit();
    this.#alarm.within(this.#isInDebt ? SWEEP_SOON_MS : SWEEP_EVERY_MS);
  }

  async #try(warning: string, work: () => Promise<void>): Promise<void> {
    const { log, signal } = this.#options;
    await this.#inTurn(work).catch((error: unknown) => {
      if (!signal.aborted) log.warn({ cause: messageOf(error) }, warning);
    });
  }

  async #sweep(): Promise<void> {
    const { provenTimeMs, pinTime } = this.#options;
    const nowMs = provenTimeMs();
    const old = this.#entries
      .runs()
      .filter((attempts) => attempts.every(({ keepUntilMs }) => keepUntilMs < nowMs))
      .flat();
    if (old.length === 0 && !this.#isInDebt) return;
    const queue = this.#cheapestFirst(old);
    // Otherwise a relay could replay an old beacon after a restart, and then an old grant.
    await this.#makeRoomFor(pinTime, queue);
    await this.#makeRoomFor(() => this.#marks.save(), queue);
    this.#isInDebt = false;
    for (const stub of queue) await this.#entries.remove(stub);
  }

  /** Those that hold no mark which is stored nowhere else, the largest first. Then the others, the oldest first. */
  #cheapestFirst(stubs: readonly Stub[]): Stub[] {
    const unsaved = this.#marks.unsavedTurns();
    const holdsMark = ({ turn }: Stub): boolean => turn !== undefined && unsaved.has(turn);
    return [
      ...stubs.filter((stub) => !holdsMark(stub)).sort((a, b) => b.bytes - a.bytes),
      ...stubs.filter(holdsMark).sort(oldestFirst),
    ];
  }

  /** A full store takes nothing until something goes. So entries go early, from the queue, but few more than must. */
  async #makeRoomFor(write: () => Promise<void>, queue: Stub[]): Promise<void> {
    for (let removed = 0; ; ) {
      try {
        return await write();
      } catch (error) {
        if (!(error instanceof StoreRefusal) || queue.length === 0) throw error;
      }
      for (const stub of queue.splice(0, 1 + Math.floor(removed / 4))) {
        this.#isInDebt = true;
        await this.#entries.remove(stub);
        removed++;
      }
    }
  }

  /** It goes well below the limit, so that the marks are not stored anew for every write. */
  async #shed(): Promise<void> {
    const { totals } = this.#entries;
    for (let before = Number.POSITIVE_INFINITY; totals.spareBytes > MAX_SPARE_BYTES && totals.spareBytes !== before; ) {
      before = totals.spareBytes;
      const stubs = this.#entries.runs().flat().sort(oldestFirst);
      const keepImprint = await this.#marks.save().then(
        () => false,
        () => true,
      );
      for (const stub of stubs) {
        if (totals.spareBytes <= MAX_SPARE_BYTES * 0.75) break;
        await this.#lighten(stub, { keepImprint });
      }
    }
  }

  async #lighten(stub: Stub, { keepImprint }: { keepImprint: boolean }): Promise<void> {
    if (stub.bodyBytes === 0 && (keepImprint || stub.imprintBytes === 0)) return;
    this.#options.signal.throwIfAborted();
    try {
      const entry = await this.#entries.read(stub);
      if (!entry || !this.#entries.isCurrent(stub)) return;
      const outcome = entry.outcome && stub.bodyBytes > 0 ? withoutBody(entry.outcome) : entry.outcome;
      await this.#entries.write({ ...entry, outcome, imprint: keepImprint ? entry.imprint : undefined });
    } catch (error) {
      // A damaged entry is left as it is. A refusal may be of another entry, which needs the room that the next frees.
      if (!(error instanceof UnreadableState || error instanceof StoreRefusal)) throw error;
    }
  }
}

function withoutBody({ state, code, message, atMs }: Outcome): Outcome {
  const said = message ? `${message.slice(0, 900)}; ${BODY_IS_GONE}` : BODY_IS_GONE;
  return { state, ...(code !== undefined && { code }), truncated: true, message: said, atMs };
}

function oldestFirst(a: Stub, b: Stub): number {
  return a.issuedAtMs - b.issuedAtMs;
}
