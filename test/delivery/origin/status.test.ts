import { expect, test } from "vitest";
import { deliveries } from "../../../src/api/delivery.ts";
import { eventsBetween, Repairs } from "../../../src/delivery/origin/events.ts";
import { groupsOf, MAX_GROUPS } from "../../../src/delivery/origin/lines.ts";
import { Scene, sighting } from "./scene.ts";

const OFFLINE = { contact: "Unheard", listing: { phase: "Offline" } };
const saying = (report, isCurrent = true) => ({ holds: true, isCurrent, report: { revision: 1, ...report } });
const READY = saying({ state: "Ready" });

test.each([
  ["all are ready", [READY, READY], "Ready", { ready: 2 }],
  ["one is offline", [READY, OFFLINE], "Ready", { ready: 1, offline: 1 }],
  ["one failed, and went offline", [READY, { ...saying({ state: "Failed" }), ...OFFLINE }], "Ready", { failed: 0 }],
  ["one has drifted", [READY, saying({ state: "Ready", drifted: true })], "Ready", { drifted: 1 }],
  ["one has yet to be heard", [READY, { contact: "Unheard" }], "Progressing", { ready: 1, offline: 0 }],
  ["one is ready on an earlier order", [READY, saying({ state: "Ready" }, false)], "Progressing", { ready: 1 }],
  ["one is ready on another revision", [saying({ state: "Ready", revision: 0 })], "Progressing", { ready: 0 }],
  ["one failed on an earlier order", [saying({ state: "Failed" }, false)], "Progressing", { failed: 0 }],
  ["one waits for a dependency", [READY, saying({ state: "Waiting" })], "Waiting", { ready: 1 }],
  ["one has failed", [saying({ state: "Progressing" }), saying({ state: "Failed" })], "Degraded", { failed: 1 }],
  ["one is too old", [READY, { contact: "Unsupported" }], "Degraded", { failed: 1 }],
  ["all are offline", [OFFLINE], "Waiting", { offline: 1 }],
  ["none is selected", [], "Waiting", { selected: 0 }],
])("when %s", (_, clusters, phase, counts) => {
  const scene = new Scene(0);
  for (const [index, one] of clusters.entries()) scene.sightings.set(`s${index}`, sighting(`s${index}`, one));
  scene.decide();
  const status = scene.status();
  expect(status).toMatchObject({ phase, ...counts });
  expect(status.conditions[0]).toMatchObject({ type: "Ready", status: phase === "Ready" ? "True" : "False" });
  expect(deliveries.schema.parse(scene.delivery).status).toEqual(status);
});

test("a restart changes nothing while clusters dial, but one that stays silent stops counting", () => {
  const scene = new Scene(2).settle();
  const before = scene.status();
  Object.assign(scene, { isWarmingUp: true, nowMs: 60_000 });
  for (const name of ["s0", "s1"]) scene.sightings.set(name, sighting(name, { contact: "Unheard" }));
  expect(scene.settle().status()).toEqual(before);
  scene.sightings.set("s0", sighting("s0", READY));
  scene.sightings.set("s1", sighting("s1", OFFLINE));
  scene.isWarmingUp = false;
  expect(scene.settle().status().clusters).toEqual([
    { state: "Ready", revision: 1, names: ["s0"] },
    { state: "Ready", revision: 1, offline: true, names: ["s1"] },
  ]);
});

test("a revision that was made while the daemon was down is not Ready by what clusters said before", () => {
  const scene = new Scene(1).settle();
  scene.status();
  scene.isWarmingUp = true;
  scene.sightings.set("s0", sighting("s0", { contact: "Unheard" }));
  scene.revise(0);
  expect(scene.settle().status()).toMatchObject({ phase: "Progressing", ready: 0, clusters: [{ revision: 1 }] });
});

test("10,000 clusters that each say something else fit in an object, in whatever order they come", () => {
  const lines = Array.from({ length: 10_000 }, (_, index) => [
    `store-${index}-`.padEnd(63, "x"),
    index % 2
      ? { state: "Ready", revision: 3 }
      : { state: "Failed", revision: 3, message: `${index}`.padEnd(1000, "!") },
  ]);
  const groups = groupsOf(new Map(lines));
  expect(groups).toHaveLength(MAX_GROUPS + 1);
  expect(JSON.stringify(groups).length).toBeLessThan(400 * 1024);
  expect(groups.reduce((sum, { names, unnamed = 0 }) => sum + names.length + unnamed, 0)).toBe(10_000);
  expect(groups[0]).toEqual({ state: "Ready", revision: 3, names: [], unnamed: 5000 });
  expect(groupsOf(new Map(lines.toReversed()))).toEqual(groups);
});

test("each change of the status is one Event, however many clusters it is about", () => {
  const scene = new Scene(300).settle();
  const ready = scene.status();
  expect(eventsBetween(undefined, ready).map(({ reason }) => reason)).toEqual(["NewRevision", "Ready"]);
  expect(eventsBetween(ready, ready)).toEqual([]);
  scene.revise(20);
  expect(eventsBetween(ready, scene.settle().status()).map(({ reason }) => reason)).toEqual([
    "NewRevision",
    "MassRemoval",
  ]);
});

test("repairs fold over clusters, and those from before a restart are no news", () => {
  const repairs = new Repairs();
  const at = (count) =>
    ["a", "b"].map((name) => sighting(name, saying({ state: "Ready", repaired: { count, what: "ConfigMap x" } })));
  expect(repairs.take(at(7))).toBeUndefined();
  expect(repairs.take(at(9))).toMatchObject({ count: 4, event: { text: "repaired in a, b: ConfigMap x" } });
  expect(repairs.take(at(9))).toBeUndefined();
});
