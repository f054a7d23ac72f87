import type { Clock } from "../runtime/clock.ts";
import { LIMITS, TIMEOUTS } from "./protocol.ts";

/** So that the link stays busy while an echo is on its way. */
const ASKS_PER_WINDOW = 4;
/** In one round trip. TCP only doubles, so it is TCP that sets the pace of a fast link. */
const MOST_GROWTH = 4;
/** What was learnt of a link is this old before it is doubted. */
const STALE_MS = 10_000;

interface Ask {
  atMs: number;
  /** All that had been sent by then, and how much of it was in flight. */
  sentBytes: number;
  inFlightBytes: number;
}

/**
 * Bounds what a link has in flight. Sockets and proxies would take minutes' worth of a thin link's bytes, and nothing
 * can overtake there. The window is what the link carries in two round trips and a little more, as echoes show it.
 */
export class Window {
  readonly #clock: Pick<Clock, "monotonicMs">;
  readonly #asks: Ask[] = [];
  #bytes: number = LIMITS.leastFlightBytes;
  #total = { sent: 0, asked: 0, echoed: 0 };
  /** How much had been sent when the window last held something back. */
  #fullAtBytes = -1;
  #sentAtMs = 0;
  #quickest = { tripMs: Number.POSITIVE_INFINITY, atMs: 0 };
  /** Nothing is sent until all has arrived, so that the next round trip is free of our own queue. */
  #emptying = false;

  constructor(clock: Pick<Clock, "monotonicMs">) {
    this.#clock = clock;
  }

  /** How much to send in one piece, and between two asks. */
  get stepBytes(): number {
    return Math.floor(this.#bytes / ASKS_PER_WINDOW);
  }

  /** Call it only with something to send. */
  admits(): boolean {
    if (this.#asks.length === 0 && this.#clock.monotonicMs() - this.#sentAtMs > STALE_MS) this.#startOver();
    if (!this.#emptying && this.#total.sent - this.#total.echoed < this.#bytes) return true;
    this.#fullAtBytes = this.#total.sent;
    return false;
  }

  sent(bytes: number): void {
    this.#total.sent += bytes;
    this.#sentAtMs = this.#clock.monotonicMs();
  }

  /** Whether an echo is to be asked for now. If so, it counts as asked. */
  takeAsk(): boolean {
    const { sent, asked, echoed } = this.#total;
    if (sent - asked < this.stepBytes) return false;
    this.#total.asked = sent;
    this.#asks.push({ atMs: this.#clock.monotonicMs(), sentBytes: sent, inFlightBytes: sent - echoed });
    return true;
  }

  echoed(): void {
    const ask = this.#asks.shift();
    if (!ask) return;
    const nowMs = this.#clock.monotonicMs();
    const tripMs = Math.max(1, nowMs - ask.atMs);
    this.#total.echoed = ask.sentBytes;
    if (tripMs <= this.#quickest.tripMs) this.#quickest = { tripMs, atMs: nowMs };
    const allowedMs = 2 * this.#quickest.tripMs + TIMEOUTS.queueingMs;
    const fitting = ask.inFlightBytes * Math.min(MOST_GROWTH, allowedMs / tripMs);
    if (tripMs > allowedMs) {
      this.#bytes = Math.max(LIMITS.leastFlightBytes, Math.min(this.#bytes, fitting));
      // Slow even at the least: either the link is thin, or its path has become longer.
      this.#emptying ||= this.#bytes === LIMITS.leastFlightBytes && nowMs - this.#quickest.atMs > STALE_MS;
    } else if (this.#fullAtBytes >= ask.sentBytes) {
      this.#bytes = Math.min(LIMITS.mostFlightBytes, Math.max(this.#bytes, fitting));
    }
    if (this.#emptying && this.#asks.length === 0) this.#startOver();
  }

  #startOver(): void {
    this.#bytes = LIMITS.leastFlightBytes;
    this.#total.asked = this.#total.echoed = this.#total.sent;
    this.#quickest.tripMs = Number.POSITIVE_INFINITY;
    this.#emptying = false;
  }
}
