import { describe, expect } from "vitest";
import { clusters } from "../../src/api/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet, test } from "../support/fleet.ts";

describe("a fleet of daemon processes", () => {
  const fleet = sharedFleet({ eu: {}, paris: { parent: "eu", labels: { tier: "edge" } } });

  test("has the parents and labels that it was given", async () => {
    expect(await fleet.cluster("paris")).toMatchObject({
      metadata: { labels: { tier: "edge" } },
      status: { path: "root/eu/paris" },
    });
  });

  test("a shim records a request, and holds its answer until it is released", async () => {
    const shim = fleet.shim("paris");
    shim.answer({ code: 201, body: "made" });
    const release = shim.hold();
    const command = await fleet.submit({ clusterSelector: "paris", method: "POST", url: "/things", body: "one" });
    await eventually(() => expect(shim.requests).toMatchObject([{ method: "POST", url: "/things", body: "one" }]));
    expect((await command.get()).results).toEqual({});

    release();
    expect((await command.complete()).results).toMatchObject({ paris: { code: 201, body: "made" } });
  });

  test("a stopped daemon starts again on its port and with its state", async () => {
    expect(await fleet.daemon("eu").stop()).toEqual({ code: 0, signal: null });
    await fleet.daemon("eu").start();
    const { results } = await fleet.command({ clusterSelector: "eu, paris", url: "/" });
    expect(results).toMatchObject({ eu: { state: "Succeeded" }, paris: { state: "Succeeded" } });
  });
});

test("the next fleet finds nothing of the last on the API server that they share", async ({ fleet }) => {
  await fleet.start({ paris: {} });
  const listed = await fleet.client.resource(clusters).list();
  expect(listed.map(({ status }) => status.path)).toEqual(["root/paris", "root"]);
  expect(await fleet.kubectl(["get", "ccs", "-o", "name"])).toBe("");
});
