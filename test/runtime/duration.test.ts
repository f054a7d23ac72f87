import fc from "fast-check";
import { expect, test } from "vitest";
import { formatDuration, parseDuration } from "../../src/runtime/duration.ts";
import { UsageError } from "../../src/runtime/errors.ts";

test.each([
  ["0", 0],
  ["0s", 0],
  ["500ms", 500],
  ["1h30m", 5_400_000],
  ["1.5h", 5_400_000],
  ["1m5ms", 60_005],
  ["7d", 604_800_000],
  ["0.1ms", 1],
])("%s is %d ms", (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test.each(["", "30", "-1s", "1h 30m", "1h30", "s", "1w", "1e3s", "x1s", "99999999d"])("%j is refused", (text) => {
  expect(() => parseDuration(text)).toThrow(UsageError);
});

test.each([
  [-5, "0s"],
  [999, "999ms"],
  [1999, "1s"],
  [5_400_000, "1h30m"],
  [3_605_000, "1h"],
  [90_061_000, "1d1h"],
])("%d ms reads as %s", (ms, text) => {
  expect(formatDuration(ms)).toBe(text);
});

test("a formatted duration parses to no more than it was, and to more than half of it", () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 2 ** 40 }), (ms) => {
      const parsedMs = parseDuration(formatDuration(ms));
      return parsedMs <= ms && parsedMs > ms / 2;
    }),
    { seed: 1 },
  );
});
