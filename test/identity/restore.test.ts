import { beforeAll, describe, expect, test } from "vitest";
import { clusters } from "../../src/api/cluster.ts";
import { DEFAULT_NAMESPACE } from "../../src/api/core.ts";
import { SecretStore } from "../../src/state/secret-store.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { expectToObey, untilExpelled, untilStatus, urlsAskedOf } from "./observations.ts";

const fleet = sharedFleet({ eu: {}, us: { listen: true }, paris: { parent: "eu" }, stolen: {}, store: {} });

const write = (clusterSelector, url) => fleet.submit({ clusterSelector, method: "POST", url });
const storedNotices = () => new SecretStore(fleet.client, DEFAULT_NAMESPACE).read("notices-0");

let snapshot: string;
let writes: Awaited<ReturnType<typeof write>>[];
let notices: string | undefined;

// The snapshot holds one write that is pending and one that the root has not seen. Much happens after it.
beforeAll(async () => {
  await fleet.daemon("stolen").stop();
  const release = fleet.shim("paris").hold();
  const pending = await write("paris", "/pending");
  await eventually(() => expect(urlsAskedOf(fleet, "paris")).toEqual(["/pending"]));
  await fleet.daemon("root").stop();
  writes = [pending, await write("paris", "/unrecorded")];
  snapshot = await fleet.controlPlane().snapshot();
  release();
  await fleet.daemon("root").start();
  for (const command of writes) await command.complete();
  expect(urlsAskedOf(fleet, "paris")).toEqual(["/pending", "/unrecorded"]);

  await fleet.client.resource(clusters).patch("stolen", { spec: { revoked: true } });
  await fleet.client.resource(clusters).patch("paris", { spec: { parent: "us" } });
  await fleet.start({
    berlin: { parent: "eu" },
    spare: { clusterName: "store", token: await fleet.token(["--replace=store"]) },
  });
  await untilExpelled(fleet, "store");
  await untilStatus(fleet, "paris", { phase: "Online", path: "root/us/paris", parent: "us" });
  await fleet.untilPhase("Revoked", "stolen");
  notices = await storedNotices();
});

async function expectNothingLostOrRepeated() {
  for (const command of writes) expect((await command.complete()).results.paris.state).toBe("Succeeded");
  expect(urlsAskedOf(fleet, "paris")).toEqual([]);

  await untilStatus(fleet, "berlin", { phase: "Online", path: "root/eu/berlin" });
  expect((await fleet.cluster("berlin")).status.conditions.map(({ type }) => type)).toContain("LabelsLost");
  await untilStatus(fleet, "paris", { phase: "Online", path: "root/us/paris" });
  await eventually(async () => expect((await fleet.cluster("paris")).spec).toEqual({ parent: "us" }));
  await fleet.untilPhase("Revoked", "stolen");
  await fleet.untilPhase("Online", "store");
  await expectToObey(fleet, "eu", "us", "paris", "berlin", "store");
  expect(urlsAskedOf(fleet, "spare")).toEqual(["/version"]);
  // So that the next start, and the next backup, need no member to remind them.
  await eventually(async () => expect((await storedNotices())?.length).toBe(notices.length));
}

describe("after a restore from an older snapshot", () => {
  test("a root that kept running regains members, moves and revocations, and repeats no write", async () => {
    await fleet.controlPlane().restore(snapshot);
    await expectNothingLostOrRepeated();
  });

  test("so does a root that starts afresh, and it commands no revoked cluster that is first to dial", async () => {
    const root = fleet.daemon("root");
    const witnesses = ["eu", "us", "paris", "berlin", "spare"].map((name) => fleet.daemon(name));
    await Promise.all([root, ...witnesses].map((daemon) => daemon.stop()));
    await fleet.controlPlane().restore(snapshot);
    const secret = await write("stolen", "/secret");
    // The root waits a number of intervals for a second member, and a busy machine must not use those up.
    root.flags.push("--heartbeat-interval=30s");
    await Promise.all([root.start(), fleet.daemon("stolen").start()]);

    await Promise.all(witnesses.map((daemon) => daemon.start()));
    await untilExpelled(fleet, "stolen");
    expect((await secret.complete()).results.stolen.state).toBe("Failed");
    expect(urlsAskedOf(fleet, "stolen")).toEqual([]);
    await expectNothingLostOrRepeated();
  });
});
