import { expect, test } from "vitest";
import { labelMatcher, labelSelectorProblem, parseLabelSelector } from "../../src/api/label-selector.ts";
import { UsageError } from "../../src/runtime/errors.ts";

test.each([
  ["tier=edge", true],
  ["tier == edge", true],
  ["tier=Edge", false],
  ["tier!=edge", false],
  ["zone!=a", true],
  ["tier in (hub, edge), example.com/canary", true],
  ["tier notin (hub,edge)", false],
  ["zone notin (a)", true],
  ["zone in (a,)", false],
  ["example.com/canary=", true],
  ["zone=", false],
  ["!zone,", true],
  ["! tier", false],
  ["tier=hub,tier=edge", false],
  ["constructor", false],
])("%j on an edge canary is %j", (text, expected) => {
  expect(labelMatcher(parseLabelSelector(text))({ tier: "edge", "example.com/canary": "" })).toBe(expected);
});

test("equalities become matchLabels, as a person would write them", () => {
  expect(parseLabelSelector("tier=edge,zone in (a,b)")).toEqual({
    matchLabels: { tier: "edge" },
    matchExpressions: [{ key: "zone", operator: "In", values: ["a", "b"] }],
  });
});

test.each([
  ["tier edge", "not a label requirement"],
  ["size>3", "not a label requirement"],
  ["zone in (a", "not a label requirement"],
  ["=edge", "not a label requirement"],
  ["zone in ()", "at least one value"],
  ["-tier=edge", "label key"],
  ["__proto__=x", "label key"],
  ["a/b/c", "label key"],
  ["Example.com/tier", "lower-case domain"],
  ["tier=a=b", "label value"],
  [`tier=${"x".repeat(64)}`, "label value"],
])("%j is refused", (text, cause) => {
  expect(() => parseLabelSelector(text)).toThrow(UsageError);
  expect(() => parseLabelSelector(text)).toThrow(cause);
});

test("Exists with values is refused rather than read as In", () => {
  expect(labelSelectorProblem({ matchExpressions: [{ key: "a", operator: "Exists", values: ["b"] }] })).toMatch(
    "no values",
  );
});
