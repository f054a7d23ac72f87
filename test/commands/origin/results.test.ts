import fc from "fast-check";
import { expect, test } from "vitest";
import { type Result, type ResultSlice, storedResults } from "../../../src/api/result.ts";
import { MAX_RUN_BYTES, MAX_STATUS_RESULTS, Results } from "../../../src/commands/origin/results.ts";

const resultOf = (body, state: Result["state"] = "Succeeded") => ({ state, body, timestamp: "2026-01-01T00:00:00Z" });

function shelf() {
  const slices: ResultSlice[] = [];
  const save = async (page) => {
    slices[page.index] = { metadata: { name: "slice" }, command: "command", ...structuredClone(page) };
  };
  return { slices, save };
}

test("the preview shows failures first, and passes over what does not fit", () => {
  const results = new Results();
  results.set(["a"], resultOf("x".repeat(2000)));
  results.set(["b"], resultOf(""));
  results.set(["c"], resultOf("", "Skipped"));
  results.set(["e", "d"], resultOf("", "Unknown"));
  expect(Object.keys(results.preview(1000))).toEqual(["d", "e", "c", "b"]);
  expect(results.preview(-1)).toEqual({});
});

test("equal results are stored once, however many clusters gave them", async () => {
  const results = new Results();
  for (let index = 0; index < 1000; index++) results.set([`c${index}`], resultOf("ok"));
  const { slices, save } = shelf();
  await results.saveSlices(save);
  expect(slices.flatMap(({ groups }) => groups.map(({ clusters }) => clusters.length))).toEqual([1000]);
  expect(Object.keys(results.preview(1e6))).toHaveLength(MAX_STATUS_RESULTS);
});

test("past the run's limit, bodies are cut and marked, and no result is lost", () => {
  const results = new Results();
  const count = Math.ceil(MAX_RUN_BYTES / 250_000) + 1;
  for (let index = 0; index < count; index++) results.set([`c${index}`], resultOf(`${index}`.padEnd(250_000)));
  expect(results.byCluster.size).toBe(count);
  expect(results.byCluster.get("c0")?.truncated).toBeUndefined();
  expect(results.byCluster.get(`c${count - 1}`)?.truncated).toBe(true);
});

test("slices that are read back are not written again", async () => {
  const { slices, save } = shelf();
  const results = new Results();
  results.set(["a"], resultOf("1"));
  await results.saveSlices(save);
  const resumed = new Results(storedResults(undefined, slices), slices);
  resumed.set(["b"], resultOf("2"));
  await resumed.saveSlices(save);
  expect(slices.map(({ groups }) => groups.flatMap(({ clusters }) => clusters))).toEqual([["a"], ["b"]]);
});

test("whatever saves fail on the way, slices fit in etcd and end with each cluster's last result", async () => {
  const step = fc.record({
    cluster: fc.constantFrom(..."abcde"),
    letter: fc.constantFrom(..."xyz"),
    length: fc.constantFrom(0, 1, 250_000, 260_000),
    saving: fc.constantFrom("none", "works", "fails"),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 16, size: "max" }), async (steps) => {
    const { slices, save } = shelf();
    const results = new Results();
    const expected = new Map<string, Result>();
    for (const { cluster, letter, length, saving } of steps) {
      const result = resultOf(letter.repeat(length));
      expected.set(cluster, result);
      results.set([cluster], result);
      if (length === 0 && expected.delete(cluster)) results.delete(cluster);
      if (saving === "works") await results.saveSlices(save);
      if (saving === "fails") await results.saveSlices(() => Promise.reject(new Error("no"))).catch(() => {});
    }
    await results.saveSlices(save);
    const stored = storedResults(undefined, slices);
    expect([...expected].filter(([name, { body }]) => stored.get(name)?.body !== body).map(([name]) => name)).toEqual(
      [],
    );
    expect(slices.flatMap(({ groups }) => groups.flatMap(({ clusters }) => clusters))).toHaveLength(expected.size);
    expect(slices).toHaveLength(results.sliceCount);
    for (const slice of slices) expect(JSON.stringify(slice).length).toBeLessThan(1024 * 1024);
  });
  await fc.assert(property, { seed: 1, numRuns: 25, endOnFailure: true });
});

test("a cluster that gives an earlier result again has that one in its slice", async () => {
  const { slices, save } = shelf();
  const results = new Results();
  for (const body of ["first", "second", "first"]) {
    results.set(["a"], resultOf(body));
    await results.saveSlices(save);
  }
  expect(storedResults(undefined, slices).get("a")?.body).toBe("first");
});
