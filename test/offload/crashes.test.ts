/**
 * Each round holds one pod at every step of a placement and a deletion, by failing the request that would take the next
 * step. Then comes an outage, and then every pod must reach its end. Each step has a namespace, so that a URL names it.
 */
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { pino } from "pino";
import { afterAll, beforeAll, expect, test } from "vitest";
import { configMaps, DEFAULT_NAMESPACE } from "../../src/api/core.ts";
import { delegatePods } from "../../src/api/delegate-pod.ts";
import { clusterSources, sourceIdentity } from "../../src/api/source.ts";
import { clusterTargets } from "../../src/api/target.ts";
import { isReady, nodes, pods } from "../../src/api/workloads.ts";
import { Informer } from "../../src/kube/informer.ts";
import { startControlPlane } from "../support/control-planes.ts";
import { eventually } from "../support/eventually.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { Fleet } from "../support/fleet.ts";
import { Site } from "./sites.ts";

type Act = (namespace: string, name: string) => Promise<unknown>;

interface Step {
  /** The API server, the method, and the path below the namespace, of the request that fails. */
  hold?: ["source" | "target", string, RegExp];
  /** The first target has no room for it until the outage. */
  isCrowded?: boolean;
  /** Done once it runs. */
  before?: Act;
  /** Done in the outage. */
  during?: Act;
  ends: "running" | "gone";
}

/** A round keeps a machine busy. Each link that it loses by chance puts every pod into a back-off of up to ten seconds. */
const CALM_LINK = "--heartbeat-interval=2s";
const PATIENTLY = { timeoutMs: 60_000 };

const fleet = new Fleet();
const watching = new AbortController();
const cleanUps: (() => unknown)[] = [];
const proxies = {};
let source: Site;
let target: Site;
let wire;
/** By what the census calls their objects. Polling the API servers for so many pods would cost as much as the daemons do. */
let caches;
/** Whatever the watches saw that must never be. */
const violations: string[] = [];
/** The UIDs of all the pods that the target has had in this round, by namespace. */
const started = new Map<string, Set<unknown>>();

const deletePod: Act = (namespace, name) => source.of(pods, namespace).delete(name);
const forceDeletePod: Act = (namespace, name) => source.of(pods, namespace).delete(name, { gracePeriodSeconds: 0 });
const forceDeleteDelegate: Act = async (namespace) => {
  const [pod] = await target.of(pods, namespace).list();
  await target.of(pods, namespace).delete(pod.metadata.name, { gracePeriodSeconds: 0 });
};
const stripDelegate: Act = async (namespace) => {
  const objects = target.of(delegatePods, namespace);
  const [{ metadata }] = await objects.list();
  await objects.patch(metadata.name, { metadata: { finalizers: null } });
  await objects.delete(metadata.name);
};
/** As a drain does to a container that exits with 0 when it is told to stop. */
const drainDelegate: Act = async (namespace) => {
  const objects = target.of(pods, namespace);
  const [{ metadata }] = await objects.list();
  await objects.patch(metadata.name, { metadata: { finalizers: ["example.com/stopping"] } });
  await objects.delete(metadata.name);
  await objects.patch(metadata.name, { status: { phase: "Succeeded" } }, { subresource: "status" });
  await eventually(async () =>
    expect(await target.of(delegatePods, namespace).list()).toMatchObject([
      { status: { phase: "Evicted", pod: { phase: "Succeeded" } } },
    ]),
  );
  await objects.patch(metadata.name, { metadata: { finalizers: null } });
};

const STEPS: Record<string, Step> = {
  elected: { hold: ["source", "PATCH", /^pods/], ends: "running" },
  "candidate-recorded": { hold: ["target", "POST", /^delegatepods/], ends: "running" },
  "delegate-made": { hold: ["target", "POST", /^configmaps/], ends: "running" },
  "files-copied": { hold: ["target", "POST", /^pods/], ends: "running" },
  "pod-made": { hold: ["target", "PUT", /^delegatepods.*status/], ends: "running" },
  scheduled: { hold: ["source", "POST", /^pods.*binding/], ends: "running" },
  bound: { hold: ["source", "PUT", /^pods.*status/], ends: "running" },
  running: { ends: "running" },

  "first-is-full": { hold: ["target", "DELETE", /^delegatepods/], isCrowded: true, ends: "running" },
  withdrawing: { hold: ["target", "DELETE", /^pods/], isCrowded: true, ends: "running" },
  withdrawn: { hold: ["target", "GET", /^delegatepods\//], isCrowded: true, ends: "running" },

  deleting: { before: deletePod, hold: ["target", "DELETE", /^delegatepods/], ends: "gone" },
  "delegate-deleting": { before: deletePod, hold: ["target", "DELETE", /^pods/], ends: "gone" },
  "pod-stopped": { before: deletePod, hold: ["target", "DELETE", /^configmaps/], ends: "gone" },
  "files-removed": { before: deletePod, hold: ["target", "PATCH", /^delegatepods/], ends: "gone" },
  "delegate-gone": { before: deletePod, hold: ["source", "DELETE", /^pods/], ends: "gone" },
  drained: { before: drainDelegate, hold: ["source", "DELETE", /^pods/], ends: "gone" },

  "deleted-meanwhile": { during: deletePod, ends: "gone" },
  "forced-meanwhile": { during: forceDeletePod, ends: "gone" },
  "forced-unstarted": { hold: ["target", "POST", /^pods/], during: forceDeletePod, ends: "gone" },
  "forced-unbound": { hold: ["source", "POST", /^pods.*binding/], during: forceDeletePod, ends: "gone" },
  "lost-meanwhile": { during: forceDeleteDelegate, ends: "gone" },
  "stripped-meanwhile": { during: stripDelegate, ends: "gone" },
};

const forEachStep = (act: (namespace: string, step: Step) => unknown) =>
  Promise.all(Object.entries(STEPS).map(([namespace, step]) => act(namespace, step)));

/** A TCP relay on loopback, which carries nothing while it is cut. */
async function startWire(address: () => string) {
  const sockets = new Set<Socket>();
  let isCut = false;
  const server = createServer((near) => {
    if (isCut) return near.destroy();
    const far = connect(Number(address().split(":").at(-1)), "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.setNoDelay().on("error", () => {}));
      from.on("close", () => to.destroy()).pipe(to);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUps.push(() => server.close());
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    cut() {
      isCut = true;
      for (const socket of sockets) socket.destroy();
    },
    mend() {
      isCut = false;
    },
  };
}

async function behindProxy(role: string, options = {}) {
  const cluster = await startControlPlane(role, options);
  proxies[role] = await startFaultProxy(cluster);
  cleanUps.push(cluster.close, proxies[role].close);
  return { cluster, kubeconfig: proxies[role].kubeconfig };
}

async function follow(site: Site, resource) {
  const cache = new Informer(site.of(resource), { log: pino({ level: "silent" }), signal: watching.signal });
  await cache.whenSynced();
  return cache;
}

/** Both Targets lead to one cluster, so one watch sees all of a pod's delegates, in the order that they came and went. */
async function watchTarget(resource) {
  const cache = await follow(target, resource);
  cache.onChange((_key, current) => {
    if (!current) return;
    const { namespace = "", uid } = current.metadata;
    const names = cache.keys().filter((key) => key.startsWith(`${namespace}/`));
    if (names.length > 1) violations.push(`two ${resource.plural} at once: ${names}`);
    if (resource === pods) started.set(namespace, (started.get(namespace) ?? new Set()).add(uid));
  });
  return cache;
}

beforeAll(async () => {
  const [root, paris] = await Promise.all([behindProxy("source"), behindProxy("target", { scheduler: true })]);
  wire = await startWire(() => fleet.daemon("root").address);
  await fleet.start({
    // Or paris would find a way round the cut.
    root: { ...root, offload: true, flags: [CALM_LINK, `--tunnel-advertise=${wire.address}`] },
    paris: { ...paris, parentAddress: wire.address, flags: [CALM_LINK] },
  });
  source = new Site(fleet, "root");
  target = await new Site(fleet, "paris").simulate({ name: "one", allocatable: { cpu: "4", memory: "8Gi" } });
  const userName = sourceIdentity("root", DEFAULT_NAMESPACE);
  await target.of(clusterSources).create({ metadata: { name: "root" }, spec: { userName } });
  await forEachStep(async (namespace) => {
    await Promise.all([source.addNamespace(namespace), target.addNamespace(namespace)]);
    await source.of(configMaps, namespace).create({ metadata: { name: "settings" }, data: { colour: "red" } });
  });
  for (const name of ["first", "second"])
    await source.of(clusterTargets).create({ metadata: { name }, spec: { cluster: "paris" } });
  caches = {
    "source pod": await follow(source, pods),
    delegate: await watchTarget(delegatePods),
    pod: await watchTarget(pods),
    copy: await follow(target, configMaps),
  };
  await eventually(async () => expect((await source.of(nodes).list()).map(isReady)).toEqual([true, true]));
});

afterAll(async () => {
  watching.abort();
  await fleet.close();
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
});

/** Fails the request from now on. Gives a check that a daemon has come as far as to make it. */
function hold(namespace: string, [role, method, path]: NonNullable<Step["hold"]>) {
  let isReached = false;
  const when = (request) => {
    const matches = request.method === method && path.test(request.url.split(`/namespaces/${namespace}/`)[1] ?? "");
    isReached ||= matches;
    return matches;
  };
  proxies[role].inject("reset", { when, times: Number.POSITIVE_INFINITY });
  return () => expect(isReached, `${namespace} has reached its step`).toBe(true);
}

async function bringToStep(namespace: string, name: string, step: Step) {
  const volumes = [{ name: "settings", configMap: { name: "settings" } }];
  const elect = () => source.elect(namespace, name, { volumes, nodeSelector: step.isCrowded ? { room: name } : {} });
  const runsFirst = step.before || !step.hold;
  if (runsFirst) {
    await elect();
    const cached = () => caches["source pod"].get(`${namespace}/${name}`);
    await eventually(() => expect(isReady(cached()), `${namespace} runs`).toBe(true), PATIENTLY);
  }
  if (!step.hold) return;
  const expectReached = hold(namespace, step.hold);
  await (runsFirst ? step.before?.(namespace, name) : elect());
  await eventually(expectReached, PATIENTLY);
}

/** What is in each namespace that has anything: source pods, then the target's DelegatePods, pods and copies. */
function census() {
  const found: Record<string, string[]> = {};
  for (const [kind, cache] of Object.entries(caches)) {
    for (const object of cache.values()) {
      const { namespace, deletionTimestamp } = object.metadata;
      const state = deletionTimestamp ? "deleting " : object.kind === pods.kind && !isReady(object) ? "unready " : "";
      if (namespace in STEPS) found[namespace] = [...(found[namespace] ?? []), state + kind];
    }
  }
  return found;
}

const kill = (name: string) => ({
  begin: () => {
    fleet.daemon(name).kill("SIGKILL");
    return fleet.daemon(name).exited;
  },
  end: () => fleet.daemon(name).start(),
});
const cutLink = {
  begin: () => {
    wire.cut();
    return fleet.untilPhase("Offline", "paris");
  },
  end: () => wire.mend(),
};

test.for([
  { what: "killing the source's daemon", name: "a", outage: kill("root") },
  { what: "killing the target's daemon", name: "b", outage: kill("paris") },
  { what: "cutting the link", name: "c", outage: cutLink },
])("$what at each step leaves no second delegate, no orphan and no stuck pod", async ({ name, outage }, context) => {
  context.onTestFailed(() => fleet.printLogs());
  started.clear();
  await forEachStep((namespace, step) => bringToStep(namespace, name, step));

  await outage.begin();
  for (const proxy of Object.values(proxies)) proxy.heal();
  await target.of(nodes).patch("one", { metadata: { labels: { room: name } } });
  await forEachStep((namespace, { during }) => during?.(namespace, name));
  await outage.end();

  const survivors = Object.keys(STEPS).filter((namespace) => STEPS[namespace].ends === "running");
  const whole = Object.fromEntries(survivors.map((key) => [key, ["source pod", "delegate", "pod", "copy"]]));
  await eventually(() => expect(census()).toEqual(whole), PATIENTLY);
  const restarted = [...started].filter(([namespace, uids]) => uids.size > 1 && !STEPS[namespace].isCrowded);
  expect(restarted).toEqual([]);

  await Promise.all(survivors.map((namespace) => deletePod(namespace, name)));
  await eventually(() => expect(census()).toEqual({}), PATIENTLY);
  expect(violations).toEqual([]);
});

test("a ClusterTarget that gives up a namespace leaves no delegate there, whether its pod was bound or not", async () => {
  await bringToStep("running", "d", STEPS.running);
  await bringToStep("scheduled", "d", STEPS.scheduled);
  await source.of(clusterTargets).patch("first", { spec: { namespaces: ["elected"] } });
  await source.of(clusterTargets).patch("second", { spec: { namespaces: ["elected"] } });
  await eventually(() => expect(census()).toEqual({ scheduled: ["unready source pod"] }));
  expect(violations).toEqual([]);
});
