import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clusters } from "../../src/api/cluster.ts";
import { DEFAULT_NAMESPACE, secrets } from "../../src/api/core.ts";
import { crdNameOf, crdOf, customResourceDefinitions } from "../../src/api/crd.ts";
import { KINDS } from "../../src/api/kinds.ts";
import { advertisementPolicies, PROVIDER_LABEL, peerings, reservations } from "../../src/api/peering.ts";
import { roleBindings } from "../../src/api/rbac.ts";
import { targets } from "../../src/api/target.ts";
import { nodes, pods } from "../../src/api/workloads.ts";
import { pair, Site } from "../offload/sites.ts";
import { eventually } from "../support/eventually.ts";
import { isWatch, startFaultProxy } from "../support/fault-proxy.ts";
import { sharedFleet } from "../support/fleet.ts";

const fleet = sharedFleet({
  root: { offload: true, controlPlane: {}, flags: ["--gateway-listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"] },
  paris: { controlPlane: { scheduler: true }, labels: { [PROVIDER_LABEL]: "true" } },
  kiosk: {},
});
const uidsOf = async (objects) => (await objects.list()).map(({ metadata }) => `${metadata.name} ${metadata.uid}`);
const eventsOf = (name) =>
  fleet
    .controlPlane(name)
    .kubectl(["get", "events", "-A", "--field-selector=reason=Restored", "-o=jsonpath={..message}"]);

async function readiness() {
  const records = fleet.daemon("root").records();
  const response = await fetch(
    `http://127.0.0.1:${records.findLast(({ msg }) => msg === "serving metrics").port}/readyz`,
  );
  return `${response.status} ${await response.text()}`;
}

test.for([
  ["root", "ca"],
  ["root", "gateway-serving"],
  ["paris", "identity"],
  ["paris", "sealing"],
])("%s puts back its Secret %s, with an Event", async ([cluster, suffix]) => {
  const objects = new Site(fleet, cluster).of(secrets, DEFAULT_NAMESPACE);
  const name = `clustercontroller-${suffix}`;
  const { data, type } = await eventually(async () => (await objects.get(name)) ?? expect.fail("not yet made"));
  await objects.delete(name);
  await expect.poll(() => objects.get(name)).toMatchObject({ data, type });
  await expect.poll(() => eventsOf(cluster)).toContain(`${name} was deleted`);
});

test("a member puts back its whole --state-dir, and starts from it", async () => {
  const kiosk = fleet.daemon("kiosk");
  const dir = /--state-dir[= ](\S+)/.exec(kiosk.flags.join(" "))[1];
  const identity = readFileSync(join(dir, "identity.json"), "utf8");
  rmSync(dir, { recursive: true });
  await expect.poll(() => readdirSync(dir)).toEqual(expect.arrayContaining(["identity.json", "neighbours.json"]));
  expect(readFileSync(join(dir, "identity.json"), "utf8")).toBe(identity);
  await kiosk.restart("SIGKILL");
});

test("deleted CRDs come back with their objects, and nothing is removed on their account", async () => {
  const root = new Site(fleet, "root");
  const paris = await new Site(fleet, "paris").simulate({ name: "one", allocatable: { cpu: "4", memory: "8Gi" } });
  await Promise.all([root.addNamespace("batch"), paris.addNamespace("batch"), pair(root, paris, "shop")]);
  await root.of(advertisementPolicies).create({ metadata: { name: "default" }, spec: { accept: "*" } });
  const spec = { requester: "root", requestedResources: { cpu: "1" }, namespaces: ["batch"] };
  await root.of(reservations).create({ metadata: { name: "nightly" }, spec });
  await expect.poll(async () => (await root.of(reservations).get("nightly")).status?.phase).toBe("Active");
  for (const namespace of ["batch", "shop"]) await root.elect(namespace, "work");
  for (const namespace of ["batch", "shop"]) await root.untilReady(namespace, "work");
  const census = async () => ({
    nodes: await uidsOf(root.of(nodes)),
    pods: [await uidsOf(root.of(pods)), await uidsOf(paris.of(pods))],
    leaving: [...(await root.of(pods).list()), ...(await paris.of(pods).list())].filter(
      ({ metadata }) => metadata.deletionTimestamp,
    ),
    bindings: await uidsOf(paris.of(roleBindings)),
    peerings: (await paris.of(peerings).list()).map(({ metadata }) => metadata.name),
    labels: (await root.of(clusters).get("paris")).metadata.labels,
  });
  await expect.poll(async () => (await census()).bindings.filter((name) => /:delegates:/.test(name))).toHaveLength(2);
  const before = await census();

  for (const site of [paris, root]) {
    const crds = site.of(customResourceDefinitions);
    const names = (await crds.list()).map(({ metadata }) => metadata.name);
    expect(names.length).toBeGreaterThan(KINDS.length - 2);
    for (const name of names) await crds.delete(name);
    await eventually(
      async () => {
        const events = await eventsOf(site.name);
        expect(names.filter((name) => !events.includes(`CRD ${name} was deleted`))).toEqual([]);
      },
      { timeoutMs: 60_000 },
    );
  }
  await fleet.command({ clusterSelector: "paris", method: "GET", url: "/version" });
  // A new pod shows that both daemons follow their kinds again, and have had their turn to remove things.
  await root.elect("shop", "later");
  await root.untilReady("shop", "later");
  await root.of(pods, "shop").delete("later");
  await eventually(async () => expect(await census()).toEqual(before));

  await root.of(pods, "shop").delete("work");
  await expect.poll(() => paris.contents("shop")).toEqual({ delegates: [], pods: [] });
  await root.of(reservations).delete("nightly");
  await expect.poll(() => paris.contents("batch")).toEqual({ delegates: [], pods: [] });
}, 240_000);

test("with --no-install-crds it is not ready until the CRD is back, nor while it cannot watch", async () => {
  const proxy = await startFaultProxy(fleet.controlPlane());
  const daemon = fleet.daemon("root");
  daemon.flags.push("--no-install-crds", `--kube-config=${proxy.kubeconfig}`);
  await daemon.restart();
  const root = new Site(fleet, "root");
  await root.of(targets, "shop").patch("paris", { metadata: { labels: { seen: "yes" } } });
  await root.of(customResourceDefinitions).delete(crdNameOf(targets));
  await expect.poll(readiness).toMatch(/^503 .*CRD targets.* was deleted: .*clustercontroller crds/s);
  expect(await root.of(nodes).get("target-paris.shop")).toBeDefined();
  await root.of(customResourceDefinitions).create(crdOf(targets));
  await expect.poll(readiness).toBe("200 active\n");
  expect(await root.of(targets, "shop").get("paris")).toBeDefined();

  const when = (request) => isWatch(request) && request.url.includes("/clustercontrollers?");
  proxy.inject({ status: 403, body: { message: "no watching" } }, { when, times: Number.POSITIVE_INFINITY });
  proxy.cut();
  await expect.poll(readiness).toBe("503 active\ncannot follow clustercontrollers: no watching\n");
  proxy.heal();
  await expect.poll(readiness).toBe("200 active\n");
  await daemon.stop();
  await proxy.close();
});
