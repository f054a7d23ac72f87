import { describe, expect, test } from "vitest";
import { PRUNE_ANNOTATION, STEP_ANNOTATION } from "../../../src/api/delivery-spec.ts";
import { LONGEST_SETTLING_MS } from "../../../src/delivery/member/confirm-state.ts";
import { $, configMap } from "../revision/sources.ts";
import { FACTS, HOUR, keyOf, MINUTE, SECOND, Site } from "./site.ts";

const CONFIRM = { confirmSeconds: 120 };
const CONFIRM_MS = CONFIRM.confirmSeconds * SECOND;
const CUT_LINK = { revision: 2, state: "Failed", reason: "CutLink" };

const annotated = (name: string, annotations: object) => ({ ...configMap(name), metadata: { name, annotations } });
const inStep = (name: string, step: number) => annotated(name, { [STEP_ANNOTATION]: String(step) });
const web = (version: string) => ({ ...configMap("web"), data: { version } });
const versionIn = (site: Site) => JSON.parse(site.object("web").manifest).data.version;
const retry = (site: Site) => site.ask({ type: "retry", name: "ns/shop" });

/** No parent answers it while it has an object named "wall". */
function emptySite(): Site {
  const site = new Site();
  site.isFirewalled = () => site.object("wall") !== undefined;
  return site;
}

async function runningSite(objects = [web("1"), "old"], terms = {}): Promise<Site> {
  const site = emptySite();
  site.run("shop", objects, { ...CONFIRM, ...terms });
  await site.pass(MINUTE);
  expect(site.reportOf("shop")).toEqual({ revision: 1, state: "Ready" });
  site.takeWrites();
  return site;
}

describe("a change that leaves the link alone", () => {
  test("prunes, is Ready, and lets others follow only once a parent has answered; then the dials end", async () => {
    const site = await runningSite();
    site.run("shop", [web("2")], CONFIRM);
    site.run("till", ["till"], { dependsOn: ["ns/shop"] });
    await site.pass(LONGEST_SETTLING_MS - SECOND);
    expect(site.reportOf("shop")).toMatchObject({ revision: 2, state: "Progressing", reason: "Confirming" });
    expect(site.takeWrites()).toEqual(["update web"]);
    expect(site.shelved.size).toBe(3);

    await site.pass(10 * SECOND);
    expect(site.reportOf("shop")).toEqual({ revision: 2, state: "Ready" });
    expect(site.names).toEqual(["till", "web"]);
    expect(site.shelved.size).toBe(2);
    const { dials, storeWrites } = site;
    site.isLinked = false;
    await site.pass(HOUR);
    expect(site).toMatchObject({ dials, storeWrites, names: ["till", "web"] });
  });

  test.each([
    ["no link", (site: Site, isCut: boolean) => Object.assign(site, { isLinked: !isCut })],
    ["only an old connection", (site: Site, isCut: boolean) => Object.assign(site, { isFirewalled: () => isCut })],
  ])("does not begin with %s", async (_, cut) => {
    const site = emptySite();
    const order = site.run("shop", ["web"], CONFIRM);
    site.shelved.add(order.content.digest);
    cut(site, true);
    await site.pass(10 * MINUTE);
    expect(site.reportOf("shop")).toMatchObject({ state: "Waiting", reason: "NoLink" });
    expect(site.names).toEqual([]);
    cut(site, false);
    await site.pass(2 * MINUTE);
    expect(site.reportOf("shop")).toEqual({ revision: 1, state: "Ready" });
  });

  test("outlasts an outage that is shorter than the time to confirm", async () => {
    const site = await runningSite();
    site.run("shop", [web("2")], CONFIRM);
    await site.pass(SECOND);
    site.isLinked = false;
    await site.pass(CONFIRM_MS - 5 * SECOND);
    site.isLinked = true;
    await site.pass(MINUTE);
    expect(site.takeWrites()).toEqual(["update web", "delete old"]);
  });

  test("needs no dial in a cluster that is its own origin, nor when only the terms change", async () => {
    const site = new Site();
    site.run("own", ["own"], { ...CONFIRM, origin: FACTS.name });
    const order = site.run("shop", ["web"]);
    await site.pass(SECOND);
    site.assign("shop", { ...order, ...CONFIRM });
    await site.pass(SECOND);
    expect([site.reportOf("own").state, site.reportOf("shop").state, site.dials]).toEqual(["Ready", "Ready", 0]);
  });
});

describe("a change that cuts the link", () => {
  test("is taken back, and stays so until a retry", async () => {
    const site = await runningSite();
    const order = site.run("shop", [web("2"), "wall"], CONFIRM);
    await site.pass(CONFIRM_MS);
    expect(site.takeWrites()).toEqual(["update web", "create wall"]);
    await site.pass(MINUTE);
    expect(site.takeWrites()).toEqual(["update web", "delete wall"]);
    expect([versionIn(site), site.names]).toEqual(["1", ["old", "web"]]);
    const message =
      /^revision 2 cut this cluster off: no parent could be dialled for 120 s, and going back to revision 1/;
    expect(site.reportOf("shop")).toEqual({ ...CUT_LINK, message: expect.stringMatching(message) });
    expect(site.reports.filter(({ report }) => report.revision === 2 && report.state === "Ready")).toEqual([]);

    site.restart();
    site.assign("shop", { action: "Hold" });
    await site.pass(MINUTE);
    site.assign("shop", { ...order, revision: 3, confirmSeconds: undefined });
    site.workloads.delete(keyOf("old"));
    await site.pass(2 * HOUR);
    expect(site.takeWrites()).toEqual(["create old"]);
    expect(site.reportOf("shop")).toMatchObject({ ...CUT_LINK, revision: 3 });

    site.isFirewalled = () => false;
    retry(site);
    await site.pass(MINUTE);
    expect([site.reportOf("shop").state, site.names]).toEqual(["Ready", ["wall", "web"]]);
  });

  test("is tried anew if the origin rolls it back and then sends it again", async () => {
    const site = emptySite();
    const first = site.run("shop", ["web"], CONFIRM);
    await site.pass(MINUTE);
    const second = site.run("shop", ["web", "wall"], CONFIRM);
    await site.pass(5 * MINUTE);
    expect(site.reportOf("shop")).toMatchObject(CUT_LINK);
    site.assign("shop", first);
    await site.pass(MINUTE);
    expect(site.reportOf("shop")).toEqual({ revision: 1, state: "Ready" });

    site.isFirewalled = () => false;
    site.assign("shop", second);
    await site.pass(MINUTE);
    expect(site.reportOf("shop")).toEqual({ revision: 2, state: "Ready" });
  });

  test("gives way to a revision with other objects", async () => {
    const site = await runningSite();
    site.run("shop", [web("2"), "wall"], CONFIRM);
    await site.pass(5 * MINUTE);
    site.run("shop", [web("3")], CONFIRM);
    await site.pass(MINUTE);
    expect([site.reportOf("shop"), site.names]).toEqual([{ revision: 3, state: "Ready" }, ["web"]]);
  });

  test("may be one of the cluster's own values", async () => {
    const site = emptySite();
    const withName = (name: string) => ({ ...CONFIRM, cluster: { ...FACTS, values: { name } } });
    const order = site.run("shop", ["a", "b", "c", $("values.name")], withName("door"));
    await site.pass(MINUTE);
    site.assign("shop", { ...order, ...withName("wall") });
    await site.pass(5 * MINUTE);
    expect(site.names).toEqual(["a", "b", "c", "door"]);
    const message = expect.stringContaining("a change of values in revision 1 cut");
    expect(site.reportOf("shop")).toEqual({ ...CUT_LINK, revision: 1, message });
  });

  test("goes from a first revision to nothing, but for what is guarded or was there before", async () => {
    const site = emptySite();
    site.workloads.objects.set(keyOf("found"), { uid: "theirs", owner: undefined, manifest: "{}" });
    site.run("shop", ["found", annotated("data", { [PRUNE_ANNOTATION]: "false" }), "wall"], CONFIRM);
    await site.pass(5 * MINUTE);
    expect(site.takeWrites().slice(3)).toEqual(["release found", "release data", "delete wall"]);
    expect(site.reportOf("shop")).toMatchObject({ ...CUT_LINK, revision: 1 });
  });

  test("is removed although prune is off, and although more orders are on the way", async () => {
    const site = await runningSite(["web"], { prune: false });
    site.run("shop", ["wall"], { ...CONFIRM, prune: false });
    await site.pass(SECOND);
    site.isBehind = true;
    await site.pass(5 * MINUTE);
    expect(site.takeWrites()).toEqual(["create wall", "delete wall"]);
  });

  test("is taken back although it never finishes applying, and an earlier step is ill for want of the link", async () => {
    const site = await runningSite([inStep("first", 0), { ...inStep("web", 1), data: { version: "1" } }]);
    site.workloads.setHealth(keyOf("wall"), "progressing");
    site.isFirewalled = () => versionIn(site) === "2";
    const second = { ...inStep("web", 1), data: { version: "2" } };
    site.run("shop", [inStep("first", 0), second, inStep("wall", 1), inStep("last", 2)], CONFIRM);
    await site.pass(SECOND);
    site.workloads.setHealth(keyOf("first"), "progressing");
    await site.pass(5 * MINUTE);
    expect(site.takeWrites()).toEqual(["update web", "create wall", "update web", "delete wall"]);
    expect(site.reportOf("shop")).toMatchObject(CUT_LINK);
  });

  test("is taken back although a pass hangs", async () => {
    const site = await runningSite();
    site.hangsPass = () => site.object("wall") !== undefined && versionIn(site) === "2";
    site.run("shop", [web("2"), "wall"], CONFIRM);
    await site.pass(5 * MINUTE);
    expect([site.reportOf("shop"), site.names]).toMatchObject([CUT_LINK, ["old", "web"]]);
  });

  test("is taken back although it does so only once a slow workload starts", async () => {
    const site = await runningSite();
    site.isFirewalled = () => false;
    site.workloads.setHealth(keyOf("wall"), "progressing");
    site.run("shop", [web("2"), "wall"], CONFIRM);
    await site.pass(20 * MINUTE);
    expect(site.reportOf("shop")).toMatchObject({ state: "Failed", reason: "Timeout" });
    site.workloads.setHealth(keyOf("wall"), "healthy");
    await site.pass(10 * SECOND);
    site.isFirewalled = () => site.object("wall") !== undefined;
    await site.pass(5 * MINUTE);
    expect([site.reportOf("shop"), site.names]).toMatchObject([CUT_LINK, ["old", "web"]]);
  });

  test("is taken back although the delivery was suspended meanwhile", async () => {
    const site = await runningSite();
    site.run("shop", [web("2"), "wall"], CONFIRM);
    await site.pass(SECOND);
    site.assign("shop", { action: "Hold" });
    await site.pass(5 * MINUTE);
    expect([versionIn(site), site.names]).toEqual(["1", ["old", "web"]]);
  });

  test("stays if the origin drops the need to confirm it, or ends the delivery", async () => {
    for (const next of [(order) => ({ ...order, confirmSeconds: undefined }), () => ({ action: "Keep" })]) {
      const site = await runningSite(["web"]);
      const order = site.run("shop", ["web", "wall"], CONFIRM);
      await site.pass(MINUTE);
      site.assign("shop", next(order));
      await site.pass(10 * MINUTE);
      expect(site.names).toEqual(["wall", "web"]);
    }
  });

  test("goes back to the last that was confirmed, if it overtook one that was not", async () => {
    const site = await runningSite();
    site.run("shop", [web("2"), "extra"], CONFIRM);
    await site.pass(5 * SECOND);
    site.run("shop", [web("3"), "wall"], CONFIRM);
    await site.pass(5 * MINUTE);
    expect([versionIn(site), site.names]).toEqual(["1", ["old", "web"]]);
    expect(site.reportOf("shop")).toMatchObject({ ...CUT_LINK, revision: 3 });
  });

  test("gets the blame when an object that was slow to go has gone", async () => {
    const site = await runningSite();
    site.run("shop", [web("2"), "wall"], CONFIRM);
    await site.pass(SECOND);
    site.workloads.refusals.set(keyOf("wall"), "not now");
    await site.pass(8 * MINUTE);
    expect(site.reportOf("shop")).toMatchObject({ revision: 2, state: "Progressing", reason: "GoingBack" });
    site.workloads.refusals.clear();
    await site.pass(2 * MINUTE);
    expect(site.reportOf("shop")).toMatchObject(CUT_LINK);
  });

  test("is found out by a later try, if the link is slow to return", async () => {
    const site = await runningSite();
    let cutUntilMs = 0;
    site.workloads.onWrite.add(({ verb, key }) => {
      if (key === keyOf("wall")) cutUntilMs = verb === "delete" ? site.timeline.nowMs + 50 * SECOND : Infinity;
    });
    site.isFirewalled = () => site.timeline.nowMs < cutUntilMs;
    site.run("shop", [web("1"), "wall"], CONFIRM);
    await site.pass(HOUR);
    expect(site.takeWrites()).toEqual(["create wall", "delete wall", "create wall", "delete wall"]);
    expect(site.reportOf("shop")).toMatchObject(CUT_LINK);
  });

  test("takes the blame alone, though another delivery changed with it", async () => {
    const site = emptySite();
    site.run("net", ["wall"], CONFIRM);
    site.run("shop", ["web"], CONFIRM);
    await site.pass(MINUTE);
    expect(site.reportOf("shop")).toMatchObject({ state: "Waiting", reason: "AwaitingTurn" });
    await site.pass(5 * MINUTE);
    expect([site.reportOf("net").reason, site.reportOf("shop").state]).toEqual(["CutLink", "Ready"]);
  });

  test("is taken back although it restarts the daemon over and over", async () => {
    const site = await runningSite();
    site.run("shop", [web("2"), "wall"], CONFIRM);
    for (let restarts = 0; restarts < 40; restarts++) {
      await site.pass(15 * SECOND);
      site.restart();
    }
    await site.pass(SECOND);
    expect([site.reportOf("shop"), site.names]).toMatchObject([CUT_LINK, ["old", "web"]]);
  });
});

/** The link goes as the second revision is applied, and is back after 10 minutes. */
async function sufferOutage(site: Site, pass = (durationMs: number) => site.pass(durationMs)) {
  const stop = site.workloads.onWrite.add(() => {
    site.isLinked = false;
  });
  site.run("shop", [web("2"), "new"], CONFIRM);
  await pass(10 * MINUTE);
  const meanwhile = [versionIn(site), site.names];
  stop();
  site.isLinked = true;
  await pass(5 * MINUTE);
  return meanwhile;
}

test("an outage with another cause condemns nothing, and the change is tried again", async () => {
  const site = await runningSite();
  expect(await sufferOutage(site)).toEqual(["1", ["old", "web"]]);
  const reasons = site.reports.filter(({ report }) => report.revision === 2).map(({ report }) => report.reason);
  expect(reasons.slice(0, 5)).toEqual(["Applying", "Confirming", "GoingBack", "Outage", "NoLink"]);
  expect([site.reportOf("shop"), site.names]).toEqual([{ revision: 2, state: "Ready" }, ["new", "web"]]);
});

describe("a crash after any request changes nothing about the end of", () => {
  async function atEachRequest(play: (site: Site, pass: (durationMs: number) => Promise<void>) => Promise<void>) {
    for (let request = 1; ; request++) {
      const site = await runningSite();
      site.diesAtRequest = site.requests + request;
      await play(site, async (durationMs) => {
        for (let leftMs = durationMs; leftMs > 0; leftMs -= 30 * SECOND) {
          await site.pass(30 * SECOND);
          if (site.isDead) site.restart();
        }
      });
      if (site.requests < site.diesAtRequest) return expect(request).toBeGreaterThan(10);
    }
  }

  test("a good change", () =>
    atEachRequest(async (site, pass) => {
      site.run("shop", [web("2")], CONFIRM);
      await pass(2 * MINUTE);
      expect([site.reportOf("shop"), site.names]).toEqual([{ revision: 2, state: "Ready" }, ["web"]]);
    }));

  test("one that cuts the link", () =>
    atEachRequest(async (site, pass) => {
      site.run("shop", [web("2"), "wall"], CONFIRM);
      await pass(5 * MINUTE);
      expect(site.takeWrites()).toEqual(["update web", "create wall", "update web", "delete wall"]);
      expect(site.reportOf("shop")).toMatchObject(CUT_LINK);
    }));

  test("an outage", () =>
    atEachRequest(async (site, pass) => {
      expect(await sufferOutage(site, pass)).toEqual(["1", ["old", "web"]]);
      expect(site.reports.filter(({ report }) => report.state === "Failed")).toEqual([]);
      expect(site.names).toEqual(["new", "web"]);
    }));
});
