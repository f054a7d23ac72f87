import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { differs, diffLines, summaryLines, troubleWith } from "../../../src/cli/delivery/diff-view.ts";
import { MAX_LINE_CHARS, MAX_OBJECT_LINES, packDiffs, unpackDiffs } from "../../../src/delivery/preview/diffs.ts";
import { linesBetween } from "../../../src/delivery/preview/lines.ts";
import { Folding } from "../../../src/delivery/preview/result.ts";

const numbered = (length: number) => Array.from({ length }, (_, index) => `line ${index}`);

describe("the lines of a diff", () => {
  const pod = (image: string, site: string) => ({
    spec: {
      containers: [
        { name: "log", image: "log" },
        { args: [site], image, name: "web" },
      ],
      hostname: site,
    },
  });
  const text = numbered(9).join("\n");

  test.each([
    [
      "lead down to what changes, past all else",
      pod("web:1", "paris"),
      pod("web:2", "paris"),
      [" spec:", "   containers:", "     - name: web", "-      image: web:1", "+      image: web:2"],
    ],
    ["tell a number from its text", { a: 1 }, { a: "1" }, ["-a: 1", '+a: "1"']],
    ["tell null from nothing", { a: null }, {}, ["-a: null"]],
    ["show all of a new map", {}, { a: { b: [1] } }, ["+a:", "+  b:", "+    - 1"]],
    ["pair items by content", { a: ["x", "w"] }, { a: ["x", "z"] }, [" a:", "   - ...", "-  - w", "+  - z"]],
    [
      "show that an order changes",
      { a: [{ name: "x" }, { name: "y" }] },
      { a: [{ name: "y" }, { name: "x" }] },
      [" a:", "-  - name: x", "+  - name: x"],
    ],
    [
      "go into a long text",
      { a: text },
      { a: text.replace("line 4", "four") },
      [" a: |", "   ...", "   line 2", "   line 3", "-  line 4", "+  four", "   line 5", "   line 6"],
    ],
  ])("%s", (_, before, after, lines) => {
    expect([...linesBetween(before, after)]).toEqual(lines);
  });

  test("have a + or a - exactly when the objects differ, and no line break", () => {
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(null, 1, "1", "", "a", "a\n", "a\nb", "a\r\nb"),
        fc.array(tie("value"), { maxLength: 3 }),
        fc.dictionary(fc.constantFrom("name", "constructor", "a\nb"), tie("value"), { noNullPrototype: true }),
      ),
    }));
    const property = fc.property(value, value, (was, is) => {
      const lines = [...linesBetween({ spec: was }, { spec: is })];
      expect(lines.some((line) => /^[+-]/.test(line))).toBe(!isDeepStrictEqual(was, is));
      expect(lines.filter((line) => !/^[ +-][^\n]*$/.test(line))).toEqual([]);
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});

describe("an answer says what it leaves out", () => {
  const unpacked = async (differences) => {
    const { diffs, omitted } = await packDiffs(differences);
    return { diffs: unpackDiffs(diffs), omitted };
  };

  test("of a long object, and of a long line", async () => {
    const { diffs } = await unpacked([
      { label: "a", after: { list: numbered(MAX_OBJECT_LINES) } },
      { label: "b", after: { text: "x".repeat(MAX_LINE_CHARS) } },
      { label: "c", after: { list: numbered(MAX_OBJECT_LINES - 1) } },
    ]);
    expect(diffs.map(({ lines, cut }) => [lines.length, cut])).toEqual([
      [MAX_OBJECT_LINES, true],
      [1, true],
      [MAX_OBJECT_LINES, undefined],
    ]);
  });

  test("of many objects, but never first those that would fail or go", async () => {
    const created = numbered(10_000).map((label) => ({ label, after: { a: randomBytes(30).toString("hex") } }));
    const { diffs, omitted } = await unpacked([...created, { label: "y", before: {} }, { label: "z", problem: "no" }]);
    expect(diffs.slice(0, 3)).toMatchObject([{ object: "z" }, { object: "y", action: "Delete" }, { cut: true }]);
    expect(diffs.length).toBeGreaterThan(5000);
    expect(diffs.length + omitted).toBe(10_002);
  });
});

describe("a result", () => {
  const change = (object: string, to: string) => ({ object, action: "Change" as const, lines: [`+a: ${to}`] });
  const resultOf = (findings: object, roomBytes?: number) => {
    const folding = new Folding(roomBytes);
    for (const [cluster, { diffs, ...finding }] of Object.entries(findings)) folding.add(cluster, finding, diffs);
    return folding.result([]);
  };
  const compared = (...diffs: object[]) => ({ state: "Compared", diffs });

  test("shows a diff once, also for clusters that differ in another", () => {
    const result = resultOf({
      "s-10": compared(change("A", "1"), change("B", "ten")),
      "s-2": compared(change("A", "1"), change("B", "two")),
      "s-3": compared(),
      "s-4": { state: "Offline" },
    });
    expect([...diffLines(result, "change"), ...summaryLines(result, 1)].join("\n")).toMatchInlineSnapshot(`
      "A would change in s-2, s-10
      + a: 1

      B would change in s-2
      + a: two

      B would change in s-10
      + a: ten

      Offline, so not compared: s-4
      Compared 3 clusters: a difference in 2."
    `);
  });

  test("that is full still tells who differs", () => {
    const result = resultOf({ a: compared(change("A", "1")), b: compared(change("A", "2")) }, 100);
    expect(result.diffs).toHaveLength(1);
    expect(result.groups.map(differs)).toEqual([true, true]);
    expect(summaryLines(result, 1)).toContain("1 more object would be listed, but the diff is too large: b");
  });

  test.each([
    [{ a: compared(), b: { state: "Offline" }, c: { state: "Unsupported" } }, undefined],
    [{ b: { state: "Offline" } }, "no cluster could be compared"],
    [{ a: compared(), b: { state: "Failed", message: "no" } }, "it fails in 1 cluster: b"],
    [{ a: compared({ object: "A", lines: [], problem: "no" }) }, "it fails in 1 cluster: a"],
    [{}, expect.stringContaining("it selects no cluster")],
  ])("is an error only where it cannot be gone by: %j", (findings, trouble) => {
    expect(troubleWith(resultOf(findings))).toEqual(trouble);
  });
});
