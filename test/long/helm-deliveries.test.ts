import { expect, test } from "vitest";
import { clusters } from "../../src/api/cluster.ts";
import {
  chartDirectoryOf,
  chartYaml,
  configMap,
  hook,
  hookJob,
  PASSWORD,
  SETTINGS,
  templates,
} from "../apply/helm/charts.ts";
import { chartFleet, OK, PATIENT, said } from "../apply/helm/delivering.ts";
import { $ } from "../delivery/support.ts";
import { eventually } from "../support/eventually.ts";

const { fleet, delivery } = chartFleet();

test("each site has its own values and password, and a change of one site's values runs Helm only there", async () => {
  const shop = delivery("shop");
  const paint = (cluster, colour) => fleet.client.resource(clusters).patch(cluster, { spec: { values: { colour } } });
  await Promise.all([paint("root", "blue"), paint("paris", "pink")]);
  const files = templates(SETTINGS, PASSWORD);
  expect(await shop.deliver(files, `root,paris --set colour=${$("values.colour")}`)).toMatchObject(OK);
  expect([await shop.colour("root"), await shop.colour()]).toEqual(["blue", "pink"]);
  const dataIn = async (cluster) => (await shop.password(cluster)).split(",")[1];
  expect(await dataIn("root")).not.toBe(await dataIn("paris"));

  await paint("root", "grey");
  await eventually(async () => expect(await shop.colour("root")).toBe("grey"));
  expect(await shop.history()).toEqual(["deployed"]);
});

test("diff shows a change and drift, and runs no hook; drift is repaired with no link, and a restart writes nothing", async () => {
  const till = delivery("till");
  const files = templates(SETTINGS, PASSWORD, configMap("old"), hook("early", "pre-upgrade"));
  expect(await till.deliver(files, "paris --drift Report")).toMatchObject(OK);
  const password = await till.password();
  expect(await till.cli("delivery diff till")).toMatchObject(OK);
  const next = chartDirectoryOf(templates(SETTINGS, PASSWORD, hook("early", "pre-upgrade")));
  const diff = await till.cli(`delivery diff till --chart ${next} --set colour=blue`);
  expect(diff).toMatchObject(said(1, /^- +colour: red\n\+ +colour: blue/m));
  expect(diff.stdout).toMatch(/till\/old would be (deleted|pruned|removed)/);
  expect(diff.stdout).not.toContain("Secret");

  await till.kubectl('patch configmap settings -p={"data":{"colour":"green"}}');
  expect(await till.cli("delivery diff till")).toMatchObject(said(1, /^- +colour: green\n\+ +colour: red/m));
  expect(await till.colour()).toBe("green");
  expect(await till.cli("deliver till --drift Repair")).toMatchObject(OK);
  await eventually(async () => expect(await till.colour()).toBe("red"));

  const versions = () => till.kubectl("get secrets,configmaps -o=jsonpath={.items[*].metadata.resourceVersion}");
  const before = await versions();
  await fleet.daemon("paris").restart();
  await fleet.untilPhase("Online", "paris");
  // With a new generation, the status goes only by what is heard anew.
  await till.patch({ timeoutSeconds: 500 });
  expect(await till.cli("delivery status till --wait")).toMatchObject(said(0, /paris +Ready/));
  expect(await versions()).toBe(before);

  await fleet.daemon("root").stop();
  await till.kubectl("delete configmap settings");
  await eventually(async () => expect(await till.colour()).toBe("red"));
  await fleet.daemon("root").start();
  await fleet.untilPhase("Online", "paris");
  expect([await till.history(), await till.password()]).toEqual([["deployed"], password]);
  expect(await till.configMaps()).toEqual(["old", "settings"]);
});

test("a person's release is adopted in place, and an upgrade that the daemon died in is finished", async () => {
  const menu = delivery("menu");
  await menu.helm("install", "--create-namespace", "menu", chartDirectoryOf(templates(SETTINGS, PASSWORD)));
  const password = await menu.password();
  const files = {
    "Chart.yaml": chartYaml("2.0.0"),
    ...templates(SETTINGS, PASSWORD, hookJob("migrate", "pre-upgrade")),
  };
  expect(await menu.deliver(files, "paris --set colour=blue --no-wait")).toMatchObject(OK);
  const jobUid = () => menu.kubectl("get job migrate -o=jsonpath={.metadata.uid}");
  const first = await eventually(jobUid, PATIENT);
  await fleet.daemon("paris").stop("SIGKILL");
  expect([await menu.history(), await menu.colour()]).toEqual([["deployed", "pending-upgrade"], "red"]);

  await fleet.daemon("paris").start();
  await eventually(async () => expect(await jobUid()).not.toBe(first), PATIENT);
  const now = new Date().toISOString().replace(/\.\d+/, "");
  const conditions = ["SuccessCriteriaMet", "Complete"].map((type) => ({ type, status: "True" }));
  const status = { conditions, startTime: now, completionTime: now };
  await menu.kubectl(`patch job migrate --subresource=status -p=${JSON.stringify({ status })}`);
  expect(await menu.cli("delivery status menu --wait")).toMatchObject(said(0, /paris +Ready/));
  expect(await menu.history()).toEqual(["superseded", "failed", "deployed"]);
  expect([await menu.colour(), await menu.password()]).toEqual(["blue", password]);
});

test("a chart that drops most of its objects, or all, waits for a person before Helm runs", async () => {
  const kiosk = delivery("kiosk");
  const many = Array.from({ length: 6 }, (_, index) => configMap(`lane-${index}`));
  await kiosk.helm("install", "--create-namespace", "kiosk", chartDirectoryOf(templates(SETTINGS, ...many)));
  const halted = (words: string) => ({ code: 1, stdout: expect.stringContaining(words) });
  expect(await kiosk.deliver(templates(SETTINGS))).toMatchObject(halted("would prune 6 of its 7 objects"));
  expect([await kiosk.history(), (await kiosk.configMaps()).length]).toEqual([["deployed"], 7]);
  expect(await kiosk.cli("delivery promote kiosk --allow-removal")).toMatchObject(OK);
  expect(await kiosk.configMaps()).toEqual(["settings"]);

  expect(await kiosk.deliver({})).toMatchObject(halted("would prune 1 of its 1 objects"));
  expect([await kiosk.history(), await kiosk.configMaps()]).toEqual([["superseded", "deployed"], ["settings"]]);
});

test("without pruning a dropped object stays, and deleting the Delivery leaves its release to a person", async () => {
  const lane = delivery("lane");
  const bye = hook("bye", "pre-delete");
  expect(await lane.deliver(templates(SETTINGS, configMap("old"), bye), "paris --no-prune")).toMatchObject(OK);
  expect(await lane.deliver(templates(SETTINGS, bye))).toMatchObject(OK);
  await fleet.kubectl(["delete", "-n=clustercontroller-system", "dlv", "lane"]);
  await eventually(async () => expect(await lane.kubectl("get configmaps -o=json")).not.toContain("owner."));
  expect([await lane.history(), await lane.configMaps()]).toEqual([
    ["superseded", "deployed"],
    ["old", "settings"],
  ]);
});
