import fc from "fast-check";
import { expect, test } from "vitest";
import { Cache, type Change } from "../../src/kube/cache.ts";

const entry = (key: string, version: number) => ({ key, version: BigInt(version), value: version });

test("a write that is answered during a list outlives the older snapshot", () => {
  const cache = new Cache<number>();
  cache.beginList();
  cache.written(entry("new", 11));
  cache.written(entry("deleted", 9));
  expect(cache.finishList([], 10n)).toEqual([{ key: "deleted", current: undefined, previous: 9 }]);
  expect([...cache.entries.keys()]).toEqual(["new"]);
});

test("a write that the watch passes over, as outside its selector, leaves at the next bookmark", () => {
  const cache = new Cache<number>();
  cache.written(entry("outside", 5));
  cache.written(entry("inside", 6));
  expect(cache.bookmark(4n)).toEqual([]);
  cache.watched(entry("inside", 6));
  expect(cache.bookmark(7n)).toEqual([{ key: "outside", current: undefined, previous: 5 }]);
});

test("a list reports deletions, then changes in the order in which they were made", () => {
  const cache = new Cache<number>();
  cache.finishList([entry("same", 1), entry("gone", 2)], 2n);
  const changes = cache.finishList([entry("a", 5), entry("b", 4), entry("same", 1)], 5n);
  expect(changes.map(({ key }) => key)).toEqual(["gone", "b", "a"]);
});

test("however our writes interleave with the watch, no key goes back in time and the cache ends true", () => {
  const step = fc.record({ key: fc.constantFrom("a", "b"), deletes: fc.boolean(), answeredAt: fc.nat(30) });
  const property = fc.property(fc.array(step, { maxLength: 30 }), (history) => {
    const cache = new Cache<number>();
    const truth = new Map<string, number>();
    const told = new Map<string, number>();
    const newest = new Map<string, number>();
    const hear = (changes: Change<number>[]) => {
      for (const { key, current, previous } of changes) {
        expect(previous).toBe(told.get(key));
        if (current === undefined) {
          told.delete(key);
          continue;
        }
        expect(current).toBeGreaterThan(newest.get(key) ?? 0);
        told.set(key, current);
        newest.set(key, current);
      }
    };
    for (let now = 0; now <= 30; now++) {
      for (const [index, { key, deletes, answeredAt }] of history.entries()) {
        if (answeredAt === now && !deletes) hear(cache.written(entry(key, index + 1)));
      }
      const event = history[now];
      if (!event) continue;
      hear(event.deletes ? cache.deleted(event.key, BigInt(now + 1)) : cache.watched(entry(event.key, now + 1)));
      if (event.deletes) truth.delete(event.key);
      else truth.set(event.key, now + 1);
    }
    expect(told).toEqual(truth);
    expect(cache.entries.size).toBe(truth.size);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
