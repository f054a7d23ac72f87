import { describe, expect, test } from "vitest";
import { eventsBetween } from "../../../src/delivery/origin/events.ts";
import { planOf } from "../../../src/delivery/rollout/plan.ts";
import { Dice } from "../../simulation/dice.ts";
import { Stores } from "./stores.ts";

const canary = (fields = {}) => ({ name: "canary", clusterSelector: "c*", ...fields });
const NIGHTS = [{ cron: "0 2 * * *", durationSeconds: 3600 }];
const HOUR = 3600;
const seen = ({ given, says }: Stores) => [given, says];

describe("a good revision", () => {
  test("goes through a soak, an approval and batches", () => {
    const europe = { name: "europe", clusterSelector: "e*", batchSize: "50%", approval: "Manual" };
    const stores = new Stores("c e1 e2 e3 z", { stages: [canary({ soakSeconds: HOUR }), europe] });
    expect(seen(stores.revise())).toEqual(["2 1 1 1 1", "Progressing"]);
    expect(seen(stores.answer().wait(HOUR - 1))).toEqual(["2 1 1 1 1", "Waiting/Soaking"]);
    expect(stores.decision.rolling.dueAtMs).toBe(stores.nowMs + 1000);
    const soaking = stores.status;
    expect(seen(stores.wait(1))).toEqual(["2 1 1 1 1", "Waiting/Approval"]);
    expect(eventsBetween(soaking, stores.status).map(({ text }) => text)).toEqual([
      "revision 2 has passed stage canary",
      "stage europe waits for approval of revision 2",
    ]);
    expect(stores.promote().given).toBe("2 2 2 1 1");
    expect(stores.answer("Ready", "e1").given).toBe("2 2 2 1 1");
    expect(stores.status.rollout.stages).toEqual([
      { name: "canary", state: "Passed", clusters: 1, updated: 1 },
      { name: "europe", state: "Active", clusters: 3, updated: 1 },
      { name: "(rest)", state: "Pending", clusters: 1, updated: 0 },
    ]);
    expect(stores.answer().given).toBe("2 2 2 2 1");
    expect(stores.answer().given).toBe("2 2 2 2 2");
    expect(stores.answer().status).toMatchObject({ phase: "Ready", ready: 5, rollout: { stable: 2 } });
    expect(seen(stores.revise().answer().wait(HOUR))).toEqual(["3 2 2 2 2", "Waiting/Approval"]);
  });

  test("that overtakes another begins at the first stage, and takes no cluster back", () => {
    const stores = new Stores("c e1 e2", { stages: [canary(), { name: "others", batchSize: 1 }] });
    expect(stores.revise().answer().given).toBe("2 2 1");
    expect(stores.revise().given).toBe("3 2 1");
    expect(stores.answer("Ready", "e1").given).toBe("3 2 1");
  });

  test("reaches a late cluster once its stage has passed, and until then that gets the one before", () => {
    const stores = new Stores("c1 c2 e", { stages: [canary(), { name: "others", approval: "Manual" }] });
    stores.setOnline(false, "c2").revise().answer();
    expect(stores.setOnline(true, "c2").join("c3").join("z").given).toBe("2 2 1 2 1");
  });

  test("is complete without the last stage's clusters if they are off", () => {
    const stores = new Stores("c z", { stages: [canary()] });
    expect(seen(stores.setOnline(false, "z").revise().answer())).toEqual(["2 2", "Ready"]);
  });

  test("is held up by no cluster that cannot take it", () => {
    const stores = new Stores("c1 c2 z", { stages: [canary()] });
    stores.sightings.get("c2").contact = "Unsupported";
    expect(stores.revise().answer().givenTo("z")).toBe(2);
  });
});

describe("no stage passes", () => {
  test("on health that belongs to the revision before", () => {
    const stores = new Stores("c z", { stages: [canary()] }).revise();
    stores.sightings.get("c").isCurrent = true;
    expect(seen(stores.wait(HOUR))).toEqual(["2 1", "Progressing"]);
  });

  test("with its canary offline", () => {
    const stores = new Stores("c z", { stages: [canary()] }).setOnline(false, "c");
    expect(seen(stores.revise().wait(HOUR))).toEqual(["1 1", "Waiting/Offline"]);
    expect(stores.setOnline(true, "c").answer().given).toBe("2 2");
  });

  test("with no cluster in it, as after a typo", () => {
    expect(seen(new Stores("y z", { stages: [canary()] }).revise())).toEqual(["1 1", "Waiting/EmptyStage"]);
  });

  test("while more have gone silent than have answered, also in its soak", () => {
    const stores = new Stores("c1 c2 c3 z", { stages: [canary({ soakSeconds: 60 })] });
    expect(seen(stores.revise().answer().setOnline(false, "c1", "c2").wait(60))).toEqual(["2 2 2 1", "Waiting/Silent"]);
    expect(stores.setOnline(true, "c2").given).toBe("2 2 2 2");
  });

  test("while a cluster is unwell at the end of its soak", () => {
    const stores = new Stores("c1 c2 z", { stages: [canary({ soakSeconds: 60 })] });
    expect(stores.revise().answer().answer("Progressing", "c1").wait(60).given).toBe("2 2 1");
    expect(stores.answer("Ready", "c1").given).toBe("2 2 2");
  });

  test("and no third batch goes, if each batch goes silent", () => {
    const stores = new Stores("a b c", { stages: [{ name: "all", batchSize: 1 }] }).revise();
    expect(seen(stores.setOnline(false, "a").setOnline(false, "b"))).toEqual(["2 2 1", "Waiting/Silent"]);
  });
});

describe("a bad revision", () => {
  test("halts, spares whoever has not begun it, and stays halted if the canary recovers", async () => {
    const stores = new Stores("c1 c2 c3 z", { stages: [canary()] }).revise().answer("Progressing", "c2");
    expect(seen(stores.answer("Failed", "c1"))).toEqual(["2 2 1 1", "Halted/TooManyFailures"]);
    expect(stores.status.halt.message).toBe("revision 2 failed in c1; no such image");
    expect(await stores.restart()).toBe(true);
    expect(seen(stores.answer("Ready", "c1", "c2").join("c4"))).toEqual(["2 2 1 1 1", "Halted/TooManyFailures"]);
    expect(stores.retry().answer().given).toBe("2 2 2 2 2");
  });

  test("goes on when it is promoted, up to the next failure", () => {
    const stores = new Stores("c y z", { stages: [canary(), { name: "others", batchSize: 1 }] });
    expect(stores.revise().answer("Failed").promote().given).toBe("2 2 1");
    expect(seen(stores.answer("Failed"))).toEqual(["2 2 1", "Halted/TooManyFailures"]);
  });

  test("may fail within the budget, but a stage needs a success", () => {
    const stores = new Stores("c1 c2 y z", { stages: [canary()], maxFailures: "50%" }).revise();
    expect(seen(stores.answer("Failed"))).toEqual(["2 2 1 1", "Degraded"]);
    expect(stores.answer("Ready", "c2").given).toBe("2 2 2 2");
    expect(stores.answer("Failed").says).toBe("Halted/TooManyFailures");
  });

  test("goes back everywhere, and stays back", async () => {
    const stores = new Stores("c y z", { stages: [canary()], onFailure: "Rollback" });
    stores.revise().answer().answer("Ready", "y").setOnline(false, "y");
    expect(seen(stores.answer("Failed", "z"))).toEqual(["1 1 1", "RolledBack/TooManyFailures"]);
    expect(await stores.answer().restart()).toBe(true);
    stores.delivery.spec.rollout = undefined;
    expect(seen(stores.wait(HOUR))).toEqual(["1 1 1", "RolledBack/TooManyFailures"]);
    stores.delivery.spec.rollout = { stages: [canary()] };
    expect(stores.retry().given).toBe("2 1 1");
  });

  test("halts if there is nothing to go back to", () => {
    const stores = new Stores("c z", { stages: [canary()], onFailure: "Rollback" });
    stores.memory = { ...stores.memory, rollout: undefined };
    expect(seen(stores.revise().answer("Failed"))).toEqual(["2 -", "Halted/TooManyFailures"]);
  });

  test("is taken back at once by a rollback, and meets the canary again if it is brought back", () => {
    const stores = new Stores("c z", { stages: [canary()] }).revise().answer("Failed");
    expect(stores.revise({ rollbackOf: 1 }).given).toBe("3 3");
    expect(stores.answer().revise({ rollbackOf: 2 }).given).toBe("4 3");
    expect(stores.status.history.map(({ passed }) => passed)).toEqual([true, undefined, true, undefined]);
  });
});

describe("with windows", () => {
  function inZones(...zones: string[]) {
    const stores = new Stores("paris tokyo", { windows: NIGHTS });
    for (const [index, { listing }] of [...stores.sightings.values()].entries()) listing.timeZone = zones[index];
    return stores.revise();
  }

  test("each cluster's turn comes in its own night", () => {
    const stores = inZones("Europe/Paris", "Asia/Tokyo");
    expect(seen(stores)).toEqual(["1 1", "Waiting/Window"]);
    expect(stores.status.clusters.map(({ message }) => message)).toEqual([
      "its window opens at 2030-01-08 02:00 Asia/Tokyo",
      "its window opens at 2030-01-08 02:00 Europe/Paris",
    ]);
    expect(stores.decision.rolling.dueAtMs).toBe(Date.parse("2030-01-07T17:00:00Z"));
    expect(seen(stores.wait(5 * HOUR).answer())).toEqual(["1 2", "Waiting/Window"]);
    expect(seen(stores.wait(8 * HOUR).answer())).toEqual(["2 2", "Ready"]);
  });

  test.each([
    ["inside", 5.5, 2],
    ["outside", 6.5, 1],
  ])("a cluster that comes online %s its window", (_where, hours, revision) => {
    const stores = inZones("Europe/Paris", "Asia/Tokyo")
      .setOnline(false, "tokyo")
      .wait(5 * HOUR);
    expect(
      stores
        .wait((hours - 5) * HOUR)
        .setOnline(true, "tokyo")
        .givenTo("tokyo"),
    ).toBe(revision);
  });

  test("a zone that does not exist fails its cluster alone", () => {
    const stores = inZones("Europe/Pariss", "Asia/Tokyo").wait(5 * HOUR);
    expect(stores.given).toBe("- 2");
    expect(stores.status.clusters.at(-1)).toMatchObject({ names: ["paris"], state: "Failed", reason: "BadTimeZone" });
  });
});

test.each([
  [{ stages: [canary(), canary()] }, "two stages are named canary"],
  [{ stages: [{ name: "all" }, canary()] }, "the stage all has no selector, so it leaves no cluster for the next"],
  [{ stages: [canary({ clusterSelector: "!a" })] }, "the stage canary: "],
  [{ windows: [{ cron: "0 0 2 * * *" }] }, "is not five fields"],
  [{ windows: [{ cron: "2030-01-01T02:00:00" }] }, "is not five fields"],
  [{ windows: [{ cron: "0 25 * * *" }] }, "is no cron expression"],
  [{ windows: [{ cron: "0 2 30 2 *" }] }, "names no day that exists"],
])("%j is refused", (rollout, cause) => {
  expect(() => planOf(rollout)).toThrow(cause);
});

test.each(Array.from({ length: 40 }, (_, seed) => seed))(
  "seed %i: no restart moves a rollout, nor does a bad revision pass",
  async (seed) => {
    const { random } = new Dice(seed);
    const pick = (items) => items[Math.floor(random() * items.length)];
    const names = ["c1", "c2", "c3", "x", "y", "z"];
    const stages = [canary({ soakSeconds: pick([0, 60]) }), { name: "others", batchSize: pick([1, 2]) }];
    const stores = new Stores(names.join(" "), { stages, onFailure: pick(["Halt", "Rollback"]) });
    const isBad = (revision) => stores.history[revision - 1].isBad;
    const answer = (name) => stores.answer(isBad(stores.givenTo(name)) ? "Failed" : "Ready", name);
    for (let turn = 0; turn < 80; turn++) {
      const dice = random();
      if (dice < 0.08) stores.revise({ isBad: random() < 0.5 });
      else if (dice < 0.3) stores.setOnline(random() < 0.7, pick(names));
      else if (dice < 0.4) stores.wait(40);
      else if (dice < 0.45) stores.retry();
      else if (dice < 0.5) expect(await stores.restart()).toBe(true);
      else answer(pick(names));
      expect(["x", "y", "z"].filter((name) => isBad(stores.givenTo(name)))).toEqual([]);
    }
    stores.setOnline(true, ...names).revise();
    for (let turn = 0; turn < 6; turn++) stores.answer().wait(60);
    expect(stores.status).toMatchObject({ phase: "Ready", ready: names.length });
  },
);
