import { pino } from "pino";
import { describe, expect, test } from "vitest";
import { clusters, ROOT } from "../../src/api/cluster.ts";
import { runUntilStopped } from "../../src/daemon/daemon.ts";
import { Flags } from "../../src/daemon/flag-values.ts";
import { parseOptions } from "../../src/daemon/options.ts";
import { formatToken, newToken } from "../../src/identity/token.ts";
import { CHANGE_RATE, Events } from "../../src/kube/events.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { embeddedFleet } from "../support/embedded-fleet.ts";
import { eventually } from "../support/eventually.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { scratchDir } from "../support/scratch.ts";

const flags = { heartbeatInterval: "500ms" };
const fleet = embeddedFleet({
  root: { flags: { ...flags, gatewayListen: "127.0.0.1:0", offloadListen: "127.0.0.1:0" } },
  eu: { flags },
  paris: { parent: "eu", flags },
  us: { flags },
});
const quiet = { clock: systemClock, log: pino({ level: "silent" }), random: Math.random };

async function eventsOf(name: string): Promise<{ reason: string; message: string }[]> {
  const path = `/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=${name}`;
  return (await fleet.client.json({ method: "GET", path })).items;
}
const reasonsOf = async (name: string) => (await eventsOf(name)).map(({ reason }) => reason).sort();

/** What it logged at the default level. */
const shown = (name: string) => fleet.daemon(name).logs.filter(({ level }) => Number(level) >= pino.levels.values.info);

async function afterBeacons(count: number) {
  let heard = 0;
  const stop = fleet.daemon("paris").tree.beacons.onBeacon.add(() => heard++);
  await eventually(() => expect(heard).toBeGreaterThanOrEqual(count));
  stop();
}

/** Waits until a step has failed three times, and then checks that no line was shown twice. */
async function expectNoRepeats(name: string, message: string) {
  const textOf = ({ time: _time, level: _level, ...fields }: Record<string, unknown>) => JSON.stringify(fields);
  await eventually(() => {
    const tries = fleet
      .daemon(name)
      .logs.filter(({ msg }) => msg === message)
      .map(textOf);
    expect(tries.some((text) => tries.filter((other) => other === text).length >= 3)).toBe(true);
  });
  expect(shown(name).map(({ msg }) => msg)).toContain(message);
  expect(shown(name).map(textOf)).toEqual([...new Set(shown(name).map(textOf))]);
}

test("idle daemons log nothing, with every module running", async () => {
  // The start's last lines may still be to come, but a chore that logs would spoil every try.
  await eventually(async () => {
    for (const { logs } of fleet.daemons.values()) logs.length = 0;
    await afterBeacons(6);
    expect([...fleet.daemons.keys()].flatMap(shown)).toEqual([]);
  });
});

describe("Events", () => {
  test("a join, an adoption and the return home show in kubectl describe", async () => {
    await fleet.daemon("eu").stop();
    await expect.poll(() => reasonsOf("paris")).toContain("Adopted");
    await expectNoRepeats("paris", "cannot link to a parent; will try again");
    await fleet.daemon("eu").start();
    await expect.poll(() => reasonsOf("paris")).toContain("ReturnedHome");
    const described = await fleet.plane.kubectl(["describe", "ccl", "paris"]);
    expect(described).toMatch(/Normal +Joined .* joined under root\/eu with the token/);
    expect(described).toMatch(/Warning +Adopted .* adopted by (us|root); its home parent is eu/);
    expect(described).toMatch(/Normal +ReturnedHome .* attached to eu/);
  });

  test("a halted rollout and a revocation show too, and a root that restarts tells nothing again", async () => {
    fleet.daemon("eu").answer = () => 429;
    const rollout = { batchSize: 1 };
    const command = await fleet.submit({ clusterSelector: "eu,paris", method: "POST", url: "/x", rollout });
    await fleet.client.resource(clusters).patch("us", { spec: { revoked: true } });
    await expect.poll(() => reasonsOf(command.name)).toEqual(["Halted"]);
    await expect.poll(() => reasonsOf("us")).toEqual(["Joined", "Revoked"]);
    expect(await fleet.plane.kubectl(["describe", "ccs", command.name])).toMatch(
      /Warning +Halted .* halted in wave 1, because it failed in eu/,
    );

    // If the root is slow to start, paris may really move, and that is news.
    let moves = 0;
    const stop = fleet.daemon("paris").tree.router.onParent.add(() => moves++);
    const told = async () => (await Promise.all(["eu", "paris", "us", command.name].map(reasonsOf))).flat().length;
    const before = await told();
    await fleet.daemon(ROOT).stop();
    await fleet.daemon(ROOT).start();
    await (await fleet.submit({ clusterSelector: "eu,paris", method: "GET", url: "/x" })).complete();
    await afterBeacons(2);
    expect(await told()).toBeLessThanOrEqual(before + moves);
    stop();
  });

  test("ten thousand changes at once make a burst of Events, and then one that counts the rest", async () => {
    const time = { ms: 0, ring: () => {} };
    const after = (_delayMs: number, ring: () => void) => {
      time.ring = ring;
      return () => {};
    };
    const clock = { ...systemClock, monotonicMs: () => time.ms, after };
    const events = new Events(fleet.client, { ...quiet, clock, signal: new AbortController().signal });
    const object = { apiVersion: clusters.apiVersion, kind: clusters.kind, metadata: { name: "crowd" } };
    for (let count = 1; count <= 10_000; count++) events.recordChange(object, "Normal", "Joined", `number ${count}`);
    events.recordChange(object, "Warning", "Revoked", "not crowded out");
    await expect.poll(() => eventsOf("crowd")).toHaveLength(CHANGE_RATE.burst + 1);
    time.ms += CHANGE_RATE.everyMs;
    time.ring();
    await expect.poll(() => eventsOf("crowd")).toHaveLength(CHANGE_RATE.burst + 2);
    expect((await eventsOf("crowd")).map(({ message }) => message)).toContain(
      "number 10000 (9974 more Joined Events left out)",
    );
  });
});

describe("a repeated error is not logged at every retry", () => {
  test("a stranger who keeps dialling with a bad token", async () => {
    const { tree } = fleet.daemon(ROOT);
    const joinToken = formatToken(newToken(tree.identity.trust.fingerprint));
    const settings = { clusterName: "stranger", parentCluster: tree.address(), remoteShimEndpoint: "/unused" };
    const options = parseOptions(new Flags({ ...settings, joinToken, stateDir: scratchDir() }), false);
    for (let tries = 0; tries < 3; tries++) {
      const { signal } = new AbortController();
      await expect(runUntilStopped(options, { ...quiet, signal })).rejects.toThrow("is unknown");
    }
    await expectNoRepeats(ROOT, "refused an enrolment");
  });

  test("a parent that drops each link as it opens", async () => {
    const stop = fleet.daemon("paris").tree.router.onParent.add(() => setImmediate(drop));
    const drop = () => fleet.daemon("paris").tree.router.parent?.close("ProtocolError", "dropped");
    drop();
    const message = "the link to the parent keeps ending as soon as it opens";
    await expect.poll(() => fleet.daemon("paris").logs.filter(({ msg }) => msg === message).length).toBeGreaterThan(2);
    stop();
    const count = (text: string) => shown("paris").filter(({ msg }) => msg === text).length;
    expect(count("lost the link to the parent")).toBeLessThanOrEqual(3);
    expect(count("attached to the home parent") + count("adopted")).toBeLessThanOrEqual(3);
  });

  test("a reconcile that keeps failing, and then an API server that is down", async ({ onTestFinished }) => {
    const proxy = await startFaultProxy(fleet.plane);
    onTestFinished(() => proxy.close());
    await fleet.daemon(ROOT).stop();
    await fleet.daemon(ROOT).start({ kubeConfig: proxy.kubeconfig });
    proxy.inject(
      { status: 500 },
      { when: ({ method, url }) => method === "PUT" && url.includes("/clusters/"), times: 999 },
    );
    await fleet.daemon("paris").stop();
    await expectNoRepeats(ROOT, "cannot reconcile; trying again");
    proxy.inject("reset", { times: Number.POSITIVE_INFINITY });
    proxy.cut();
    await expectNoRepeats(ROOT, "cannot follow the API server; trying again");
    await fleet.daemon(ROOT).stop();
  });
});
