import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeRecord, encodeRecord, MAX_RECORD_BYTES } from "../../../src/commands/origin/record.ts";
import { digestOf } from "../../../src/runtime/digest.ts";

const HEAD = { id: "a".repeat(32), name: "n", digest: "d", seq: 1, startedAtMs: 1.5, selector: "s", attempt: 0 };
const recordOf = (clusters) => ({ ...HEAD, batches: [{ attempt: 0, clusters }] });

test("a record reads back as it was written, with few names or many", () => {
  const batch = fc.record({
    attempt: fc.nat(3),
    release: fc.option(fc.record({ joinedByMs: fc.nat(), cutoffMs: fc.nat() }), { nil: undefined }),
    clusters: fc
      .array(fc.string({ unit: fc.constantFrom(..."abc01-/"), minLength: 1 }), { maxLength: 400, size: "max" })
      .map((names) => names.toSorted()),
  });
  const property = fc.property(fc.array(batch, { maxLength: 3 }), (batches) => {
    expect(decodeRecord(encodeRecord({ ...HEAD, batches }))).toEqual({ ...HEAD, batches });
  });
  fc.assert(property, { seed: 1, numRuns: 50, examples: [[[{ attempt: 0, release: undefined, clusters: [] }]]] });
});

test("fifty thousand numbered clusters fit in an annotation", () => {
  const text = encodeRecord(recordOf(Array.from({ length: 50_000 }, (_, index) => `store-${index}`)));
  expect(text.length).toBeLessThan(MAX_RECORD_BYTES);
  expect(decodeRecord(text).batches[0]?.clusters).toHaveLength(50_000);
});

test("names that do not fit are refused with the cure", () => {
  const names = Array.from({ length: 10_000 }, (_, index) => digestOf(String(index)));
  expect(() => encodeRecord(recordOf(names))).toThrow("split the command");
});

const changed = (fields) => JSON.stringify({ ...JSON.parse(encodeRecord(recordOf(["a"]))), ...fields });

test.each([
  ["", "not a record"],
  ["[]", "not a record"],
  [changed({ version: 2 }), "a later release"],
  [changed({ id: "x" }), "id"],
  [changed({ batches: [null] }), "cannot be read"],
  [changed({ batches: [{ attempt: 0, clusters: "~AAAA" }] }), "cannot be read"],
])("the damaged record %s is Invalid, not a fresh start", (text, cause) => {
  const error = { reason: "UnreadableRun", message: expect.stringContaining(cause) };
  expect(() => decodeRecord(text)).toThrow(expect.objectContaining(error));
});
