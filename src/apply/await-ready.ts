import type { ApplyClient } from "./client.ts";
import { type Followed, Follower, type Sighting } from "./follower.ts";
import { type HealthRule, healthOf } from "./health.ts";
import { FactFinder } from "./health-facts.ts";
import { failed, type Health, progressing } from "./health-terms.ts";
import type { ObjectRef } from "./manifest.ts";

/** How long a provisional health must last to be believed. */
export const PATIENCE_MS = { healthy: 10_000, failed: 30_000, progressing: Number.POSITIVE_INFINITY };
const LAST_CHANCE_MS = 4000;

interface Stored {
  path: string;
  /** The answer to the write: the object, or its Scale. */
  object: Record<string, unknown>;
}
export type Written = ObjectRef & { stored?: Stored | undefined };

interface WaitOptions<T> {
  rules?: readonly HealthRule[] | undefined;
  /** Nothing in the objects is secret, so messages may repeat what their controllers say. */
  mayQuote?: boolean;
  /** Hears of each healthy object that has not run, or has something still to come. */
  onNote?(object: T, note: string): void;
}

/**
 * Waits until these objects are healthy, one has failed, or the time is up.
 * Gives the cause for each that is to blame. Never throws.
 */
export async function awaitReady<T extends Written>(
  objects: readonly T[],
  client: ApplyClient,
  { rules, mayQuote = false, onNote }: WaitOptions<T> = {},
): Promise<Map<T, string>> {
  const finder = new FactFinder(client);
  const failure = new AbortController();
  const judge = async (path: string, object: Record<string, unknown>): Promise<Health> => {
    const health = healthOf(object, { rules });
    if (!health.provisional || health.state !== "healthy") return health;
    return healthOf(object, { rules, ...(await finder.about(path, object)) });
  };
  const all = new Map<T, Candidate>();
  for (const object of objects) {
    if (!object.stored) continue;
    const candidate = new Candidate(object.stored, { client, judge, onFailure: () => failure.abort() });
    all.set(object, candidate);
    if (!isScale(candidate.written)) await candidate.see({ object: candidate.written });
  }
  await new Follower(client, failure.signal).follow([...all.values()].filter(({ isSettled }) => !isSettled));

  const causes = new Map<T, string>();
  for (const [object, { health, isSettled }] of all) {
    const words = [health.message, mayQuote && health.detail].filter(Boolean).join(": ");
    if (isSettled && health.state === "failed") causes.set(object, `written, but ${words}`);
    else if (isSettled && words) onNote?.(object, words);
    else if (!isSettled && !failure.signal.aborted) {
      causes.set(object, `written, but ${client.timeoutMessage}: ${words}`);
    }
  }
  return causes;
}

interface Wait {
  client: ApplyClient;
  judge(path: string, object: Record<string, unknown>): Promise<Health>;
  onFailure(): void;
}

/** One object's health, from its write until that is settled. */
class Candidate implements Followed {
  readonly path: string;
  readonly written: Record<string, unknown>;
  health: Health = progressing("it was never looked at");
  isSettled = false;
  isUnseen = true;
  readonly #wait: Wait;
  #sinceMs = 0;

  constructor({ path, object }: Stored, wait: Wait) {
    this.path = path;
    this.written = object;
    this.#wait = wait;
  }

  async see(sighting: Sighting): Promise<void> {
    const health = await this.#healthAt(sighting);
    if (health.state !== this.health.state) this.#sinceMs = this.#wait.client.nowMs();
    this.health = health;
    this.isUnseen = false;
    if (health.state !== "progressing" && !health.provisional) this.#settle();
  }

  caughtUp(): void {
    const { client } = this.#wait;
    const hasLasted = client.nowMs() - this.#sinceMs >= PATIENCE_MS[this.health.state];
    // A short time-out must not fail what was only being given a moment.
    const isLastChance = this.health.state === "healthy" && client.leftMs() < LAST_CHANCE_MS;
    if (hasLasted || isLastChance) this.#settle();
  }

  async #healthAt(sighting: Sighting): Promise<Health> {
    if ("object" in sighting) return this.#wait.judge(this.path, sighting.object);
    if ("unreadable" in sighting) return (sighting.isForGood ? failed : progressing)(sighting.unreadable);
    const last = sighting.last && (await this.#wait.judge(this.path, sighting.last));
    const hadEnded = last && last.state !== "progressing" && !last.provisional;
    return hadEnded ? last : failed(`it was ${sighting.gone} before it was seen to be ready`);
  }

  #settle(): void {
    this.isSettled = true;
    if (this.health.state === "failed") this.#wait.onFailure();
  }
}

function isScale({ apiVersion, kind }: Record<string, unknown>): boolean {
  return apiVersion === "autoscaling/v1" && kind === "Scale";
}
