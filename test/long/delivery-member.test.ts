import { expect, test } from "vitest";
import { clusters } from "../../src/api/cluster.ts";
import { configMaps, DEFAULT_NAMESPACE } from "../../src/api/core.ts";
import { deliveries } from "../../src/api/delivery.ts";
import { ended } from "../cli/delivering.ts";
import { $, configMap, deliver, withClient } from "../delivery/support.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";

const fleet = sharedFleet({
  root: { flags: ["--modules=delivery"] },
  eu: { controlPlane: true, flags: ["--modules=delivery"] },
  paris: { parent: "eu", controlPlane: true, flags: ["--modules=none"] },
});

const kubectlIn = (cluster: string, line: string) => fleet.controlPlane(cluster).kubectl(line.split(" "));

test("a late joiner catches up, as far as its --command-user may", async () => {
  const account = { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "till" } };
  const shop = await deliver(fleet, "shop", "paris, lyon", [configMap("settings", { store: $("name") }), account]);
  await shop.until({ phase: "Ready", ready: 1 });

  await fleet.start({ lyon: { controlPlane: {}, flags: ["--modules=none", "--command-user=narrow"] } });
  await shop.untilIn("lyon", { state: "Failed", message: expect.stringContaining('"narrow"') });
  const allow = async (resource: string) => {
    await kubectlIn("lyon", `create role ${resource} -n shop --verb=* --resource=${resource}`);
    await kubectlIn("lyon", `create rolebinding ${resource} -n shop --role=${resource} --user=narrow`);
    await fleet.cli(["delivery", "retry", "shop"]);
  };
  await kubectlIn("lyon", "create namespace shop");
  await allow("configmaps");
  await shop.untilIn("lyon", {
    state: "Failed",
    message: expect.stringMatching(/^ServiceAccount shop\/till: .*"narrow"/),
  });
  expect(await kubectlIn("lyon", "get serviceaccounts -n shop -o=name")).toBe("");

  await allow("serviceaccounts");
  await shop.until({ phase: "Ready", ready: 2 });
  await withClient(fleet, "lyon", (client) => client.resource(configMaps, "shop").delete("settings"));
  await eventually(async () => expect((await shop.configMapIn("lyon", "settings"))?.data).toEqual({ store: "lyon" }));
});

test("a daemon without the module is no origin, and `deliver` says where to go", async () => {
  const line = ["deliver", "lost", "paris", "-f", "-", "-k", fleet.controlPlane("paris").kubeconfig];
  expect(await fleet.cli(line, { input: JSON.stringify(configMap("lost")) })).toMatchObject(
    ended(1, "choose the root's"),
  );
});

test("a change of a cluster's values that would prune most objects waits for a person", async () => {
  const moveTo = (floor: string) => fleet.client.resource(clusters).patch("paris", { spec: { values: { floor } } });
  const manifests = Array.from({ length: 6 }, (_, index) => configMap(`${$("values.floor")}-${index}`));
  const floors = async () => new Set((await kubectlIn("paris", "get configmaps -n tills -o=name")).match(/\w+(?=-)/g));
  await moveTo("ground");
  const tills = await deliver(fleet, "tills", "paris", manifests);
  await tills.until({ phase: "Ready" });
  await moveTo("first");
  await tills.until({ phase: "Halted", halt: { reason: "MassRemoval" } });
  expect(await floors()).toEqual(new Set(["ground"]));

  expect(await fleet.cli(["delivery", "promote", "tills", "--allow-removal"])).toMatchObject({ code: 0 });
  await tills.until({ phase: "Ready" });
  expect(await floors()).toEqual(new Set(["first"]));
});

test("the root takes over in place what a former ancestor delivered", async () => {
  const spec = {
    clusterSelector: "paris",
    namespace: "menu",
    source: { manifests: [configMap("menu", { by: "eu" })] },
  };
  await withClient(fleet, "eu", async (client) => {
    const objects = client.resource(deliveries, DEFAULT_NAMESPACE);
    await objects.create({ metadata: { name: "menu" }, spec });
    await eventually(async () => expect((await objects.get("menu")).status).toMatchObject({ phase: "Ready" }));
  });
  const menu = await deliver(fleet, "menu", "paris", [configMap("menu", { by: "root" })]);
  await menu.untilIn("paris", { state: "Failed", reason: "Owned", message: expect.stringContaining("eu/") });
  const { uid } = (await menu.configMapIn("paris", "menu")).metadata;

  await fleet.client.resource(clusters).patch("paris", { spec: { parent: "root" } });
  await menu.untilIn("paris", { state: "Ready" });
  expect(await menu.configMapIn("paris", "menu")).toMatchObject({ metadata: { uid }, data: { by: "root" } });
});
