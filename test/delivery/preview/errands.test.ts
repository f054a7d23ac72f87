import { expect, test } from "vitest";
import { candidatesOf } from "../../../src/api/selection.ts";
import { changeErrands, driftErrands } from "../../../src/delivery/preview/errands.ts";

const listing = (name: string, more = {}) => ({ name, path: `root/${name}`, phase: "Online", labels: {}, ...more });
const fleet = candidatesOf([
  listing("paris", { labels: { ring: "canary" } }),
  listing("lyon"),
  listing("nice", { labelsLost: true }),
  listing("gone", { phase: "Revoked" }),
]);
const outcomes = (errands) =>
  Object.fromEntries(
    errands.map(({ cluster, selection = "", against, state }) => [cluster, `${selection} ${against ?? state}`.trim()]),
  );
const CANARY = { clusterLabelSelector: { matchLabels: { ring: "canary" } } };

test.each([
  ["a new delivery", undefined, { clusterSelector: "paris" }, [], { paris: "Added Target" }],
  ["another selector", { clusterSelector: "lyon" }, CANARY, [], { paris: "Added Target", lyon: "Kept NotAsked" }],
  [
    "a cluster that is yet to leave",
    CANARY,
    { ...CANARY, onDelete: "Remove" },
    ["paris", "lyon", "gone", "deleted"],
    { paris: "Target", lyon: "Removed Removal" },
  ],
  ["lost labels", CANARY, { ...CANARY, onDelete: "Remove" }, ["nice"], { paris: "Target", nice: "Frozen" }],
  ["a selector that is mended", { clusterSelector: "*, !pariss" }, CANARY, ["paris"], { paris: "Target" }],
])("whom to ask about %s", (_, current, proposed, holders, expected) => {
  expect(outcomes(changeErrands({ current, proposed }, fleet, holders, () => "Target"))).toEqual(expected);
});

test("a selector that the origin would refuse is refused", () => {
  const proposed = { clusterSelector: "*, !pariss" };
  expect(() => changeErrands({ proposed }, fleet, [], () => "Target")).toThrow("did you mean paris?");
});

test("drift is asked of those that are selected, and of those that still have the delivery", () => {
  expect(outcomes(driftErrands(CANARY, fleet, ["lyon", "gone"]))).toEqual({ paris: "Current", lyon: "Current" });
});
