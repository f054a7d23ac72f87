import type { Clock } from "../runtime/clock.ts";
import { ApiError } from "./errors.ts";

const ANSWER_LIMITS = { kept: 4096, pending: 256 } as const;

/** Remembers what the API server said, briefly. Those who ask one question at once share one request. */
export class AnswerCache<T> {
  readonly #clock: Clock;
  readonly #goodForMs: (answer: T) => number;
  readonly #kept = new Map<string, { answer: T; staleAtMs: number }>();
  readonly #pending = new Map<string, Promise<T>>();

  constructor(clock: Clock, goodForMs: (answer: T) => number) {
    this.#clock = clock;
    this.#goodForMs = goodForMs;
  }

  /** A failure is never kept. With too many questions open, it throws a 429. */
  async get(question: string, ask: () => Promise<T>): Promise<T> {
    const kept = this.#kept.get(question);
    if (kept && this.#clock.monotonicMs() < kept.staleAtMs) return kept.answer;
    const pending = this.#pending.get(question);
    if (pending !== undefined) return pending;
    if (this.#pending.size >= ANSWER_LIMITS.pending) {
      throw new ApiError(429, "TooManyRequests", "too many credentials are being checked; try again", 1000);
    }
    const asking = ask();
    this.#pending.set(question, asking);
    try {
      const answer = await asking;
      this.#keep(question, answer);
      return answer;
    } finally {
      this.#pending.delete(question);
    }
  }

  #keep(question: string, answer: T): void {
    this.#kept.delete(question);
    const [oldest] = this.#kept.keys();
    if (oldest !== undefined && this.#kept.size >= ANSWER_LIMITS.kept) this.#kept.delete(oldest);
    this.#kept.set(question, { answer, staleAtMs: this.#clock.monotonicMs() + this.#goodForMs(answer) });
  }
}
