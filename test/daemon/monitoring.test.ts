import { expect, test } from "vitest";
import { DEFAULT_NAMESPACE, serviceAccounts } from "../../src/api/core.ts";
import { pods } from "../../src/api/workloads.ts";
import { LEADER_LABEL } from "../../src/daemon/leadership/leader-label.ts";
import { run } from "../../src/playground/child.ts";
import { METRIC_PREFIX, METRICS } from "../../src/runtime/meter.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { tool } from "../support/tools.ts";

const METERED = ["--metrics-listen=127.0.0.1:0"];
const replica = (pod) => ({ listen: true, flags: [...METERED, "--leader-election", `--pod-name=${pod}`] });

const fleet = sharedFleet({ root: replica("hub-a"), eu: {}, paris: { parent: "eu", flags: METERED } });

async function get(name, path, options = {}) {
  const { port } = await eventually(
    () =>
      fleet
        .daemon(name)
        .records()
        .findLast(({ msg }) => msg === "serving metrics") ?? expect.fail("no port yet"),
  );
  const response = await fetch(`http://127.0.0.1:${port}${path}`, options);
  return { status: response.status, text: await response.text() };
}

async function seriesOf(name) {
  const lines = (await get(name, "/metrics")).text.split("\n").filter((line) => line.startsWith(METRIC_PREFIX));
  return Object.fromEntries(lines.map((line) => line.slice(METRIC_PREFIX.length).split(" ")).map(([k, v]) => [k, +v]));
}

async function leaders() {
  const labelled = await fleet.client.resource(pods, DEFAULT_NAMESPACE).list({ labelSelector: `${LEADER_LABEL}=true` });
  return labelled.map(({ metadata }) => metadata.name);
}

// First, because each failure makes the next try wait longer.
test("an API request that is refused is counted, with the work that it holds up", async () => {
  // The root's pod does not exist yet, so it cannot be labelled.
  await eventually(async () => {
    const series = await seriesOf("root");
    expect(series['api_requests_total{method="PATCH",code="404"}']).toBeGreaterThan(0);
    expect(series['reconcile_errors_total{queue="leader-label"}']).toBeGreaterThan(0);
  });
  await fleet.client.resource(serviceAccounts, DEFAULT_NAMESPACE).create({ metadata: { name: "hub" } });
  const spec = { serviceAccountName: "hub", containers: [{ name: "daemon", image: "daemon" }] };
  for (const name of ["hub-a", "hub-b"]) {
    await fleet.client.resource(pods, DEFAULT_NAMESPACE).create({ metadata: { name }, spec });
  }
});

test("commands are counted at their origin, and where they run", async () => {
  await fleet.command({ clusterSelector: "eu, paris", method: "POST", url: "/a" });
  await fleet.command({ clusterSelector: "paris, nowhere", url: "/b" });
  await expect
    .poll(() => seriesOf("root"))
    .toMatchObject({
      active: 1,
      routes: 2,
      'links{peer="child"}': 1,
      'clusters{phase="Online"}': 3,
      'commands{phase="Succeeded"}': 1,
      'commands{phase="Failed"}': 1,
      'command_duration_seconds_count{kind="write",phase="Succeeded"}': 1,
      'command_duration_seconds_count{kind="read",phase="Failed"}': 1,
      'command_results_total{state="Succeeded"}': 3,
      'command_results_total{state="Failed"}': 1,
      'command_results_total{state="Unknown"}': 0,
      'queue_depth{queue="commands"}': 0,
    });
  const paris = await seriesOf("paris");
  expect(paris).toMatchObject({ 'execution_duration_seconds_count{kind="write",state="Succeeded"}': 1, adopted: 0 });
  const daysLeft = (paris['certificate_expiry_timestamp_seconds{certificate="cluster"}'] - Date.now() / 1000) / 86_400;
  expect(Math.round(daysLeft)).toBe(365);
});

test("promtool finds no fault in the metrics, and none names a cluster", async () => {
  const { text } = await get("root", "/metrics");
  expect(await run([await tool("promtool"), "check", "metrics"], { input: text })).toMatchObject({ code: 0 });
  for (const name of Object.keys(METRICS)) expect(text).toContain(`# HELP ${METRIC_PREFIX}${name} `);
  expect(text).not.toMatch(/"(paris|eu)"/);
});

test("only the three paths are served, and only to a GET", async () => {
  expect(await get("paris", "/healthz?verbose")).toEqual({ status: 200, text: "ok\n" });
  expect(await get("paris", "/")).toMatchObject({ status: 404 });
  expect(await get("paris", "/metrics", { method: "POST" })).toMatchObject({ status: 405 });
});

test("a fail-over shows in the child's metrics", async () => {
  await fleet.daemon("eu").stop();
  await eventually(async () => {
    const series = await seriesOf("paris");
    expect(series).toMatchObject({ adopted: 1, 'links_closed_total{peer="parent",reason="Shutdown"}': 1 });
    expect(series.failovers_total).toBeGreaterThan(0);
  });
});

test("a daemon that has not joined is alive, and not ready", async () => {
  await fleet.start({ lyon: { parent: "eu", flags: METERED, wait: false } });
  expect(await get("lyon", "/healthz")).toMatchObject({ status: 200 });
  expect(await get("lyon", "/readyz")).toEqual({ status: 503, text: "starting\n" });
});

test("a standby is ready, and takes the leader's label with the Lease", async () => {
  const { kubeconfig } = fleet.controlPlane();
  await fleet.start({ standby: { ...replica("hub-b"), clusterName: "root", kubeconfig, token: null, wait: false } });

  await expect.poll(() => get("standby", "/readyz")).toEqual({ status: 200, text: "standby\n" });
  const idle = await seriesOf("standby");
  expect(idle).toMatchObject({ active: 0 });
  expect(idle).not.toHaveProperty("reaches_root");
  // In an outage of the API server, its looks at the Lease are all that a replica has to count.
  await expect
    .poll(async () => (await seriesOf("standby"))['api_requests_total{method="GET",code="200"}'])
    .toBeGreaterThan(idle['api_requests_total{method="GET",code="200"}']);
  await expect.poll(leaders).toEqual(["hub-a"]);

  await fleet.daemon("root").stop();
  await expect.poll(leaders).toEqual(["hub-b"]);
  await expect.poll(() => get("standby", "/readyz")).toEqual({ status: 200, text: "active\n" });
});

test("a member that is cut off stays ready", async () => {
  await expect.poll(() => seriesOf("paris")).toMatchObject({ reaches_root: 0, 'links{peer="parent"}': 0 });
  expect(await get("paris", "/readyz")).toEqual({ status: 200, text: "active\n" });
});
