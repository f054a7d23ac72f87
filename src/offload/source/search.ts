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
      // The only candidate keeps the pod, and its scheduler keeps trying.
      const [only] = candidates;
      if (candidates.length > 1 || !this.#answers.get(only ?? "")?.mayGrow) this.#answers.clear();
      this.#exhaustedAtMs = undefined;
      this.#roundMs = Math.min(this.#roundMs * 2, LONGEST_ROUND_MS);
    }
    const untried = candidates.find((node) => !this.#answers.has(node));
    if (untried !== undefined) return { node: untried };
    this.#exhaustedAtMs ??= nowMs;
    return {
      node: candidates.findLast((node) => this.#answers.get(node)?.mayGrow),
      retryAtMs: this.#exhaustedAtMs + this.#roundMs,
    };
  }
}
