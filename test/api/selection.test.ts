import { expect, test } from "vitest";
import { parseLabelSelector } from "../../src/api/label-selector.ts";
import { candidatesOf, select } from "../../src/api/selection.ts";
import { compileSelector } from "../../src/api/selector.ts";

const cluster = (path, more = {}) => ({ name: path.split("/").at(-1), path, ...more });
const fleet = candidatesOf([
  cluster("root"),
  cluster("root/eu"),
  cluster("root/eu/paris", { labels: { env: "prod", zone: "zone-1" } }),
  cluster("root/eu/lyon", { labelsLost: true }),
  cluster("root/eu/gone", { phase: "Revoked" }),
  ...["store-001", "store-002", "store-100", "till-1", "till-3"].map((name) => cluster(`root/${name}`)),
]);
const selection = (clusterSelector, labels?, among = fleet) =>
  select(compileSelector({ clusterSelector, clusterLabelSelector: labels && parseLabelSelector(labels) }), among);
const names = (clusters) => clusters.map(({ name }) => name);

test.for([
  ["store-*, !store-02", "", "no cluster store-02; did you mean store-002?"],
  ["store-001, !nowhere", "", "no cluster nowhere; correct it"],
  ["*, !{paris,lyno}", "", "no cluster lyno; did you mean lyon?"],
  ["*, !ue/**", "", "no cluster at ue; did you mean eu?"],
  ["*, !paris/*", "", "no cluster at paris; did you mean eu/paris?"],
  ["*, !us/paris", "", "no cluster at us/paris; did you mean eu/paris?"],
  ["*, !store-{1..100}", "", "no cluster store-1; did you mean store-001?"],
  ["*, !till-{5..9}", "", "no cluster till-5"],
  ["*, !{till,tlil}-{1..3}", "", "no cluster tlil-1; did you mean till-1?"],
  ["*", "evn!=prod", "did you mean env?"],
  ["*", "!environment", "did you mean env?"],
  ["paris", "env notin (test,Prod)", "did you mean env=prod?"],
  [undefined, "zone,env!=production", "did you mean env=prod?"],
])("%s with the labels %j is refused: %s", ([selector, labels, words]) => {
  expect(selection(selector, labels || undefined).problem).toContain(words);
});

test.for([
  ["*, !till-{1..20}", ""],
  ["till-{1..3}, !till-2", ""],
  ["*, !gone, !eu/**, !root/*/paris, !canary-*, !till-1/**", ""],
  ["*", "!maintenance,env!=test,zone!=zone-2"],
])("%s with the labels %j is accepted", ([selector, labels]) => {
  expect(selection(selector, labels || undefined).problem).toBeUndefined();
});

test("below the root, an exclusion may speak of the origin's ancestors", () => {
  const subtree = candidatesOf([cluster("root/eu/france"), cluster("root/eu/france/paris")]);
  expect(selection("*, !root, !eu/*/paris", undefined, subtree)).toMatchObject({
    matched: [{ name: "france" }],
    problem: undefined,
  });
});

test("wildcards pass over a revoked cluster, and labels over one that lost its own", () => {
  expect(names(selection("eu/**").matched)).toEqual(["paris", "lyon"]);
  expect(selection("eu/**, gone").revoked).toMatchObject([{ name: "gone" }]);
  expect(selection("eu/**", "env!=prod")).toMatchObject({ matched: [], undecided: [{ name: "lyon" }] });
});

test("exact names need no scan of the fleet", () => {
  const unscannable = { get: fleet.get, all: () => expect.fail("it scanned") };
  const { matched } = selection("paris, till-{1..3}, !till-2, !eu", "env!=test", unscannable);
  expect(names(matched)).toEqual(["paris", "till-1", "till-3"]);
});

test.for([
  ["!maintenance", { "maintenance-window": "night" }],
  ["!gpu-broken", { gpu: "true" }],
  ["zone!=us-east-1c", { zone: "us-east-1a" }],
  ["ring!=ring-c", { ring: "ring-a" }],
])("the standing guard %s is no slip for %j", ([labels, present]) => {
  const { problem, matched } = selection("*", labels, candidatesOf([cluster("root/a", { labels: present })]));
  expect([problem, matched.length]).toEqual([undefined, 1]);
});
