import { describe, expect, test } from "vitest";
import { STEP_ANNOTATION } from "../../../src/api/delivery-spec.ts";
import { GRACE_MS } from "../../../src/delivery/member/context.ts";
import { FORGET_LAPSED_MS } from "../../../src/delivery/member/delivered.ts";
import { $, configMap } from "../revision/sources.ts";
import { FACTS, keyOf, MINUTE, SECOND, type Site, siteWith } from "./site.ts";

describe("what a revision drops", () => {
  test("is pruned after a grace", async () => {
    const site = await siteWith({ shop: ["web", "old"] });
    site.run("shop", ["web"]);
    await site.pass(GRACE_MS - 1);
    expect(site.reportOf("shop")).toMatchObject({ state: "Progressing", reason: "Pruning" });
    expect(site.takeWrites()).toEqual([]);
    await site.pass(SECOND);
    expect(site.takeWrites()).toEqual(["delete old"]);
    expect(site.reportOf("shop")).toEqual({ revision: 2, state: "Ready" });
  });

  test("stays, with no owner, if prune is off", async () => {
    const site = await siteWith({ shop: ["web", "old"] });
    site.run("shop", ["web"], { prune: false });
    await site.pass(MINUTE);
    site.run("shop", ["web"]);
    await site.pass(MINUTE);
    expect(site.takeWrites()).toEqual(["release old"]);
  });

  test("stays if the next revision names it again, however long that takes to fetch", async () => {
    const site = await siteWith({ shop: ["web", "old"] });
    site.run("shop", ["web"]);
    await site.pass(SECOND);
    site.isLinked = false;
    site.run("shop", ["web", "old", "till"]);
    await site.pass(11 * MINUTE);
    site.isLinked = true;
    await site.pass(MINUTE);
    expect(site.takeWrites()).toEqual(["create till"]);
  });

  test("is named while it cannot be deleted, and goes once it can", async () => {
    const site = await siteWith({ shop: ["web", "old"] });
    site.workloads.refusals.set(keyOf("old"), "a policy forbids it");
    site.run("shop", ["web"]);
    await site.pass(11 * MINUTE);
    const message = "ConfigMap shop/old: a policy forbids it";
    expect(site.reportOf("shop")).toMatchObject({ state: "Failed", reason: "NotRemoved", message });
    site.workloads.refusals.clear();
    await site.pass(MINUTE);
    expect(site.names).toEqual(["web"]);
  });
});

describe("an object that moves between two deliveries is never deleted", () => {
  const give = (site: Site) => site.run("base", ["issuer"]);
  const take = (site: Site) => site.run("shop", ["web", "prices"]);
  const moves: Record<string, (site: Site) => Promise<void>> = {
    "given up first": async (site) => {
      give(site);
      await site.pass(GRACE_MS - SECOND);
      take(site);
    },
    "wanted first": async (site) => {
      take(site);
      await site.pass(11 * MINUTE);
      const message = expect.stringContaining("root/ns/base");
      expect(site.reportOf("shop")).toMatchObject({ state: "Failed", reason: "Owned", message });
      give(site);
    },
    "from a delivery that is removed": async (site) => {
      site.assign("base", { action: "Remove" });
      await site.pass(SECOND);
      take(site);
    },
    "to a revision that is slow to arrive, across a restart": async (site) => {
      give(site);
      await site.pass(SECOND);
      site.isLinked = false;
      take(site);
      await site.pass(MINUTE);
      site.restart();
      await site.pass(MINUTE);
      expect(site.reportOf("base")).toMatchObject({ state: "Waiting", reason: "RemovalHeld" });
      site.isLinked = true;
    },
    "to a revision that does not render at first": async (site) => {
      give(site);
      site.run("shop", ["web", configMap("prices", { vat: $("values.vat") })]);
      await site.pass(11 * MINUTE);
      take(site);
    },
    "to a delivery that waits for the giver": async (site) => {
      give(site);
      site.run("shop", ["web", "prices"], { dependsOn: ["ns/base"] });
    },
    "to a delivery that is given another revision before it could take it": async (site) => {
      site.workloads.setHealth(keyOf("migration"), "progressing");
      site.run("shop", ["web", "prices"], { dependsOn: ["ns/base"] });
      site.run("base", ["migration", configMap("issuer", {}, { annotations: { [STEP_ANNOTATION]: "1" } })]);
      await site.pass(MINUTE);
      site.isLinked = false;
      site.run("shop", ["web", "prices", "till"]);
      site.workloads.setHealth(keyOf("migration"), "healthy");
      await site.pass(MINUTE);
      site.isLinked = true;
    },
    "by way of a third, which never takes it": async (site) => {
      site.isLinked = false;
      site.run("third", ["prices"]);
      site.assign("base", { action: "Remove" });
      await site.pass(MINUTE);
      site.assign("third", { action: "Remove" });
      await site.pass(GRACE_MS - SECOND);
      site.isLinked = true;
      take(site);
    },
    "as a cluster that was off catches up": async (site) => {
      site.isBehind = true;
      give(site);
      await site.pass(11 * MINUTE);
      take(site);
      site.isBehind = false;
    },
  };

  test.each(Object.entries(moves))("%s", async (_case, move) => {
    const site = await siteWith({ base: ["issuer", "prices"], shop: ["web"] });
    const { uid } = site.object("prices");
    await move(site);
    await site.pass(2 * GRACE_MS);
    expect(site.object("prices")).toMatchObject({ uid, owner: "root/ns/shop" });
    expect(site.reportOf("shop").state).toBe("Ready");
    await site.pass(11 * MINUTE);
    expect(site.takeWrites()).not.toContain("delete prices");
  });
});

test("a delivery that does not render holds up no prune of what it does not name", async () => {
  const site = await siteWith({ base: ["issuer", "old"] });
  site.run("shop", [configMap("web", { till: $("values.till") })]);
  site.run("base", ["issuer"]);
  await site.pass(MINUTE);
  expect(site.names).toEqual(["issuer"]);
});

describe("a change of the cluster's own values that would prune most objects", () => {
  const tills = Array.from({ length: 6 }, (_, index) => configMap(`till-${index}-${$("values.floor")}`));
  const on = (floor: string) => ({ cluster: { ...FACTS, values: { floor } } });

  test("halts, also after a restart, until that very removal is allowed", async () => {
    const site = await siteWith({ shop: tills }, on("a"));
    const order = site.run("shop", tills, on("b"));
    await site.pass(MINUTE);
    site.restart();
    site.assign("shop", { ...order, allowedRemoval: "another" });
    site.workloads.delete(keyOf("till-0-a"));
    await site.pass(11 * MINUTE);
    expect(site.takeWrites()).toEqual(["create till-0-a"]);
    const { removal, ...report } = site.reportOf("shop");
    expect(report).toMatchObject({ reason: "MassRemoval", message: expect.stringContaining("6 of its 6") });

    site.assign("shop", { ...order, allowedRemoval: removal });
    await site.pass(MINUTE);
    expect(site.names).toEqual(tills.map((_, index) => `till-${index}-b`));
  });

  test("does not count what the revision itself drops, which the origin has weighed", async () => {
    const site = await siteWith({ shop: tills }, on("a"));
    site.run("shop", tills.slice(0, 1), on("b"));
    await site.pass(MINUTE);
    expect(site.names).toEqual(["till-0-b"]);
  });
});

describe("the end of a delivery", () => {
  test.each([
    ["Keep", ["release web"]],
    ["Remove", ["delete web"]],
  ])("by %s leaves nothing of it in the store, and ends repair", async (action, writes) => {
    const site = await siteWith({ shop: ["web"] });
    site.assign("shop", { action });
    await site.pass(MINUTE);
    site.workloads.delete(keyOf("web"));
    await site.pass(11 * MINUTE);
    expect(site.takeWrites()).toEqual(writes);
    expect([site.assignments.size, site.files.size, site.shelved.size]).toEqual([0, 0, 0]);
  });

  test("that is taken back within the grace touches nothing", async () => {
    const site = await siteWith({ shop: ["web"] });
    site.assign("shop", { action: "Remove" });
    await site.pass(SECOND);
    site.run("shop", ["web"]);
    await site.pass(11 * MINUTE);
    expect(site.takeWrites()).toEqual([]);
    expect(site.reportOf("shop").state).toBe("Ready");
  });
});

describe("what an origin assigned before it lost its authority", () => {
  test("is not repaired, until it has it again", async () => {
    const site = await siteWith({ shop: ["web"] }, { origin: "eu" });
    site.setAuthority("eu", false);
    site.workloads.delete(keyOf("web"));
    await site.pass(11 * MINUTE);
    expect(site.names).toEqual([]);
    site.setAuthority("eu", true);
    await site.pass(SECOND);
    expect(site.names).toEqual(["web"]);
  });

  test("can be taken over by the root, and is forgotten after a day, with nothing removed", async () => {
    const site = await siteWith({ shop: ["web", "till"] }, { origin: "eu" });
    site.run("mine", ["web"]);
    await site.pass(11 * MINUTE);
    expect(site.reportOf("mine").reason).toBe("Owned");
    site.setAuthority("eu", false);
    await site.pass(SECOND);
    expect(site.reportOf("mine").state).toBe("Ready");
    await site.pass(FORGET_LAPSED_MS);
    expect(site.takeWrites()).toEqual(["update web"]);
    expect([...site.assignments.keys()]).toEqual(["root/ns/mine"]);
  });

  test("is not removed on its word", async () => {
    const site = await siteWith({ shop: ["web"] }, { origin: "eu" });
    site.assign("shop", { action: "Remove" }, "eu");
    await site.pass(SECOND);
    site.setAuthority("eu", false);
    await site.pass(2 * FORGET_LAPSED_MS);
    expect(site.takeWrites()).toEqual([]);
  });
});

describe("a crash after any request", () => {
  const change = (site: Site) => {
    site.run("base", ["issuer", "new"]);
    site.run("shop", [configMap("web", { colour: "red" }), "prices"]);
  };
  const end = (site: Site) => site.assign("base", { action: "Remove" });

  test.each([
    ["of a change", change, () => {}, ["issuer", "new", "prices", "web"], ["delete old"]],
    ["of a change that is then removed", change, end, ["prices", "web"], undefined],
    ["of a removal", end, () => {}, ["web"], ["delete issuer", "delete old", "delete prices"]],
  ])("%s leaves nothing over, and recreates nothing", async (_case, act, meanwhile, names, deletes) => {
    let requests = 1;
    for (; ; requests++) {
      const site = await siteWith({ base: ["issuer", "old", "prices"], shop: ["web"] });
      site.diesAtRequest = site.requests + requests;
      act(site);
      await site.pass(MINUTE);
      if (!site.isDead) break;
      meanwhile(site);
      site.restart();
      await site.pass(MINUTE);
      expect(site.names).toEqual(names);
      const deleted = site.takeWrites().filter((write) => write.startsWith("delete"));
      if (deletes) expect(deleted).toEqual(deletes);
      else expect(deleted).not.toContain("delete prices");
      expect(site.files.size).toBe(site.assignments.size);
    }
    expect(requests).toBeGreaterThan(5);
  });
});
