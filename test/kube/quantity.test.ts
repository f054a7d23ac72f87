import { expect, test } from "vitest";
import { quantitySchema } from "../../src/api/resources.ts";
import { amountsOf, asScheduled, resourceListOf } from "../../src/kube/amounts.ts";
import { formatQuantity, parseQuantity, QuantityError, UNIT } from "../../src/kube/quantity.ts";

// test/advertise/collector.test.ts compares thousands more with the API server's own reading.
test.for([
  ["1.5Gi", 1_610_612_736n * UNIT, "1536Mi"],
  ["1e3", 1000n * UNIT, "1e3"],
  ["1E3", 1000n * UNIT, "1e3"],
  ["1E", 10n ** 18n * UNIT, "1E"],
  ["100n", 100n, "100n"],
  ["0.1", UNIT / 10n, "100m"],
  ["+.5k", 500n * UNIT, "500"],
  ["-1.5Gi", -1_610_612_736n * UNIT, "-1536Mi"],
  ["0.1n", 1n, "1n"],
  ["-0.1n", -1n, "-1n"],
  ["1e-999999999", 1n, "1e-9"],
  ["0Gi", 0n, "0"],
  ["9007199254740993", 9_007_199_254_740_993n * UNIT, "9007199254740993"],
  ["16Ei", (2n ** 63n - 1n) * UNIT, "9223372036854775807"],
  [2000, 2000n * UNIT, "2k"],
] as const)("%s is read exactly, and printed in canonical form", ([given, nanos, canonical]) => {
  expect(parseQuantity(given).nanos).toBe(nanos);
  expect(formatQuantity(parseQuantity(given))).toBe(canonical);
});

test.for(["", ".", "Gi", "1K", "1ki", "1 Gi", "1GiB", "1e", "1e1.5", "1e3Ki", "0x10", "1e999999999", "9".repeat(129)])(
  "%j is refused",
  (given) => {
    expect(() => parseQuantity(given)).toThrow(QuantityError);
  },
);

test("an amount that cannot be read loses no other", () => {
  expect(resourceListOf(amountsOf({ cpu: "1e999", memory: "1Gi" }))).toEqual({ memory: "1Gi" });
});

test("only bytes are printed with binary suffixes", () => {
  const given = { cpu: "2048", memory: "2048", "ephemeral-storage": "1000", "hugepages-2Mi": "4194304" };
  expect(resourceListOf(amountsOf(given))).toEqual({
    cpu: "2048",
    memory: "2Ki",
    "ephemeral-storage": "1k",
    "hugepages-2Mi": "4Mi",
  });
});

test("an absurd amount stays short enough to advertise", () => {
  const { cpu } = resourceListOf(asScheduled(amountsOf({ cpu: "1e100" })));
  expect(quantitySchema.parse(cpu)).toBe("9223372036854775807m");
});
