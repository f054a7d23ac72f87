import fc from "fast-check";
import { expect, test } from "vitest";
import type { CommandSpec } from "../../../src/api/cluster-controller.ts";
import { compileSelector } from "../../../src/api/selector.ts";
import { planOf, requestDigestOf } from "../../../src/commands/origin/plan.ts";
import { resolve, resolveAgain } from "../../../src/commands/origin/selection.ts";
import type { Fleet, Listing } from "../../../src/tree/membership/fleet.ts";

const LISTINGS = ["root", "root/eu", "root/eu/paris", "root/eu/gone", "root/c1", "root/c10"].map((path): Listing => {
  const name = path.slice(path.lastIndexOf("/") + 1);
  const phase = name === "gone" ? "Revoked" : name === "c10" ? "Offline" : "Online";
  return { name, path, phase, labels: { region: path.includes("eu") ? "eu" : "other" }, joinedAtMs: 0 };
});
const fleet: Fleet = {
  complete: true,
  get: (name) => LISTINGS.find((listing) => listing.name === name),
  all: () => LISTINGS,
  onChange: () => {},
};
const selected = (spec, resolver = resolve) => [...resolver(compileSelector(spec), fleet)].sort();

test.each([
  ["*", ["c1", "c10", "eu", "paris", "root"]],
  ["c1", ["c1"]],
  ["eu/**", ["paris"]],
  ["eu/paris, root/eu/paris, paris", ["paris"]],
  ["gone", ["gone"]],
  ["eu/gone", ["gone"]],
  ["c{1..2}", ["c1", "c2"]],
  ["c{1..2}, !c2", ["c1"]],
  ["us/paris", ["us/paris"]],
  ["root/paris", ["root/paris"]],
  ["paris, !eu/*", []],
  ["x*", []],
])("%s resolves to %j", (clusterSelector, expected) => {
  expect(selected({ clusterSelector })).toEqual(expected);
});

test("an unknown exclusion makes a command invalid, but not one that has begun", () => {
  const spec = { clusterSelector: "c*, !c01" };
  expect(() => selected(spec)).toThrow(expect.objectContaining({ reason: "InvalidSelector" }));
  expect(selected(spec, resolveAgain)).toEqual(["c1", "c10"]);
});

test("labels narrow the known names, and do not hide an unknown one", () => {
  const clusterLabelSelector = { matchLabels: { region: "eu" } };
  expect(selected({ clusterSelector: "c1, paris, typo", clusterLabelSelector })).toEqual(["paris", "typo"]);
});

test("looking names up selects what a scan of the fleet does", () => {
  const names = fc.subarray(["root", "eu", "paris", "gone", "c1", "c10", "typo"], { minLength: 1 });
  const property = fc.property(names, fc.subarray(["!c1", "!c*", "!eu/*", "!typo"]), (included, excluded) => {
    const clusterSelector = [...included, ...excluded].join();
    const scanned = selected({ clusterSelector: `${clusterSelector}, nothing-*` }, resolveAgain);
    expect(selected({ clusterSelector }, resolveAgain)).toEqual(scanned);
  });
  fc.assert(property, { seed: 1 });
});

const SPEC = { clusterSelector: "*", url: "/a" };

test.each<[CommandSpec, boolean]>([
  [{ url: "/b" }, true],
  [{ method: "POST" }, true],
  [{ body: "x" }, true],
  [{ contentType: "a/b" }, true],
  [{ destination: "printer" }, true],
  [{ method: "GET", destination: "api" }, false],
  [{ clusterSelector: "c1", timeoutSeconds: 1, deadlineSeconds: 1, suspend: true, whenOffline: "Skip" }, false],
])("whether the edit %j changes the request: %s", (edit, changes) => {
  expect(requestDigestOf({ ...SPEC, ...edit }) !== requestDigestOf(SPEC)).toBe(changes);
});

test.each([
  ["destination", { destination: "a\r\nb" }],
  ["contentType", { contentType: "a/b\r\nc: d" }],
  ["the limit", { body: "é".repeat(600_000) }],
])("a request is refused with a message that names %s", (cause, fields) => {
  expect(() => planOf({ ...SPEC, ...fields })).toThrow(cause);
});
