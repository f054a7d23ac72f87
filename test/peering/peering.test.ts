import { beforeAll, expect, test } from "vitest";
import { apiWrites } from "../../hack/bench/api-writes.ts";
import { advertisements, OWN_ADVERTISEMENT } from "../../src/api/advertisement.ts";
import { delegatePods } from "../../src/api/delegate-pod.ts";
import { advertisementPolicies, LEAVE_ANNOTATION, peerings } from "../../src/api/peering.ts";
import { roleBindings } from "../../src/api/rbac.ts";
import { sources } from "../../src/api/source.ts";
import { clusterTargets } from "../../src/api/target.ts";
import { isVirtual, nodes, pods } from "../../src/api/workloads.ts";
import { Site } from "../offload/sites.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { budgets, protectByHand, untilHeldByBudget } from "./budgets.ts";

// The tests tell one story, in which paris provides and austin consumes. Each starts where the last one ended.
const fleet = sharedFleet({
  relay: {},
  paris: { parent: "relay", offload: true, controlPlane: { scheduler: true } },
  austin: { parent: "relay", offload: true, controlPlane: {} },
});
const POD_CIDR = "10.244.0.0/16";
const REMAPPED = "10.128.0.0/16";
let paris;
let austin;
beforeAll(async () => {
  [paris, austin] = await Promise.all(
    Object.entries({ paris: "4", austin: "10" }).map(async ([name, cpu]) => {
      const site = await new Site(fleet, name).simulate({ name: "one", allocatable: { cpu, memory: "8Gi" } });
      await site.of(nodes).patch("one", { spec: { podCIDR: POD_CIDR, podCIDRs: [POD_CIDR] } });
      await Promise.all([site.addNamespace("batch"), site.addNamespace("extra")]);
      return site;
    }),
  );
});

const offer = (name, spec) =>
  paris.of(peerings).create({ metadata: { name }, spec: { cluster: "austin", namespaces: ["batch"], ...spec } });
const edit = (name, spec) => paris.of(peerings).patch(name, { spec });
const setPolicy = (site, spec) => site.of(advertisementPolicies).apply({ metadata: { name: "default" }, spec });
const untilStatus = (name, status, site = paris) =>
  eventually(async () => expect((await site.of(peerings).get(name)).status).toMatchObject(status));
const virtualNodes = async (site = austin) => (await site.of(nodes).list()).filter(isVirtual);
const untilCpu = (cpu, site = austin) =>
  eventually(async () => expect(await virtualNodes(site)).toMatchObject([{ status: { allocatable: { cpu } } }]));
const asking = (cpu) => ({ containers: [{ name: "main", image: "busybox", resources: { requests: { cpu } } }] });
const now = () => new Date().toISOString();
const connected = (status) => ({ conditions: [{ type: "Connected", status }] });

async function run(name) {
  await austin.elect("batch", name, asking("1"));
  return austin.untilReady("batch", name);
}

/** Writes delegates as austin, past its scheduler's own check of the room. Gives what paris made of them. */
async function intrude(namespace, count, spec) {
  // Its status shows that the offload module, too, has the Source's latest terms.
  const user = await eventually(async () => {
    const { metadata, spec, status } = await paris.of(sources, namespace).get("peer-austin");
    expect(status.conditions).toMatchObject([{ status: "True", observedGeneration: metadata.generation }]);
    return spec.userName;
  });
  const headers = { "impersonate-user": user };
  const { apiVersion, kind } = delegatePods;
  const names = Array.from({ length: count }, (_, index) => `more-${String(index).padStart(10, "0")}`);
  const path = `/apis/${apiVersion}/namespaces/${namespace}/delegatepods`;
  const create = (name) => {
    const body = {
      apiVersion,
      kind,
      metadata: { name },
      spec: { user, source: { name, uid: name }, template: { spec } },
    };
    return paris.client.json({ method: "POST", path, body, headers });
  };
  await eventually(() => paris.client.json({ method: "GET", path, headers }));
  await Promise.all(names.map(create));
  const delegates = paris.of(delegatePods, namespace);
  const answers = await eventually(async () => {
    const statuses = await Promise.all(names.map(async (name) => (await delegates.get(name)).status));
    expect(statuses).not.toContain(undefined);
    return statuses.map(({ phase, message }) => ({ phase, message }));
  });
  await Promise.all(names.map((name) => delegates.delete(name)));
  await eventually(async () => expect((await paris.contents(namespace)).pods.join()).not.toContain("more-"));
  return answers;
}

/** Removes a Peering from under its finalizer. */
async function tearOut(name) {
  const objects = paris.of(peerings);
  await objects.delete(name);
  await objects.patch(name, { metadata: { finalizers: null } });
}

async function expectProviderClean() {
  expect(await paris.of(sources).list()).toEqual([]);
  expect(await paris.of(roleBindings, "batch").list()).toEqual([]);
  expect(await paris.contents("batch")).toEqual({ delegates: [], pods: [] });
}

/** A consumer that is no longer let in waits ten seconds for its delegates, so each stage has a time-out of its own. */
async function untilAllClean() {
  await eventually(async () => expect(await austin.of(advertisements).get("paris")).toBeUndefined());
  await eventually(async () => expect(await austin.of(clusterTargets).list()).toEqual([]));
  await eventually(expectProviderClean);
  expect(await virtualNodes()).toEqual([]);
  expect(await austin.of(pods, "batch").list()).toEqual([]);
}

test("the status shows the consumer's answer and its reason, and only an accepted offer lets anyone in", async () => {
  await offer("half", { sharePercent: 50 });
  await untilStatus("half", { phase: "Pending", message: expect.stringContaining("peer accept paris") });
  await setPolicy(austin, { refuse: "paris" });
  await untilStatus("half", { phase: "Refused", message: "the policy refuses paris", ...connected("True") });
  expect(await paris.of(sources).list()).toEqual([]);
  await setPolicy(austin, { accept: "paris" });
  await untilStatus("half", { phase: "Accepted", offered: { cpu: "2", memory: "4Gi" } });
  expect(await paris.of(sources).list()).toMatchObject([{ metadata: { namespace: "batch" } }]);
  await untilCpu("2");
});

test("a Peering's consumer cannot be changed", async () => {
  const elsewhere = { cluster: null, kubeconfigSecret: { namespace: "batch", name: "other" } };
  for (const change of [{ cluster: "relay" }, elsewhere])
    await expect(edit("half", change)).rejects.toThrow("the consumer cannot be changed");
});

test("the node does not shrink as its own pods land", async () => {
  expect((await run("work")).status.podIP).toMatch(/^10\.128\./);
  // The price travels with the offer, so once it has arrived, so has an offer made from the new figures.
  await eventually(async () => {
    expect((await paris.of(advertisements).get(OWN_ADVERTISEMENT)).spec.resources.available.cpu).toBe("3");
  });
  await paris.of(advertisements).patch(OWN_ADVERTISEMENT, { spec: { cost: { cpuCost: "0.5" } } });
  await eventually(async () => expect((await austin.of(advertisements).get("paris")).spec.cost.cpuCost).toBe("0.5"));
  expect((await austin.of(advertisements).get("paris")).spec.offer.resources.cpu).toBe("2");
  await untilCpu("2");
});

test("the provider refuses delegates beyond the offer, also when many come at once", async () => {
  const refusal = { phase: "Refused", message: "it would take more cpu than is offered" };
  expect(await intrude("batch", 1, asking("1001m"))).toEqual([refusal]);
  const answers = await intrude("batch", 12, asking("300m"));
  expect(answers.filter(({ phase }) => phase !== "Accepted")).toEqual(Array(9).fill(refusal));
});

test("several Peerings add up, and one that has expired takes no pod into its namespace", async () => {
  await offer("more", { resources: { cpu: "2" }, namespaces: ["extra"], graceSeconds: 600 });
  await untilStatus("more", { phase: "Accepted", offered: { cpu: "3" } });
  await untilCpu("3");
  await edit("more", { expiresAt: now() });
  await untilStatus("more", { phase: "Draining" });
  await untilCpu("2");
  expect(await intrude("extra", 1, asking("0"))).toMatchObject([{ phase: "Refused" }]);
  await paris.of(peerings).delete("more");
  await eventually(async () => expect(await paris.of(peerings).get("more")).toBeUndefined());
  expect(await paris.of(sources, "extra").list()).toEqual([]);
  expect((await paris.contents("batch")).pods).toHaveLength(1);
});

async function runProtected(name, namespace, cpu) {
  await austin.elect(namespace, name, asking(cpu));
  await austin.untilReady(namespace, name);
  await protectByHand(austin, namespace);
}

test("a namespace that is no longer offered keeps its Source until a budget lets its pod go", async () => {
  await edit("half", { namespaces: ["batch", "extra"] });
  await runProtected("guarded", "extra", "100m");
  await edit("half", { namespaces: ["batch"] });
  await untilHeldByBudget(austin);
  expect((await paris.of(sources, "extra").get("peer-austin")).spec.allow.resources).toEqual({ pods: "0" });
  expect((await paris.contents("extra")).pods).toHaveLength(1);
  await austin.of(budgets, "extra").delete("all");
  await eventually(async () => expect(await paris.of(sources, "extra").list()).toEqual([]));
  await eventually(async () => expect(await austin.of(pods, "extra").list()).toEqual([]));
  expect((await paris.contents("batch")).pods).toHaveLength(1);
});

test("when one of two Peerings ends, the pod that no longer fits is asked to leave, and is ended after its time", async () => {
  await offer("more", { resources: { cpu: "2" } });
  await untilCpu("3");
  await runProtected("surplus", "batch", "1500m");
  await paris.of(peerings).delete("more");
  await untilStatus("more", { phase: "Draining" });
  const asked = (await paris.of(delegatePods, "batch").list()).filter(
    ({ metadata }) => metadata.annotations?.[LEAVE_ANNOTATION],
  );
  expect(asked).toMatchObject([{ spec: { source: { name: "surplus" } } }]);
  await untilHeldByBudget(austin);
  expect(asked[0].metadata.deletionTimestamp).toBeUndefined();
  await edit("more", { drainSeconds: 0 });
  await eventually(async () => expect(await paris.of(peerings).get("more")).toBeUndefined());
  await eventually(async () => expect((await austin.contents("batch")).pods).toEqual(["work"]));
  await austin.of(budgets, "batch").delete("all");
  await untilCpu("2");
});

test("what was promised to another consumer is offered again as soon as that expires", async () => {
  const expiresAt = new Date(Date.now() + 600_000).toISOString();
  await offer("other", { cluster: "root", resources: { cpu: "2" }, expiresAt });
  await untilCpu("1");
  await edit("other", { expiresAt: new Date(Date.now() + 300).toISOString() });
  await untilCpu("2");
  await paris.of(peerings).delete("other");
});

test("two clusters with one pod range peer both ways, and neither offers the other's capacity back", async () => {
  await setPolicy(paris, { accept: "austin" });
  const spec = { cluster: "paris", sharePercent: 100, namespaces: ["extra"] };
  await austin.of(peerings).create({ metadata: { name: "back" }, spec });
  const ranges = { phase: "Accepted", podCIDR: POD_CIDR, remappedPodCIDR: REMAPPED };
  await untilStatus("back", { ...ranges, offered: { cpu: "10" } }, austin);
  await untilCpu("10", paris);
  // Figures that show this change were taken with the virtual nodes there.
  for (const site of [paris, austin])
    await site.of(nodes).patch("one", { status: { allocatable: { memory: "6Gi" } } }, { subresource: "status" });
  await untilStatus("half", { ...ranges, offered: { cpu: "2", memory: "3Gi" } });
  await untilStatus("back", { ...ranges, offered: { cpu: "10", memory: "6Gi" } }, austin);
});

test("a short outage and a restart of both remove nothing, and the remapped ranges stay", async () => {
  const made = async () => {
    const kinds = [sources, clusterTargets, nodes, pods];
    const lists = await Promise.all([paris, austin].flatMap((site) => kinds.map((kind) => site.of(kind).list())));
    return lists.flat().map(({ metadata, spec }) => [metadata.uid, metadata.deletionTimestamp, spec.podCIDR]);
  };
  const before = await made();
  await fleet.daemon("austin").stop();
  await untilStatus("half", { phase: "Accepted", remappedPodCIDR: REMAPPED, ...connected("False") });
  await Promise.all([fleet.daemon("paris").restart(), fleet.daemon("austin").start()]);
  await edit("half", { sharePercent: 75 });
  await austin.of(peerings).patch("back", { spec: { sharePercent: 50 } });
  await Promise.all([untilCpu("3"), untilCpu("5", paris)]);
  await untilStatus("half", { remappedPodCIDR: REMAPPED, ...connected("True") });
  await untilStatus("back", { remappedPodCIDR: REMAPPED, ...connected("True") }, austin);
  expect(await made()).toEqual(before);
  await austin.of(peerings).delete("back");
  await eventually(async () => expect(await virtualNodes(paris)).toEqual([]));
});

test("an idle peering causes no writes beyond its refresh", async () => {
  const generation = async () => (await austin.of(advertisements).get("paris")).metadata.generation;
  const writes = () =>
    Promise.all([paris, austin].map(({ client }) => apiWrites(client, { except: ["advertisements"] })));
  await edit("half", { ttlSeconds: 3 });
  // A quiet stretch of two refreshes. The last test's writes may still fall into the first.
  await eventually(async () => {
    const [before, first] = await Promise.all([writes(), generation()]);
    await eventually(async () => expect(await generation()).toBeGreaterThanOrEqual(first + 2));
    expect(await writes()).toEqual(before);
  });
  await edit("half", { ttlSeconds: null });
});

test("at expiresAt the node is cordoned, and after the grace it is drained and all is removed", async () => {
  await edit("half", { expiresAt: now(), graceSeconds: 600 });
  await untilStatus("half", { phase: "Draining", message: expect.stringContaining("evicted at") });
  await eventually(async () => expect(await virtualNodes()).toMatchObject([{ spec: { unschedulable: true } }]));
  expect(await intrude("batch", 1, asking("0"))).toMatchObject([{ phase: "Refused" }]);
  expect((await austin.untilReady("batch", "work")).metadata.deletionTimestamp).toBeUndefined();
  await edit("half", { graceSeconds: 1 });
  await untilStatus("half", { phase: "Expired" });
  await untilAllClean();
});

test("a Peering that is extended after its end is offered again", async () => {
  await edit("half", { expiresAt: null, graceSeconds: null });
  await untilStatus("half", { phase: "Accepted" });
  await run("again");
});

test("a Peering ends after its drain while its consumer is cut off, which is told when it is back, even after a restart", async () => {
  await fleet.daemon("austin").stop();
  await edit("half", { expiresAt: new Date(Date.now() + 300).toISOString() });
  await untilStatus("half", { phase: "Draining", message: expect.stringContaining("are ended at") });
  expect((await paris.contents("batch")).pods).toHaveLength(1);
  await edit("half", { drainSeconds: 1 });
  await untilStatus("half", { phase: "Expired" });
  await eventually(expectProviderClean);
  await paris.of(peerings).delete("half");
  await fleet.daemon("paris").restart();
  await fleet.daemon("austin").start();
  await untilAllClean();
});

test("a Peering that loses its finalizer while its provider is down takes its access and its offer along", async () => {
  await offer("torn", { resources: { cpu: "1" } });
  await run("torn");
  await fleet.daemon("paris").stop();
  await tearOut("torn");
  await fleet.daemon("paris").start();
  await untilAllClean();
});

test("with the root down, a peering starts, and a provider that restarts finishes its withdrawal", async () => {
  await fleet.daemon("root").stop();
  await offer("rootless", { resources: { cpu: "1" } });
  await untilCpu("1");
  await run("last");
  await paris.of(peerings).delete("rootless");
  await fleet.daemon("paris").restart();
  await eventually(async () => expect(await paris.of(peerings).list()).toEqual([]));
  await untilAllClean();
});
