const FIRST_ROUND_MS = 30_000;
const LONGEST_ROUND_MS = 300_000;

interface Answer {
  reason: string;
  /** Its scheduler found no room, so its autoscaler might make some. Otherwise the target refused the pod. */
  mayGrow: boolean;
}

/** One pod's search for a target: who has said no, and whom to ask next. It lives in memory; a restart asks again. */
export class Search {
  readonly #answers = new Map<string, Answer>();
  #roundMs = FIRST_ROUND_MS;
  #exhaustedAtMs: number | undefined;
  #waitingIn: string | undefined;

  refused(node: string, answer: Answer): void {
    this.#answers.set(node, answer);
  }

  reasonOf(node: string): string | undefined {
    return this.#answers.get(node)?.reason;
  }

  /**
   * The target to be in. Once all have said no, that is the last that may grow, where the pod waits until the next round.
   * `retryAtMs` is set exactly when all have said no.
   */
  next(candidates: readonly string[], nowMs: number): { node: string | undefined; retryAtMs?: number } {
    if (this.#exhaustedAtMs !== undefined && nowMs >= this.#exhaustedAtMs + this.#roundMs) {
      // Where the pod waits, the scheduler has never stopped trying, so that answer is still fresh.
      for (const [node, { mayGrow }] of this.#answers)
        if (node !== this.#waitingIn || !mayGrow) this.#answers.delete(node);
      this.#exhaustedAtMs = undefined;
      this.#roundMs = Math.min(this.#roundMs * 2, LONGEST_ROUND_MS);
    }
    const untried = candidates.find((node) => !this.#answers.has(node));
    if (untried !== undefined) {
      this.#waitingIn = undefined;
      return { node: untried };
    }
    this.#exhaustedAtMs ??= nowMs;
    const growing = candidates.filter((node) => this.#answers.get(node)?.mayGrow);
    // Ranks shift as other pods come and go. That must not take this one from an autoscaler that is acting on it.
    this.#waitingIn = growing.find((node) => node === this.#waitingIn) ?? growing.at(-1);
    return { node: this.#waitingIn, retryAtMs: this.#exhaustedAtMs + this.#roundMs };
  }
}
