import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { configMaps, DEFAULT_NAMESPACE } from "../../src/api/core.ts";
import { leases } from "../../src/api/lease.ts";
import { bindingTo, roleBindings, roles, userSubject } from "../../src/api/rbac.ts";
import { KNOCK_ANNOTATION, SoleLease } from "../../src/daemon/leadership/sole-lease.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { readPresence, soleLeaseName } from "../../src/kube/presence.ts";
import { DaemonProcess } from "../../src/playground/daemon-process.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { eventually } from "../support/eventually.ts";
import { executable } from "../support/executable.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";

const fleet = sharedFleet({ root: { flags: ["--gateway-listen=127.0.0.1:0"] }, paris: {} });
const LEASE = soleLeaseName("root");
const held = () => fleet.client.resource(leases, DEFAULT_NAMESPACE);
const presence = async () => readPresence(fleet.client, DEFAULT_NAMESPACE, await fleet.cluster("root"));
const moveElsewhere = () =>
  held().patch(LEASE, { metadata: { annotations: { "clustercontroller.io/machine": "another" } } });

function again(name, ...more) {
  const { flags, env } = fleet.daemon(name);
  const second = new DaemonProcess({
    name,
    executable: executable(),
    dir: scratchDir("second"),
    flags: [...flags.filter((flag) => !flag.startsWith("--gateway")), "--tunnel-listen=127.0.0.1:0", ...more],
    env,
    address: undefined,
    signal: new AbortController().signal,
  });
  onTestFinished(() => second.close());
  second.spawn();
  return second;
}

async function expectRefused(second, holder) {
  await expect.poll(() => second.exit).toMatchObject({ code: 1 });
  expect(second.logs()).toMatch(new RegExp(`already running.*${holder}`));
}

test.for(["root", "paris"])("%s, started a second time, says who is running and disturbs nothing", async (name) => {
  const before = await fleet.cluster("paris");
  await expectRefused(again(name), `process ${fleet.daemon(name).pid} on `);
  expect(await fleet.client.resource(configMaps, DEFAULT_NAMESPACE).get("clustercontroller-gateway")).toBeDefined();
  expect((await fleet.cluster("paris")).status).toEqual(before.status);
  expect(await presence()).toEqual({ state: "running" });
});

test("a daemon that was killed is seen to have stopped, unless 0.1.0 may have taken its place", async () => {
  await fleet.daemon("root").stop("SIGKILL");
  // The holder's own clock says nothing.
  await held().patch(LEASE, { spec: { renewTime: "2100-01-01T00:00:00.000000Z" } });
  await expect.poll(presence).toMatchObject({ state: "stopped" });
  const rolledBack = { ...(await fleet.cluster("root")), status: { version: "0.1.0" } };
  expect(await readPresence(fleet.client, DEFAULT_NAMESPACE, rolledBack)).toMatchObject({ state: "unknown" });
  await fleet.daemon("root").start();
  expect(await presence()).toEqual({ state: "running" });
});

test("from another machine, a live daemon is left alone and a dead one is succeeded", async () => {
  const root = fleet.daemon("root");
  // It renews seldom, so its Lease neither runs out nor is put right meanwhile.
  root.flags.push("--heartbeat-interval=1m");
  await root.restart("SIGKILL");
  await moveElsewhere();
  await expectRefused(again("root"), `process ${root.pid} on `);
  await root.stop("SIGKILL");
  await moveElsewhere();
  await root.start();
});

test("a holder that may not watch its Lease still answers a knock", async () => {
  const metadata = { name: "unwatched" };
  const rules = [{ apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["get", "create", "update"] }];
  await fleet.client.resource(roles, DEFAULT_NAMESPACE).create({ metadata, rules });
  const binding = bindingTo("Role", metadata.name, [userSubject(metadata.name)]);
  await fleet.client.resource(roleBindings, DEFAULT_NAMESPACE).create({ metadata, ...binding });
  const { connection } = fleet.client;
  const requestOptions = async () => {
    const options = await connection.requestOptions();
    return { ...options, headers: { ...options.headers, "impersonate-user": metadata.name } };
  };
  const client = new KubeClient({ server: connection.server, requestOptions, refused() {}, close() {} });
  const end = new AbortController();
  onTestFinished(() => end.abort());
  const runtime = { clock: systemClock, log: pino({ enabled: false }), signal: end.signal, random: Math.random };
  const options = { name: "oslo", namespace: DEFAULT_NAMESPACE, modules: new Set(), heartbeatMs: 60_000 };
  const lease = new SoleLease(options, client, runtime);
  await eventually(() => lease.acquire(end.signal));
  lease.keep(() => {});
  const name = soleLeaseName("oslo");
  await held().patch(name, { metadata: { annotations: { [KNOCK_ANNOTATION]: "another" } } });
  await expect.poll(async () => (await held().get(name)).metadata.annotations[KNOCK_ANNOTATION]).toBeUndefined();
});

test("the gateway's address is put back", async () => {
  const objects = fleet.client.resource(configMaps, DEFAULT_NAMESPACE);
  await objects.delete("clustercontroller-gateway");
  await expect.poll(() => objects.get("clustercontroller-gateway")).toBeDefined();
});

test("a daemon that wakes to find that a replica leads gives way", async () => {
  const root = fleet.daemon("root");
  root.flags.push("--heartbeat-interval=500ms");
  await root.restart();
  const replica = again("root", "--leader-election");
  await expect.poll(() => replica.logs()).toContain("standing by");
  process.kill(root.pid, "SIGSTOP");
  try {
    await moveElsewhere();
    await expect.poll(() => replica.logs()).toContain('"leading"');
  } finally {
    process.kill(root.pid, "SIGCONT");
  }
  await expectRefused(root, "the leader");
  await replica.stop();
  await root.start();
});

test("a replica stands by for a daemon without leader election, which in turn leaves a leader alone", async () => {
  const replica = again("root", "--leader-election");
  await expect.poll(() => replica.logs()).toContain("standing by");
  await fleet.daemon("root").stop();
  await replica.ready();
  expect(await presence()).toEqual({ state: "running" });
  await expectRefused(again("root"), "the leader");
});
