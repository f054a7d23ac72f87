import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { configMaps } from "../../src/api/core.ts";
import { borrowControlPlane } from "../support/control-planes.ts";
import { eventually } from "../support/eventually.ts";
import { type FaultProxy, startFaultProxy } from "../support/fault-proxy.ts";
import { Fleet } from "../support/fleet.ts";
import { $, configMap, deliver, type TestDelivery, withClient } from "./support.ts";

/** Six heartbeats. The member's own tests are idle for a day, in virtual time. */
const IDLE_MS = 3000;
/** It begins once every object has been compared. */
const WATCH_OF_SERVICES = /\/namespaces\/shop\/services\?\S*watch=true/;

const fleet = new Fleet();
/** Each daemon reaches its API server through one, which sees all that it asks. */
const proxies: Record<string, FaultProxy> = {};
const cleanUps: (() => unknown)[] = [];
let shop: TestDelivery;

const settings = (colour: string) => configMap("settings", { store: $("name"), colour });
const account = { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "till" } };
const service = {
  apiVersion: "v1",
  kind: "Service",
  metadata: { name: "till" },
  spec: { selector: { app: "till" }, ports: [{ port: 80 }] },
};

async function watched(name: string) {
  const cluster = await borrowControlPlane(name);
  const proxy = await startFaultProxy(cluster);
  proxies[name] = proxy;
  cleanUps.push(proxy.close, cluster.close);
  return { cluster, kubeconfig: proxy.kubeconfig };
}

/** What the daemons have asked to store since the last call, apart from their Leases. */
function takeWrites(): string[] {
  return Object.entries(proxies).flatMap(([name, { requests }]) =>
    requests
      .splice(0)
      .filter(({ method, url }) => method !== "GET" && !/dryRun=All|\/leases\b|reviews$/.test(url))
      .map(({ method, url }) => `${name}: ${method} ${url}`),
  );
}

const inParis = <T>(act: (objects) => Promise<T>) =>
  withClient(fleet, "paris", (client) => act(client.resource(configMaps, "shop")));

const untilColour = (colour: string) =>
  eventually(async () =>
    expect((await shop.configMapIn("paris", "settings"))?.data).toEqual({ store: "paris", colour }),
  );

beforeAll(async () => {
  const [root, paris] = await Promise.all([watched("root"), watched("paris")]);
  await fleet.start({
    root: { ...root, flags: ["--modules=delivery"] },
    // It receives deliveries whatever its modules.
    paris: { ...paris, flags: ["--modules=none"] },
    kiosk: {},
  });
  shop = await deliver(fleet, "shop", "paris", [settings("red"), account, service]);
  await shop.until({ phase: "Ready", ready: 1 }).catch((error) => {
    fleet.printLogs();
    throw error;
  });
});
beforeEach(({ onTestFailed }) => onTestFailed(() => fleet.printLogs()));
afterAll(async () => {
  await fleet.close();
  for (const cleanUp of cleanUps) await cleanUp();
});

test("an idle fleet writes nothing, and a restart of either side writes to no delivered object", async () => {
  await untilColour("red");
  await eventually(async () => {
    takeWrites();
    await setTimeout(IDLE_MS);
    expect(takeWrites()).toEqual([]);
  });

  await fleet.daemon("paris").restart();
  await eventually(() => expect(proxies.paris.requests.map(({ url }) => url).join(" ")).toMatch(WATCH_OF_SERVICES));
  await fleet.daemon("root").restart();
  // With a new generation, the status goes only by what is heard anew.
  await (await shop.set({ historyLimit: 5 })).until({ phase: "Ready", ready: 1, offline: 0, revision: 1 });
  expect(
    takeWrites().filter((write) => /\/namespaces\/shop\b|^paris.*(delivered|assignment|chunk)-/.test(write)),
  ).toEqual([]);
});

test("an edit is undone, and a field that the manifest does not name is left", async () => {
  await inParis((objects) =>
    objects.patch("settings", { data: { colour: "green" }, metadata: { labels: { by: "hand" } } }),
  );
  await untilColour("red");
  expect((await shop.configMapIn("paris", "settings")).metadata.labels).toMatchObject({ by: "hand" });
  await eventually(async () =>
    expect(await fleet.kubectl(["get", "events", "-A"])).toContain("ConfigMap shop/settings"),
  );
});

test("with the root dead and the member restarted, a deleted object comes back", async () => {
  await fleet.daemon("root").stop("SIGKILL");
  await fleet.daemon("paris").stop("SIGKILL");
  await inParis((objects) => objects.delete("settings"));
  fleet.daemon("paris").spawn();
  await untilColour("red");
  await inParis((objects) => objects.delete("settings"));
  await untilColour("red");
  await fleet.daemon("root").start();
  await fleet.daemon("paris").ready();
});

test("a cluster that was off catches up, and an object that moves between deliveries is not recreated", async () => {
  const prices = configMap("prices", { tea: "2" });
  const terms = { namespace: "moving" };
  const giver = await deliver(fleet, "giver", "paris", [configMap("one"), prices], terms);
  await giver.until({ phase: "Ready", ready: 1 });
  const { uid } = (await giver.configMapIn("paris", "prices")).metadata;

  await fleet.daemon("paris").stop();
  await (await shop.set({ manifests: [settings("green"), service] })).until({ revision: 2, offline: 1 });
  await (await shop.set({ manifests: [settings("blue"), service] })).until({ revision: 3, offline: 1 });
  await (await giver.set({ manifests: [configMap("one")] })).until({ revision: 2, offline: 1 });
  const taker = await deliver(fleet, "taker", "paris", [prices], terms);
  await taker.until({ revision: 1, offline: 1 });
  await fleet.daemon("paris").start();
  for (const delivery of [shop, giver, taker]) await delivery.until({ phase: "Ready", ready: 1 });
  await untilColour("blue");
  expect(await fleet.controlPlane("paris").kubectl(["get", "serviceaccounts", "-n", "shop", "-o=name"])).toBe("");
  expect((await taker.configMapIn("paris", "prices")).metadata.uid).toBe(uid);

  await giver.set({ manifests: [configMap("one"), prices] });
  await giver.untilIn("paris", { state: "Failed", reason: "Owned", message: expect.stringContaining("taker") });
  await taker.set({ manifests: [configMap("two")] });
  await taker.until({ phase: "Ready", ready: 1, revision: 2 });
  await giver.until({ phase: "Ready", ready: 1 });
  expect((await taker.configMapIn("paris", "prices")).metadata.uid).toBe(uid);
});

test("a member with a shim is Unsupported, and its shim is asked nothing", async () => {
  const menu = await deliver(fleet, "menu", "kiosk, root", [configMap("menu")]);
  await menu.untilIn("root", { state: "Ready" });
  await menu.untilIn("kiosk", { state: "Unsupported" });
  await menu.until({ selected: 2, ready: 1, failed: 1 });
  expect(fleet.shim("kiosk").requests).toEqual([]);
});
