import type { Advertisement } from "../../api/advertisement.ts";
import { type Clock, timestamp } from "../../runtime/clock.ts";

/** A daemon that was itself down gives the senders this long to reach it again. */
const START_GRACE_MS = 120_000;
/** Times are stored in whole seconds, and two refreshes within one look the same. */
const ROUNDING_MS = 1000;

interface Lease {
  /** When its present generation was first seen. */
  seenAt: string;
  leftMs: number;
}

/**
 * How long each offer has left, from when this cluster first saw its present generation. The sender's timestamp counts
 * for nothing. The wall clock only carries an age over a restart, so a jump of it expires no offer.
 */
export class Freshness {
  readonly #clock: Clock;
  #known = new Map<string, { seenAt: string; endsAtMs: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Takes all the offers there are, and forgets any other. */
  review(offers: readonly Advertisement[]): (Lease & { offer: Advertisement })[] {
    const before = this.#known;
    this.#known = new Map();
    return offers.map((offer) => {
      const key = `${offer.metadata.uid}/${offer.metadata.generation}`;
      const known = before.get(key) ?? this.#firstSight(offer);
      this.#known.set(key, known);
      return { offer, seenAt: known.seenAt, leftMs: known.endsAtMs - this.#clock.monotonicMs() };
    });
  }

  #firstSight({ metadata, spec, status }: Advertisement): { seenAt: string; endsAtMs: number } {
    const nowMs = this.#clock.wallMs();
    const ttlMs = (spec?.offer?.ttlSeconds ?? 0) * 1000;
    const judged = status?.observedGeneration === metadata.generation ? status : undefined;
    const seenAtMs = Math.min(nowMs, Date.parse(judged?.lastUpdateTime ?? "") || nowMs);
    const leftMs = Math.max(seenAtMs + ttlMs - nowMs, Math.min(ttlMs, START_GRACE_MS)) + ROUNDING_MS;
    return {
      seenAt: timestamp(seenAtMs),
      endsAtMs: this.#clock.monotonicMs() + (judged?.phase === "Expired" ? 0 : leftMs),
    };
  }
}
