import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";

// The tests tell one story, in order. Everything that the leaves hear crosses a relay of 0.1.0.
const OLD = "0.1.0";
/** Random, so that the revision has several parts even when it is compressed. */
const LARGE = randomBytes(450_000).toString("base64");

const fleet = sharedFleet({
  eu: { release: OLD },
  paris: { parent: "eu", controlPlane: {} },
  lyon: { parent: "eu", controlPlane: {}, release: OLD },
});

function deliver(edition: string, ...flags: string[]) {
  const data = { site: `\${cluster.name}`, edition, LARGE };
  const input = JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "menu" }, data });
  return fleet.cli(["deliver", "menu", "paris, lyon", "-f", "-", "--yes", ...flags], { input });
}

async function menuIn(site: string) {
  const json = await fleet.controlPlane(site).kubectl(["get", "configmap/menu", "--ignore-not-found", "--output=json"]);
  return json ? JSON.parse(json) : undefined;
}

async function expectMenu(site: string, edition: string) {
  const { LARGE: large, ...rest } = (await menuIn(site))?.data ?? {};
  expect(rest).toEqual({ site, edition });
  expect(large === LARGE).toBe(true);
}

function untilStatus(status: object) {
  return eventually(async () => {
    const { stdout } = await fleet.cli(["delivery", "status", "menu", "-o", "json"]);
    expect(JSON.parse(stdout)).toMatchObject(status);
  });
}

test("a delivery crosses an old relay, and an old member is Unsupported and not counted as done", async () => {
  expect(await deliver("first")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/lyon.*Unsupported|Unsupported.*lyon/s),
  });
  await untilStatus({
    phase: "Degraded",
    clusters: { paris: { state: "Ready", revision: 1 }, lyon: { state: "Unsupported" } },
  });
  await expectMenu("paris", "first");
  expect(await menuIn("lyon")).toBeUndefined();
});

test("the old member converges once it is upgraded, with nothing done at the root", async () => {
  await fleet.upgrade("lyon");
  await untilStatus({ phase: "Ready", clusters: { lyon: { state: "Ready", revision: 1 } } });
  await expectMenu("lyon", "first");
});

test("a member that is rolled back keeps what it has, and catches up when it is upgraded again", async () => {
  const before = await menuIn("lyon");
  await fleet.rollBack("lyon", OLD);
  await deliver("second");
  await untilStatus({ clusters: { paris: { state: "Ready", revision: 2 }, lyon: { state: "Unsupported" } } });
  expect((await menuIn("lyon"))?.metadata).toEqual(before?.metadata);

  await fleet.upgrade("lyon");
  await untilStatus({ phase: "Ready", clusters: { lyon: { state: "Ready", revision: 2 } } });
  await expectMenu("lyon", "second");
  expect((await menuIn("lyon"))?.metadata.uid).toBe(before?.metadata.uid);
});

test("a root that is rolled back removes nothing, and members repair meanwhile", async () => {
  await fleet.rollBack("root", OLD);
  await fleet.controlPlane("paris").kubectl(["delete", "configmap", "menu"]);
  await eventually(() => expectMenu("paris", "second"));

  await fleet.upgrade("root");
  await deliver("third");
  await untilStatus({ phase: "Ready", revision: 3 });
  for (const site of ["paris", "lyon"]) await expectMenu(site, "third");
});

test("a removal crosses the old relay too", async () => {
  expect(await fleet.cli(["delivery", "remove", "menu", "--yes"])).toMatchObject({ code: 0 });
  for (const site of ["paris", "lyon"]) await expect.poll(() => menuIn(site)).toBeUndefined();
});
