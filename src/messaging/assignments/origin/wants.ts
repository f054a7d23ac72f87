import { LRUCache } from "lru-cache";
import { digestOf } from "../../../runtime/digest.ts";
import { isRecord } from "../../../runtime/parse.ts";
import { ASSIGNMENT_LIMITS, type Item, jsonWithin } from "../messages.ts";
import type { Terms } from "../ports.ts";

const SHARED_CHARS = 8 * 1024 * 1024;

/** What an origin wants a member to hold under one name. */
export interface Want {
  readonly id: string;
  readonly body: unknown;
  readonly isLast: boolean;
  readonly overridesUntilMs: number | undefined;
}

/** What a member said that it holds under one name. */
export interface Held {
  readonly id: string;
  readonly forgottenAtMs: number | undefined;
  readonly report: Item["report"];
}

/** Most clusters are told the same and say the same, so equal values share one object. */
export class SharedValues {
  readonly #wants = cache<Want>();
  readonly #held = cache<Held>();

  want(name: string, body: unknown, { isLast = false, overridesUntilMs }: Terms = {}): Want {
    const { nameChars, bodyBytes } = ASSIGNMENT_LIMITS;
    if (name.length > nameChars) throw new Error(`an assignment's name is over the limit of ${nameChars} characters`);
    const text = jsonWithin(body, bodyBytes, `the assignment ${name}`);
    const key = `${isLast} ${overridesUntilMs} ${text}`;
    let want = this.#wants.get(key);
    if (!want) {
      const copy: unknown = JSON.parse(text);
      const id = digestOf(JSON.stringify([copy, isLast], sortKeys)).slice(0, 32);
      want = { id, body: copy, isLast, overridesUntilMs };
      this.#wants.set(key, want);
    }
    return want;
  }

  held(held: Held): Held {
    const key = JSON.stringify(held);
    const shared = this.#held.get(key);
    if (!shared) this.#held.set(key, held);
    return shared ?? held;
  }
}

export function isSameWant(a: Want | undefined, b: Want): boolean {
  return a?.id === b.id && a.overridesUntilMs === b.overridesUntilMs;
}

export function isDue(want: Want, held: Held | undefined): boolean {
  if (!held) return !want.isLast;
  if (held.forgottenAtMs === undefined) return held.id !== want.id;
  // The same again changes nothing at the member, and gives it a stamp that is remembered.
  return held.id === want.id || held.forgottenAtMs < (want.overridesUntilMs ?? 0);
}

function cache<T extends object>(): LRUCache<string, T> {
  return new LRUCache<string, T>({ maxSize: SHARED_CHARS, sizeCalculation: (_value, key) => key.length });
}

function sortKeys(_key: string, value: unknown): unknown {
  return isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}
