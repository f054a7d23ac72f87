import { describe, expect, test } from "vitest";
import { PROMOTE_ANNOTATION, REMOVAL_FINALIZER, REMOVE_ANNOTATION } from "../../../src/api/delivery.ts";
import { lastOrderOf } from "../../../src/delivery/origin/farewells.ts";
import { cycleThrough } from "../../../src/delivery/origin/problem.ts";
import { Dice } from "../../simulation/dice.ts";
import { HOUR_MS, Scene, sighting } from "./scene.ts";

const REMOVE = { onDelete: "Remove" };
const first = (count: number) => Array.from({ length: count }, (_, index) => `s${index}`);

describe("a revision", () => {
  test.each([
    [10, undefined],
    [11, "revision 2 would prune 11 of 20 objects"],
  ])("that drops %i of 20 objects halts with %s", (dropped, message) => {
    const scene = new Scene(2).settle();
    scene.revise(dropped);
    expect(scene.decide().halt?.message).toBe(message);
    expect(scene.stepOf("s0")).toMatchObject({ action: "Run", revision: message ? 1 : 2 });
  });

  test("that is halted is not given to a joiner, and passes only with allow-removal", () => {
    const scene = new Scene(2).settle();
    scene.revise(19);
    scene.sightings.set("late", sighting("late"));
    scene.decide();
    scene.pass(PROMOTE_ANNOTATION);
    scene.decide();
    expect(scene.stepOf("late")).toMatchObject({ revision: 1 });
    scene.pass();
    expect(scene.decide()).toMatchObject({ passed: { reason: "MassRemoval" }, memory: { passed: 2 } });
    scene.revise(19);
    expect(scene.decide().halt?.reason).toBe("MassRemoval");
  });

  test("that shrank while pruning was off is weighed once it is on", () => {
    const scene = new Scene(1).settle();
    scene.delivery.spec.prune = false;
    scene.revise(19);
    expect(scene.settle().stepOf("s0")).toMatchObject({ revision: 2, prune: false });
    scene.delivery.spec.prune = true;
    expect(scene.decide().halt?.reason).toBe("MassRemoval");
    expect(scene.stepOf("s0")).toMatchObject({ revision: 2, prune: false });
  });

  test("halts if the one before it is lost, unless no cluster has that", () => {
    for (const [count, reason] of [
      [1, "MassRemoval"],
      [0, undefined],
    ]) {
      const scene = new Scene(count).settle();
      scene.newest = { number: 2, fingerprint: "2", weight: "Unknown" };
      expect(scene.decide().halt?.reason).toBe(reason);
    }
  });
});

describe("clusters that are no longer selected", () => {
  test.each([
    [3, 1, false],
    [3, 2, true],
    [20, 2, false],
    [20, 3, true],
  ])("of %i, removing it from %i halts: %s", (count, leaving, halts) => {
    const scene = new Scene(count, REMOVE).settle();
    scene.label("no", ...first(leaving));
    expect(scene.decide().halt?.reason).toBe(halts ? "MassRemoval" : undefined);
    expect(scene.told("Remove")).toEqual(halts ? [] : first(leaving));
  });

  test("keep their objects by default, however many, and a later Remove does not reach them", () => {
    const scene = new Scene(3).settle();
    scene.label("no", ...first(3));
    expect(scene.decide().halt).toBeUndefined();
    scene.delivery.spec.onDelete = "Remove";
    expect(scene.settle().memory.ties.get("s0")).toEqual({ is: "Kept" });
    expect(scene.told("Remove")).toEqual([]);
  });

  test.each([
    [23, "MassRemoval"],
    [25, undefined],
  ])("count together when %i hours apart: %s", (hours, reason) => {
    const scene = new Scene(5, REMOVE).settle();
    scene.label("no", "s0");
    scene.settle().nowMs += hours * HOUR_MS;
    scene.label("no", "s1");
    expect(scene.decide().halt?.reason).toBe(reason);
    scene.nowMs += 100 * HOUR_MS;
    expect(scene.decide().halt?.reason).toBe(reason);
  });

  test("an annotation passes one halt, and not the same mistake again", () => {
    const scene = new Scene(3, REMOVE).settle();
    scene.label("no", ...first(3));
    scene.decide();
    scene.pass();
    scene.decide();
    expect(scene.told("Remove")).toEqual(first(3));
    scene.label("yes", ...first(3));
    scene.settle().label("no", ...first(3));
    expect(scene.decide().halt?.reason).toBe("MassRemoval");
  });

  test("an offline one stays to be told, and is spared if onDelete becomes Keep", () => {
    const scene = new Scene(2, REMOVE).settle();
    scene.sightings.set("s0", sighting("s0", { contact: "Unheard", listing: { phase: "Offline", labels: {} } }));
    expect(scene.settle().told("Remove")).toEqual(["s0"]);
    scene.delivery.spec.onDelete = "Keep";
    expect(scene.settle().told("Keep")).toEqual(["s0"]);
  });

  test("none is let go while a daemon that has just started has yet to hear another", () => {
    const scene = new Scene(2, REMOVE).settle();
    scene.isWarmingUp = true;
    scene.sightings.set("s1", sighting("s1", { contact: "Unheard" }));
    scene.label("no", "s0");
    expect(scene.settle().stepOf("s0")).toEqual({ action: "Stay", why: "WarmingUp" });
  });
});

test.each([{}, { clusterSelector: "*", clusterLabelSelector: undefined }])(
  "a cluster that lost its labels is frozen, with %j",
  (selector) => {
    const scene = new Scene(2, { ...REMOVE, ...selector }).settle();
    Object.assign(scene.sightings.get("s0").listing, { labels: {}, labelsLost: true });
    expect(scene.decide().parts.get("s0")).toEqual({ isSelected: true, step: { action: "Stay", why: "LabelsLost" } });
  },
);

test("suspending holds those that have it, also while it is Invalid", () => {
  const scene = new Scene(1).settle();
  scene.sightings.set("late", sighting("late"));
  scene.isValid = false;
  expect(scene.settle().told("Stay")).toEqual(["s0", "late"]);
  scene.delivery.spec.suspend = true;
  expect(scene.settle().told("Hold")).toEqual(["s0"]);
});

test("a new Delivery waits until an earlier one of its name has let go of its objects", () => {
  const scene = new Scene(0);
  scene.sightings.set("s0", sighting("s0", { holds: true, retired: "Keep" }));
  expect(scene.settle().stepOf("s0")).toEqual({ action: "Stay", why: "Ending" });
  scene.sightings.get("s0").holds = false;
  scene.decide();
  expect(scene.told("Run")).toEqual(["s0"]);
});

test("a cluster's own mass removal is allowed for that cluster, once", () => {
  const scene = new Scene(2).settle();
  scene.sightings.get("s0").report = { state: "Waiting", reason: "MassRemoval", removal: "token", revision: 1 };
  expect(scene.decide().halt?.message).toContain("s0");
  scene.pass();
  scene.decide();
  expect([scene.stepOf("s0").allowedRemoval, scene.stepOf("s1").allowedRemoval]).toEqual(["token", undefined]);
  expect(scene.settle().stepOf("s0").allowedRemoval).toBeUndefined();
});

test("an origin that is behind moves nothing until it is promoted, and then still weighs removals", () => {
  const scene = new Scene(4, REMOVE).settle();
  scene.memory = { ...scene.memory, aheadAtMs: 50 };
  Object.assign(scene.sightings.get("s3"), { isCurrent: false, forgottenAtMs: 70 });
  scene.label("no", "s0", "s1");
  expect(scene.decide().halt?.reason).toBe("FleetAhead");
  expect(scene.told("Stay")).toEqual(["s0", "s1", "s2"]);
  scene.pass(PROMOTE_ANNOTATION);
  expect(scene.decide()).toMatchObject({ halt: { reason: "MassRemoval" }, memory: { overridesUntilMs: 71 } });
  expect(scene.told("Run")).toEqual(["s2", "s3"]);
});

test.each([
  [{ finalizers: [REMOVAL_FINALIZER] }, "Remove", "Remove"],
  [{ finalizers: [] }, "Remove", "Keep"],
  [{ finalizers: [REMOVAL_FINALIZER] }, undefined, "Keep"],
  [{ annotations: { [REMOVE_ANNOTATION]: "uid" } }, "Keep", "Remove"],
  [{ annotations: { [REMOVE_ANNOTATION]: "an earlier uid" } }, "Keep", "Keep"],
])("deleting one with %j and onDelete %s means %s", (metadata, onDelete, order) => {
  expect(lastOrderOf({ metadata: { uid: "uid", deletionTimestamp: "now", ...metadata }, spec: { onDelete } })).toBe(
    order,
  );
});

test("deleting a suspended one removes nothing by onDelete alone", () => {
  const metadata = { deletionTimestamp: "now", finalizers: [REMOVAL_FINALIZER] };
  expect(lastOrderOf({ metadata, spec: { onDelete: "Remove", suspend: true } })).toBe("Keep");
});

test.each([
  [{ a: ["a"] }, "a -> a"],
  [{ a: ["x", "b"], b: ["c"], c: ["b", "a"] }, "a -> b -> c -> a"],
  [{ a: ["b"], b: ["c"], c: ["b"] }, undefined],
])("the cycle through a in %j is %s", (graph, way) => {
  expect(cycleThrough("a", (name) => graph[name] ?? [])?.message).toBe(way && `dependsOn has a cycle: ${way}`);
});

test("whatever happens, with nobody to allow it: no mass removal, no early Ready, and no change on a second look", () => {
  const seen = new Set<string>();
  for (let seed = 1; seed <= 60; seed++) {
    const dice = new Dice(seed);
    const count = dice.between(2, 40);
    const scene = new Scene(count, REMOVE).settle();
    const removedAtMs = new Map<string, number>();
    const unsafe = new Set<number>();
    for (let turn = 0; turn < 40; turn++) {
      const one = dice.pick([...scene.sightings.values()]);
      dice.pick([
        () => scene.label(dice.pick(["yes", "no"]), ...first(count).filter(() => dice.chance(0.2))),
        () => scene.label("no", one.listing.name),
        () => scene.label("yes", ...first(count)),
        () => Object.assign(one, { contact: "Unheard", listing: { ...one.listing, phase: "Offline" } }),
        () => Object.assign(one, { contact: "InTouch", listing: { ...one.listing, phase: "Online" } }),
        () => Object.assign(one.listing, { labelsLost: dice.chance(0.3) }),
        () => scene.revise(dice.between(0, 20)),
        () => Object.assign(scene, { nowMs: scene.nowMs + dice.between(0, 12) * HOUR_MS }),
        () => Object.assign(scene, { isValid: dice.chance(0.8) }),
        () => Object.assign(scene.delivery.spec, { suspend: dice.chance(0.2) }),
      ])();
      if (scene.newest.weight.dropped > 10) unsafe.add(scene.newest.number);
      const before = scene.memory;
      const { parts, halt, memory } = scene.decide();
      const where = `seed ${seed}, turn ${turn}`;
      expect(scene.decide(), where).toEqual({ parts, halt, memory, passed: undefined, rolling: expect.anything() });

      for (const [name, { step }] of parts) {
        const { labels, labelsLost } = scene.sightings.get(name).listing;
        seen.add(step.action);
        if (step.action === "Run") {
          removedAtMs.delete(name);
          expect(
            unsafe.has(step.revision) &&
              [...memory.ties.values()].some(({ is }) => is === "Holding") &&
              before.passed !== step.revision,
            where,
          ).toBe(false);
        }
        if (step.action !== "Remove" || before.ties.get(name)?.is === "Removing") continue;
        expect({ ...labels, labelsLost: !!labelsLost }, where).toEqual({ shop: "no", labelsLost: false });
        removedAtMs.set(name, scene.nowMs);
      }
      const today = [...removedAtMs.values()].filter((atMs) => scene.nowMs - atMs < 24 * HOUR_MS);
      expect(today.length, where).toBeLessThanOrEqual(Math.max(1, count / 10));

      const { phase } = scene.status();
      seen.add(phase);
      const reachable = [...scene.sightings.values()].filter(
        ({ contact, listing }) => contact === "InTouch" && parts.has(listing.name),
      );
      if (phase === "Ready")
        expect(new Set(reachable.map(({ report }) => report?.revision)), where).toEqual(new Set([scene.newest.number]));
      if (dice.chance(0.7)) scene.obey();
    }
  }
  expect([...seen]).toEqual(
    expect.arrayContaining(["Run", "Remove", "Hold", "Stay", "Ready", "Halted", "Progressing"]),
  );
});
