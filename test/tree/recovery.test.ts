import { once } from "node:events";
import { connect } from "node:net";
import { afterAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { findCondition } from "../../src/api/meta.ts";
import { LOOPBACK, reservePort } from "../../src/playground/ports.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { Network } from "../tunnel/network.ts";

const HEARTBEAT_MS = 500;
const HOMES = { eu: "root", us: "root", paris: "eu", lyon: "eu", kiosk: "paris" };

const networks = { eu: new Network(), paris: new Network(), lyon: new Network(), kiosk: new Network() };
const fleet = sharedFleet({
  eu: { controlPlane: true, env: await networks.eu.start() },
  us: { listen: true },
  paris: { parent: "eu", env: await networks.paris.start() },
  lyon: { parent: "eu", env: await networks.lyon.start() },
  kiosk: { parent: "paris", env: await networks.kiosk.start() },
});
afterAll(() => {
  for (const network of Object.values(networks)) network.close();
});

const logStarts = new Map<string, number>();

/** The parents that a daemon has attached to in this test, in order. */
function attaches(name: string) {
  const records = fleet.daemon(name).records().slice(logStarts.get(name));
  return records.filter(({ msg }) => msg === "adopted" || msg === "attached to the home parent").map((r) => r.parent);
}

function untilParents(wanted: Record<string, string>) {
  return eventually(async () => {
    for (const [name, parent] of Object.entries(wanted)) {
      expect({ name, ...(await fleet.cluster(name))?.status }).toMatchObject({ name, phase: "Online", parent });
    }
  });
}

async function readyOf(name: string) {
  return findCondition((await fleet.cluster(name))?.status?.conditions, "Ready");
}

async function expectWriteRunsOnce(names: string[], { origin = "root", body = "{}" } = {}) {
  fleet.resetShims();
  const spec = { clusterSelector: names.join(), method: "POST", url: "/orders", body } as const;
  const { status } = await fleet.command(spec, { origin });
  expect(status).toMatchObject({ phase: "Succeeded", succeeded: names.length });
  for (const name of names) expect(fleet.shim(name).requests).toHaveLength(1);
}

function cutOffFromTheRoot(...sites: Network[]) {
  for (const site of sites) site.blackHoles = [fleet.daemon("root").address, fleet.daemon("us").address];
}

beforeEach(async () => {
  for (const network of Object.values(networks)) network.heal();
  const revive = (name: string) => fleet.daemon(name).exit && fleet.daemon(name).start();
  await Promise.all(["eu", "us"].map(revive));
  // A daemon that was let down is slower to go home each time. A restart makes it forget.
  const adopted = ["paris", "lyon", "kiosk"].filter((name) => attaches(name).some((parent) => parent !== HOMES[name]));
  await Promise.all(adopted.map((name) => fleet.daemon(name).restart()));
  await untilParents(HOMES);
  await expectWriteRunsOnce(["kiosk", "lyon", "us"]);
  await untilParents(HOMES);
  for (const name of Object.keys(HOMES)) logStarts.set(name, fleet.daemon(name).records().length);
});

test("heartbeats keep a link open through a load balancer that drops idle connections", async () => {
  networks.lyon.idleMs = HEARTBEAT_MS * 2.8;
  // Two idle connections in turn show that it does drop them, and that the link has outlived both.
  for (let turn = 0; turn < 2; turn++) {
    const idle = connect(networks.lyon.port, LOOPBACK).resume();
    idle.write(`CONNECT ${fleet.daemon("eu").address} HTTP/1.1\r\n\r\n`);
    await once(idle, "data");
    idle.write("GET");
    await once(idle, "close");
  }
  await expectWriteRunsOnce(["lyon"]);
  expect(attaches("lyon")).toEqual([]);
});

test("a frame that takes ten heartbeats to cross a slow link ends neither the link nor the attachment", async () => {
  networks.lyon.bytesPerSecond = 200_000;
  await expectWriteRunsOnce(["lyon"], { body: JSON.stringify("x".repeat(1_000_000)) });
  expect(attaches("lyon")).toEqual([]);
});

test("a dead parent's children go to its neighbour, then to an ancestor, and a relay takes its subtree", async () => {
  const killedAtMs = Date.now();
  await fleet.daemon("eu").stop("SIGKILL");
  await untilParents({ paris: "us", lyon: "us", kiosk: "paris" });
  await expectWriteRunsOnce(["paris", "lyon", "kiosk"]);
  await fleet.untilPhase("Offline", "eu");

  expect(await readyOf("paris")).toMatchObject({ status: "True", message: "adopted by us; its home parent is eu" });
  expect(await fleet.cluster("paris")).toMatchObject({ spec: { parent: "eu" }, status: { path: "root/eu/paris" } });
  const ready = await readyOf("eu");
  expect(ready).toMatchObject({ status: "False", reason: "LinkClosed" });
  expect(Date.parse(ready.lastTransitionTime)).toBeGreaterThan(killedAtMs - 1000);
  const { stdout } = await fleet.cli(["tree"]);
  expect(stdout).toMatch(/eu +Offline .*offline for \w+: its link to root was closed/);
  expect(stdout).toMatch(/paris +Online .*adopted by us/);

  await fleet.daemon("us").stop("SIGKILL");
  await untilParents({ paris: "root", lyon: "root", kiosk: "paris" });
  await expectWriteRunsOnce(["paris", "lyon", "kiosk"]);
  expect(attaches("kiosk")).toEqual([]);
});

test("a frozen parent is shown offline and left, and its children return once it thaws", async () => {
  onTestFinished(() => fleet.daemon("eu").kill("SIGCONT"));
  fleet.daemon("eu").kill("SIGSTOP");
  await expectWriteRunsOnce(["paris", "lyon", "kiosk"]);
  await untilParents({ paris: "us", lyon: "us" });
  await fleet.untilPhase("Offline", "eu");
  expect(await readyOf("eu")).toMatchObject({ reason: "HeartbeatTimeout", message: "root stopped hearing from it" });

  fleet.daemon("eu").kill("SIGCONT");
  await untilParents(HOMES);
  expect(attaches("paris")).toEqual(["us", "eu"]);
  expect(attaches("kiosk")).toEqual([]);
});

test("a parent that is alive but cut off from the root is left until it reaches the root again", async () => {
  cutOffFromTheRoot(networks.eu);
  await expectWriteRunsOnce(["paris", "lyon", "kiosk"]);
  await untilParents({ paris: "us", lyon: "us", kiosk: "paris" });
  const lost = { msg: "lost the link to the parent", reason: "HeartbeatTimeout" };
  expect(fleet.daemon("eu").records().slice(logStarts.get("eu"))).toContainEqual(expect.objectContaining(lost));

  networks.eu.heal();
  await untilParents(HOMES);
  expect(attaches("paris")).toEqual(["us", "eu"]);
  expect(attaches("kiosk")).toEqual([]);
});

test("a subtree that is wholly cut off stays together, and obeys its own origin", async () => {
  cutOffFromTheRoot(...Object.values(networks));
  await fleet.untilPhase("Offline", "eu", "paris", "lyon", "kiosk");
  expect(await readyOf("kiosk")).toMatchObject({ reason: "ParentLost" });
  await expectWriteRunsOnce(["paris", "lyon", "kiosk"], { origin: "eu" });
  expect(["paris", "lyon", "kiosk"].flatMap(attaches)).toEqual([]);
});

test("a parent in a crash loop does not make its children flap", async () => {
  const eu = fleet.daemon("eu");
  await eu.stop("SIGKILL");
  await untilParents({ paris: "us", lyon: "us" });
  const isTried = ({ target, openedAtMs }) => target === eu.address && performance.now() - openedAtMs > HEARTBEAT_MS;
  for (let crashes = 0; crashes < 2; crashes++) {
    eu.spawn();
    await eventually(() =>
      expect([...networks.paris.connections, ...networks.lyon.connections].some(isTried)).toBe(true),
    );
    await eu.stop("SIGKILL");
  }
  await expectWriteRunsOnce(["paris", "lyon"]);
  expect(["paris", "lyon", "kiosk"].map(attaches)).toEqual([["us"], ["us"], []]);
});

test("a child that restarts during the outage finds a neighbour, and then its home at a new address", async () => {
  const eu = fleet.daemon("eu");
  await Promise.all([fleet.daemon("lyon").stop("SIGKILL"), eu.stop("SIGKILL")]);
  await fleet.daemon("lyon").start();
  await untilParents({ paris: "us", lyon: "us" });

  const port = await reservePort();
  onTestFinished(port.release);
  eu.flags = eu.flags.map((flag) => (flag.startsWith("--tunnel-listen=") ? `--tunnel-listen=${port.address}` : flag));
  await eu.start();
  await untilParents(HOMES);
  await expectWriteRunsOnce(["paris", "lyon", "kiosk"]);
  expect(attaches("lyon")).toEqual(["us", "eu"]);
});
