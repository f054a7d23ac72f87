import fc from "fast-check";
import { expect, test } from "vitest";
import { clipBody, storedBytes } from "../../src/commands/stored-size.ts";

const asGoWritesIt = (text) =>
  JSON.stringify(text).replace(/[<>&\u2028\u2029]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
const texts = fc.string({ unit: fc.constantFrom(...'a"\n\0<&é\u2028😀'), maxLength: 200, size: "max" });

test.each([
  [{}, 4, {}],
  [{ body: "abcd" }, 6, { body: "abcd" }],
  [{ body: "abcde" }, 6, { body: "abcd", truncated: true }],
  [{ body: "<<" }, 8, { body: "<", truncated: true }],
  [{ body: "😀😀" }, 9, { body: "😀", truncated: true }],
  [{ body: "a" }, 0, { body: "", truncated: true }],
  [{ body: "a", truncated: true }, 9, { body: "a", truncated: true }],
])("%j in %i bytes is %j", (result, maxBytes, expected) => {
  expect(clipBody(result, maxBytes)).toEqual(expected);
});

test("the stored size is that of Go's JSON", () => {
  const property = fc.property(texts, (text) => {
    expect(storedBytes(JSON.stringify(text))).toBe(Buffer.byteLength(asGoWritesIt(text)));
  });
  fc.assert(property, { seed: 1 });
});

test("a clipped body fits, is a start of whole characters, and is marked exactly when it did not fit", () => {
  const property = fc.property(texts, fc.integer({ min: 2, max: 600 }), (whole, maxBytes) => {
    const { body, truncated = false } = clipBody<{ body: string; truncated?: boolean }>({ body: whole }, maxBytes);
    expect(Buffer.byteLength(asGoWritesIt(body))).toBeLessThanOrEqual(maxBytes);
    expect([...whole].slice(0, [...body].length).join("")).toBe(body);
    expect(truncated).toBe(Buffer.byteLength(asGoWritesIt(whole)) > maxBytes);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
