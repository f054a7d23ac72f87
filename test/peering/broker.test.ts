import { beforeAll, expect, onTestFinished, test } from "vitest";
import { clusters } from "../../src/api/cluster.ts";
import { advertisementPolicies, PROVIDER_LABEL, peerings, reservations } from "../../src/api/peering.ts";
import { Site } from "../offload/sites.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { budgets, protectByHand, untilHeldByBudget } from "./budgets.ts";

// The tests tell one story, in order. paris has four cores, and the root has two but no provider's label.
const fleet = sharedFleet({
  root: { controlPlane: {} },
  austin: { offload: true, controlPlane: {} },
  paris: { controlPlane: { scheduler: true }, labels: { [PROVIDER_LABEL]: "true" } },
});
let root;
let austin;
let paris;
beforeAll(async () => {
  austin = new Site(fleet, "austin");
  root = await new Site(fleet, "root").simulate({ name: "one", allocatable: { cpu: "2", memory: "8Gi" } });
  paris = await new Site(fleet, "paris").simulate({ name: "one", allocatable: { cpu: "4", memory: "8Gi" } });
  await Promise.all([root, austin, paris].map((site) => site.addNamespace("batch")));
  await austin.of(advertisementPolicies).create({ metadata: { name: "default" }, spec: { accept: "*" } });
});

function reserve(name, cpu, spec = {}) {
  const asked = { requester: "austin", requestedResources: { cpu }, namespaces: ["batch"], ...spec };
  return root.of(reservations).create({ metadata: { name }, spec: asked });
}

function until(name, status) {
  return eventually(async () => expect(await root.of(reservations).get(name)).toMatchObject({ status }));
}

function untilGone(name) {
  return eventually(async () => expect(await root.of(reservations).get(name)).toBeUndefined());
}

/** The Reservations that have a Peering there. */
async function peered(site) {
  return (await site.of(peerings).list()).map(({ metadata }) => metadata.name.replace(/^reservation-|-\w+$/g, ""));
}

const FULL = { phase: "Pending", message: "none of the 1 provider(s) has enough cpu free" };

test("the example becomes Active, and a pod runs under it", async () => {
  await fleet.kubectl(["apply", "--filename=examples/peering/reservation.yaml"]);
  await until("nightly", { phase: "Active", provider: "paris" });
  await fleet.kubectl(["wait", "--for=condition=Ready", "--timeout=0", "reservation/nightly"]);
  const containers = [{ name: "main", image: "busybox", resources: { requests: { cpu: "1500m" } } }];
  await austin.elect("batch", "work", { containers });
  await austin.untilReady("batch", "work");
  expect((await paris.contents("batch")).pods).toHaveLength(1);
});

test("one that excludes an unknown cluster waits, and says so", async () => {
  await reserve("typo", "1", { clusterSelector: "*, !pariss" });
  await until("typo", { phase: "Pending", message: expect.stringContaining("did you mean paris?") });
  await root.of(reservations).delete("typo");
});

test("pods that may be those of a Peering made by hand do not pass for a booking's", async () => {
  const figures = async () => (await fleet.cluster("paris")).status.resources;
  await eventually(async () => expect((await figures()).lent).toMatchObject({ "austin/cpu": "1500m" }));
  const spec = { cluster: "austin", resources: { cpu: "1500m" }, namespaces: ["batch"] };
  await paris.of(peerings).create({ metadata: { name: "by-hand" }, spec });
  await eventually(async () => expect((await figures()).lent).toBeUndefined());
  await reserve("squeezed", "2");
  await until("squeezed", FULL);

  await paris.of(peerings).delete("by-hand");
  await until("squeezed", { provider: "paris" });
  await root.of(reservations).delete("squeezed");
  await untilGone("squeezed");
  await eventually(async () => expect(await peered(paris)).toEqual(["nightly"]));
});

test("what a Peering made by hand promises is not booked", async () => {
  const spec = { cluster: "root", resources: { cpu: "1500m" }, namespaces: ["batch"] };
  await paris.of(peerings).create({ metadata: { name: "promise" }, spec });
  await eventually(async () =>
    expect((await fleet.cluster("paris")).status.resources.lent).toMatchObject({ "promised.by-hand/cpu": "1500m" }),
  );
  await reserve("eager", "1");
  await until("eager", FULL);
  await paris.of(peerings).delete("promise");
  await until("eager", { provider: "paris" });
  await root.of(reservations).delete("eager");
  await untilGone("eager");
  await eventually(async () => expect(await peered(paris)).toEqual(["nightly"]));
});

test("a Reservation that goes despite its finalizer takes its Peering along, once the provider is back, across a restart of the root", async () => {
  const finalize = (name, finalizers) => root.of(reservations).patch(name, { metadata: { finalizers } });
  const names = ["forced", "held"];
  await Promise.all(names.map((name) => reserve(name, "100m")));
  await Promise.all(names.map((name) => until(name, { phase: "Active" })));
  await finalize("held", ["clustercontroller.io/reservation", "example.com/other"]);
  await fleet.daemon("paris").stop();
  for (const name of names) await root.of(reservations).delete(name);
  await finalize("forced", null);
  await finalize("held", ["example.com/other"]);
  await until("held", { phase: "Released" });
  await finalize("held", null);
  await Promise.all(names.map((name) => untilGone(name)));
  expect(await peered(paris)).toEqual([...names, "nightly"]);
  await fleet.daemon("root").restart();
  await fleet.daemon("paris").start();
  await eventually(async () => expect(await peered(paris)).toEqual(["nightly"]));
});

test("a booking's running pods are not subtracted a second time, and a cluster without the label is not picked", async () => {
  await eventually(async () =>
    expect(await fleet.cluster("paris")).toHaveProperty("status.resources.available.cpu", "2500m"),
  );
  await reserve("rest", "2");
  await until("rest", { provider: "paris" });
  await reserve("second", "2");
  await until("second", FULL);
});

test("expiry removes the Peering, and lets a waiting Reservation in", async () => {
  await reserve("brief", "2", { duration: "1s", priority: 1 });
  await until("brief", FULL);
  await root.of(reservations).delete("rest");
  const conditions = [{ type: "Ready", status: "False", reason: "Released" }];
  await until("brief", { phase: "Released", provider: "paris", conditions });
  await until("second", { phase: "Active", provider: "paris" });
  expect(await peered(paris)).toEqual(["nightly", "second"]);
});

test("deletion removes the Peering, and lets a waiting Reservation in", async () => {
  await reserve("third", "2");
  await until("third", FULL);
  await Promise.all(["nightly", "second", "brief"].map((name) => root.of(reservations).delete(name)));
  await Promise.all(["nightly", "second", "brief"].map(untilGone));
  await until("third", { phase: "Active", provider: "paris" });
  expect(await peered(paris)).toEqual(["third"]);
});

test("a deleted Reservation keeps its booking while a budget holds its pod", async () => {
  await austin.elect("batch", "guarded");
  await austin.untilReady("batch", "guarded");
  await protectByHand(austin, "batch");
  await root.of(reservations).delete("third");
  await untilHeldByBudget(austin);
  await reserve("next", "3");
  await until("next", FULL);
  await until("third", { message: "it has ended, and its pods are leaving" });
  await austin.of(budgets, "batch").delete("all");
  await untilGone("third");
  await until("next", { phase: "Active" });
});

test("one that cannot be read fails, and one for a stranger waits, and both say why", async () => {
  await Promise.all([reserve("bad", "1", { duration: "soon" }), reserve("strange", "1", { requester: "lima" })]);
  await until("bad", { phase: "Failed", message: expect.stringContaining("soon") });
  await until("strange", { phase: "Pending", message: "the requester lima is not a member of the fleet" });
  await Promise.all(["bad", "strange"].map((name) => root.of(reservations).delete(name)));
});

test("an offline provider is not picked, and a deleted Reservation stays until it is back", async () => {
  await fleet.daemon("paris").stop();
  await fleet.untilPhase("Offline", "paris");
  await root.of(reservations).delete("next");
  await reserve("late", "100m");
  await until("late", { phase: "Pending", message: "no provider matches, is online and has fresh figures" });
  await until("next", { message: expect.stringContaining("cannot reach the provider paris") });
  await root.of(reservations).delete("late");

  await fleet.daemon("paris").start();
  await untilGone("next");
  expect(await peered(paris)).toEqual([]);
});

test("fifty made at once, with the root killed midway, never book more than is free", async () => {
  await root.of(clusters).patch("root", { metadata: { labels: { [PROVIDER_LABEL]: "true" } } });
  await eventually(async () =>
    expect(await fleet.cluster("paris")).toHaveProperty("status.resources.available.cpu", "4"),
  );
  const fits = { paris: 16, root: 8 };
  const watching = new AbortController();
  onTestFinished(() => watching.abort());
  // None is released, so every booking that any status ever showed must fit at once.
  const everBooked = { paris: new Set(), root: new Set() };
  const count = () => ({ paris: everBooked.paris.size, root: everBooked.root.size });
  const { resourceVersion } = (await root.of(reservations).pages().next()).value;
  const watch = async () => {
    const options = { resourceVersion, timeoutSeconds: 120, signal: watching.signal };
    for await (const { object } of root.of(reservations).watch(options)) {
      if (!object.status?.booked) continue;
      const isFirst = count().paris + count().root === 0;
      everBooked[object.status.provider].add(object.metadata.name);
      if (isFirst) fleet.daemon("root").kill("SIGKILL");
    }
  };
  const watched = watch().catch((error) => error);

  await Promise.all(Array.from({ length: 50 }, (_, index) => reserve(`many${index}`, "250m")));
  await fleet.daemon("root").exited;
  expect((await root.of(reservations).list()).filter(({ status }) => status?.booked).length).toBeLessThan(24);
  await fleet.daemon("root").start();

  await eventually(async () => {
    const statuses = (await root.of(reservations).list()).map(({ status }) => status);
    const full = "none of the 2 provider(s) has enough cpu free";
    expect(statuses.filter((status) => status?.phase === "Active")).toHaveLength(24);
    expect(statuses.filter((status) => status?.message === full)).toHaveLength(26);
    expect(count()).toEqual(fits);
  });
  expect(new Set(await peered(paris))).toEqual(everBooked.paris);
  expect(new Set(await peered(root))).toEqual(everBooked.root);
  watching.abort();
  await watched;
});

test("revoking the requester releases its bookings, and removes their Peerings", async () => {
  expect((await fleet.cli(["revoke", "austin"])).code).toBe(0);
  await eventually(async () => {
    const booked = (await root.of(reservations).list()).filter(({ status }) => status?.booked);
    const released = { status: { phase: "Released", message: "the requester austin was revoked" } };
    expect(booked).toMatchObject(Array(24).fill(released));
  });
  expect([...(await peered(paris)), ...(await peered(root))]).toEqual([]);
});
