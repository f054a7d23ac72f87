import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { pino } from "pino";
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { Agent, REFRESH_MS } from "../../src/advertise/agent.ts";
import { Collector } from "../../src/advertise/collector.ts";
import { advertisements, OWN_ADVERTISEMENT } from "../../src/api/advertisement.ts";
import { clusters } from "../../src/api/cluster.ts";
import { clusterSummaries } from "../../src/api/cluster-summary.ts";
import { namespaces } from "../../src/api/core.ts";
import { nodes, pods } from "../../src/api/workloads.ts";
import { Flags } from "../../src/daemon/flag-values.ts";
import { parseOptions } from "../../src/daemon/options.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { Child } from "../../src/playground/child.ts";
import { type Clock, systemClock } from "../../src/runtime/clock.ts";
import { ECDSA, selfSigned } from "../identity/openssl.ts";
import { eventually } from "../support/eventually.ts";
import { executable } from "../support/executable.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";

const fleet = sharedFleet({ root: { controlPlane: {} }, eu: {}, paris: { parent: "eu", controlPlane: {} } });
let paris: KubeClient;

const kubectl = (line: string, input?: string) => fleet.controlPlane("paris").kubectl(line.split(" "), { input });
const advertised = (name = OWN_ADVERTISEMENT) => paris.resource(advertisements).get(name);
const atRoot = async () => (await fleet.cluster("paris"))?.status;
const untilAdvertised = (shape: object, name?: string) =>
  eventually(async () => expect(await advertised(name)).toMatchObject(shape));
const untilMetrics = (status: string, reason: string) =>
  untilAdvertised({ status: { conditions: [{ type: "MetricsAvailable", status, reason }] } });

function addPod(name: string, requests: Record<string, string>) {
  const containers = [{ name: "main", image: "pause", resources: { requests } }];
  return paris.resource(pods, "default").create({ metadata: { name }, spec: { nodeName: "worker", containers } });
}

beforeAll(async () => {
  paris = new KubeClient(loadKubeconfig({ path: fleet.controlPlane("paris").kubeconfig }));
  const capacity = { cpu: "10", memory: "8Gi", pods: "110", "nvidia.com/gpu": "2" };
  const conditions = [{ type: "Ready", status: "True" }];
  const status = { capacity, allocatable: { ...capacity, cpu: "9500m" }, conditions };
  await paris.resource(nodes).create({ metadata: { name: "worker" }, status });
  // With no controller manager, nothing else lifts a new node's taint or makes this account.
  await paris.resource(nodes).patch("worker", { spec: { taints: null } });
  await kubectl("create serviceaccount default");
  await untilAdvertised({ spec: { resources: { available: { cpu: "9500m" } } }, status: { published: true } });
});
afterAll(() => paris?.close());

describe("in a tree", () => {
  test("kubectl lists, describes and prints the advertisement", async () => {
    const [crds, table, described, yaml] = await Promise.all([
      kubectl("get crds"),
      kubectl("get advertisements"),
      kubectl("describe advertisement cluster-advertisement"),
      kubectl("get advertisement cluster-advertisement -o yaml"),
    ]);
    expect(crds).toContain("advertisements.rear.fluidos.eu");
    expect(table).toMatch(/cluster-advertisement +Active +9500m +8Gi +true/);
    expect(described).toMatch(/Phase: +Active\s+Published: +true/);
    expect(yaml).toContain("message: Advertisement updated successfully");
  });

  test("the clusterID is the UID of kube-system, here and at the root", async () => {
    const uid = (await paris.resource(namespaces).get("kube-system"))?.metadata.uid;
    expect((await advertised())?.spec?.clusterID).toBe(uid);
    expect((await atRoot())?.clusterID).toBe(uid);
    await expect.poll(async () => (await fleet.cluster("root"))?.status?.clusterID).toMatch(/^[\da-f-]{36}$/);
  });

  test("an advertisement that a user creates is filled in, and keeps its cost", async () => {
    const manifest = `
apiVersion: rear.fluidos.eu/v1alpha1
kind: Advertisement
metadata: {name: sample}
spec:
  clusterID: "unique-cluster-identifier"
  resources:
    capacity: {cpu: "10", memory: "8Gi"}
    allocatable: {cpu: "10", memory: "7.8Gi"}
    allocated: {cpu: "950m", memory: "290Mi"}
    available: {cpu: "9050m", memory: "7.5Gi"}
  cost: {cpuCost: "9"}
  timestamp: "2025-11-14T22:15:30Z"
status: {phase: Active, published: true, message: Sample, lastUpdateTime: "2025-11-14T22:15:30Z"}`;
    await kubectl("apply -f -", manifest);
    const { clusterID, resources } = (await advertised())?.spec ?? {};
    const spec = { clusterID, resources, cost: { cpuCost: "9" } };
    await untilAdvertised({ spec, status: { phase: "Active", published: true } }, "sample");
    expect((await atRoot())?.cost).toBeUndefined();
    await paris.resource(advertisements).delete("sample");
  });

  test("a new pod shows in kubectl's watch, and at the root two hops up", async () => {
    const { kubeconfig } = fleet.controlPlane("paris");
    const dir = scratchDir("watch");
    const logFile = join(dir, "out");
    const command = [inject("binaries").kubectl, `--kubeconfig=${kubeconfig}`, `--cache-dir=${dir}`];
    const watch = new Child("kubectl", [...command, "get", "advertisements", "-w"], { logFile });
    onTestFinished(async () => void (await watch.stop("SIGKILL")));
    await expect.poll(() => readFileSync(logFile, "utf8")).toContain("9500m");

    await addPod("first", { cpu: "950m", memory: "290Mi" });
    await expect.poll(async () => (await atRoot())?.resources?.allocated).toMatchObject({ cpu: "950m" });
    expect((await atRoot())?.resources?.available).toEqual({ cpu: "8550m", memory: "7902Mi", pods: "109", gpu: "2" });
    await expect.poll(() => readFileSync(logFile, "utf8")).toMatch(/8550m +7902Mi +true/);
  });

  test("a cost that is edited while the figures change is never lost, and shows at the root", async () => {
    await addPod("second", { cpu: "50m" });
    let edits = 0;
    await eventually(async () => {
      const before = await advertised();
      const cost = { cpuCost: `0.${++edits}`, currency: "EUR" };
      // Spoiling the figures makes the agent write at once, in a race with the next edit.
      await paris.resource(advertisements).patch(OWN_ADVERTISEMENT, { spec: { clusterID: "spoilt" } });
      await paris.resource(advertisements).patch(OWN_ADVERTISEMENT, { spec: { cost } });
      expect.soft(before?.spec?.cost?.cpuCost).toBe(edits > 1 ? `0.${edits - 1}` : undefined);
      expect(before?.spec?.resources?.allocated?.cpu).toBe("1");
    });
    const cost = { cpuCost: `0.${edits}`, currency: "EUR" };
    await expect.poll(atRoot).toMatchObject({ cost });
    await untilAdvertised({ spec: { cost, clusterID: (await atRoot())?.clusterID }, status: { published: true } });
  });

  test("figures stay at the root, and are not sent back down to the mirrors of an origin", async () => {
    await fleet.client.resource(clusters).patch("paris", { metadata: { labels: { seen: "yes" } } });
    const mirror = () => paris.resource(clusters).get("paris");
    await expect.poll(mirror).toMatchObject({ metadata: { labels: { seen: "yes" } }, status: { phase: "Online" } });
    expect((await mirror())?.status?.resources).toBeUndefined();
  });

  test("a deleted cluster-advertisement returns, and its cost leaves the root", async () => {
    const before = await advertised();
    await paris.resource(advertisements).delete(OWN_ADVERTISEMENT);
    await untilAdvertised({ spec: { resources: before?.spec?.resources }, status: { published: true } });
    expect((await advertised())?.metadata.uid).not.toBe(before?.metadata.uid);
    expect((await atRoot())?.cost).toBeUndefined();
  });

  test("the ClusterSummary has the sums under Kubernetes' own names, and returns when deleted", async () => {
    const summaries = paris.resource(clusterSummaries);
    const capacity = { cpu: "10", memory: "8Gi", pods: "110", "nvidia.com/gpu": "2" };
    const sums = { capacity, allocatable: { ...capacity, cpu: "9500m" } };
    await expect.poll(() => summaries.get("singleton")).toMatchObject(sums);
    await summaries.delete("singleton");
    await expect.poll(() => summaries.get("singleton")).toMatchObject(sums);
  });

  test("new figures are not published while the root is down, and are once it has stored them", async () => {
    await fleet.daemon("root").stop();
    await addPod("third", { cpu: "1" });
    const status = { published: false, message: expect.stringContaining("root does not have") };
    await untilAdvertised({ spec: { resources: { allocated: { cpu: "2" } } }, status });
    await fleet.daemon("root").start();
    await untilAdvertised({ status: { published: true } });
    expect((await atRoot())?.resources).toEqual((await advertised())?.spec?.resources);
  });
});

describe("with no tree", () => {
  beforeAll(async () => void (await fleet.daemon("paris").stop()));

  /** An agent in this process, which refreshes only when the test says so. */
  function startAgent({ isRoot = false } = {}) {
    const stopping = new AbortController();
    onTestFinished(() => stopping.abort());
    const state = { skippedMs: 0, wake: () => {} };
    const clock: Clock = {
      ...systemClock,
      wallMs: () => Date.now() + state.skippedMs,
      after(delayMs, callback) {
        if (delayMs !== REFRESH_MS) return systemClock.after(delayMs, callback);
        state.wake = callback;
        return () => {};
      },
    };
    const runtime = { clock, log: pino({ level: "silent" }), signal: stopping.signal, random: Math.random };
    const client = new KubeClient(paris.connection, { ...runtime, clock: systemClock });
    new Agent({ client, collector: new Collector(client, runtime), outlet: undefined, isRoot }, runtime);
    const refresh = () => {
      state.skippedMs += REFRESH_MS;
      state.wake();
    };
    return { client, refresh };
  }

  test("a refresh writes the spec and the status once each, and those writes cause no more", async () => {
    const { client, refresh } = startAgent();
    await untilAdvertised({ status: { published: false, conditions: [{ reason: "NotInstalled" }] } });
    const requests = vi.spyOn(client, "json");
    for (let round = 0; round < 3; round++) {
      const before = (await advertised())?.status?.lastUpdateTime;
      refresh();
      await expect.poll(async () => (await advertised())?.status?.lastUpdateTime).not.toBe(before);
    }
    expect(requests.mock.calls.filter(([{ method }]) => method !== "GET")).toHaveLength(6);
  });

  test("used comes from metrics.k8s.io, and a condition says why when it is absent or failing", async () => {
    const { refresh } = startAgent();
    const refreshUntil = (reason: string) =>
      eventually(async () => {
        const { spec, status } = (await advertised()) ?? {};
        if (status?.conditions?.[0]?.reason === reason && status.lastUpdateTime === spec?.timestamp) return spec;
        refresh();
        throw new Error(`the conditions are ${JSON.stringify(status?.conditions)}`);
      });
    await untilMetrics("False", "NotInstalled");
    expect((await advertised())?.spec?.resources?.used).toBeUndefined();

    const sample = (name: string, usage: object) => ({ metadata: { name }, usage });
    const items = [
      sample("worker", { cpu: "250000001n", memory: "1048576Ki", odd: "1" }),
      sample("gone", { cpu: "7" }),
    ];
    const metrics = await registerMetrics({ code: 200, body: { items } });
    expect((await refreshUntil("Measured"))?.resources?.used).toEqual({ cpu: "251m", memory: "1Gi" });
    await untilMetrics("True", "Measured");

    for (const [reason, answer] of [
      ["Failing", { code: 500, body: {} }],
      ["NoSamples", { code: 200, body: { items: [] } }],
      ["Failing", { code: 200, body: { items: [sample("worker", { cpu: "-1" })] } }],
    ] as const) {
      metrics.answer = answer;
      const resources = (await refreshUntil(reason))?.resources;
      expect(resources?.used).toBeUndefined();
      expect(resources?.capacity?.cpu).toBe("10");
    }
  });

  test("the root writes usage only once it has moved by a twentieth", async () => {
    const answerOf = (cpu: string) => ({
      code: 200,
      body: { items: [{ metadata: { name: "worker" }, usage: { cpu } }] },
    });
    await kubectl("delete --ignore-not-found service/metrics apiservice/v1beta1.metrics.k8s.io");
    const metrics = await registerMetrics(answerOf("1"));
    const { client, refresh } = startAgent({ isRoot: true });
    const refreshUntilUsed = (cpu: string) =>
      eventually(async () => {
        refresh();
        const { spec, status } = (await advertised()) ?? {};
        expect([spec?.resources?.used?.cpu, status?.lastUpdateTime]).toEqual([cpu, spec?.timestamp]);
      });
    await refreshUntilUsed("1");
    const requests = vi.spyOn(client, "json");
    metrics.answer = answerOf("1400m");
    await eventually(() => {
      refresh();
      expect(requests.mock.calls.length).toBeGreaterThan(3);
    });
    expect(requests.mock.calls.filter(([{ method }]) => method !== "GET")).toEqual([]);
    metrics.answer = answerOf("1500m");
    await refreshUntilUsed("1500m");
  });

  test("--standalone --modules advertise runs the agent alone, and stops cleanly", async () => {
    await paris.resource(advertisements).delete(OWN_ADVERTISEMENT);
    const logFile = join(scratchDir("standalone"), "log");
    const flags = ["--standalone", "--modules", "advertise", "--kube-config", fleet.controlPlane("paris").kubeconfig];
    const daemon = new Child("standalone", [process.execPath, executable(), ...flags], { logFile, env: {} });
    onTestFinished(async () => void (await daemon.stop("SIGKILL")));
    const status = { phase: "Active", published: false, message: expect.stringContaining("standalone") };
    await untilAdvertised({ spec: { resources: { capacity: { cpu: "10" } } }, status });
    expect(await daemon.stop("SIGTERM")).toEqual({ code: 0, signal: null });
    expect(readFileSync(logFile, "utf8")).not.toMatch(/"level":"?(warn|error|fatal|[456]0)/);
  });

  test.for([
    [{ parentCluster: "127.0.0.1:1" }, "leave out --parent-cluster"],
    [{ tunnelListen: "127.0.0.1:0" }, "leave out --tunnel-listen"],
    [{ modules: "advertise,commands" }, "needs a tree"],
    [{ clusterName: "root" }, "choose another --cluster-name"],
    [{ kubeConfig: undefined }, "--standalone needs the cluster's API"],
  ] as const)("--standalone with %o says: %s", ([flags, cure]) => {
    const given = { standalone: "true", kubeConfig: fleet.controlPlane("paris").kubeconfig, ...flags };
    expect(() => parseOptions(new Flags(given), false)).toThrow(cure);
  });
});

/** Serves node metrics behind paris's API server, until the test ends. */
async function registerMetrics(answer: { code: number; body: object }) {
  const metrics = { answer };
  const files = await selfSigned(ECDSA);
  const discovery = { kind: "APIResourceList", groupVersion: "metrics.k8s.io/v1beta1", resources: [] };
  const server = createServer({ cert: readFileSync(files.certificate), key: readFileSync(files.key) }, (req, res) => {
    const other = { code: req.url?.endsWith("/v1beta1") ? 200 : 404, body: discovery };
    const { code, body } = req.url?.endsWith("/nodes") ? metrics.answer : other;
    res.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const manifests = `
apiVersion: v1
kind: Service
metadata: {name: metrics, namespace: default}
spec: {type: ExternalName, externalName: 127.0.0.1}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {name: metrics, namespace: default, port: ${(server.address() as AddressInfo).port}}`;
  await kubectl("create -f -", manifests);
  return metrics;
}
