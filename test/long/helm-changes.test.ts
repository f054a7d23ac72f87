import { expect, test } from "vitest";
import { chartDirectoryOf, configMap, hook, PASSWORD, SETTINGS, templates } from "../apply/helm/charts.ts";
import { chartFleet, OK, PATIENT, said } from "../apply/helm/delivering.ts";
import { eventually } from "../support/eventually.ts";

const { fleet, delivery } = chartFleet();

test("manifests become a chart, its release is renamed, and it becomes manifests again, all in place", async () => {
  const shop = delivery("shop");
  const plain = (colour: string) =>
    fleet.cli("deliver shop paris -n shop -f -".split(" "), { input: configMap("settings", `colour: ${colour}`) });
  const uid = () => shop.kubectl("get configmap settings -o=jsonpath={.metadata.uid}");
  const releases = () => shop.helm("list", "--short");
  expect(await plain("blue")).toMatchObject(OK);
  const first = await uid();

  const files = templates(SETTINGS, configMap("{{ .Release.Name }}"), hook("bye", "pre-delete"));
  expect(await shop.deliver(files)).toMatchObject(OK);
  expect([await shop.colour(), await releases()]).toEqual(["red", "shop\n"]);
  expect(await shop.cli("deliver shop --release-name store")).toMatchObject(OK);
  expect([await shop.configMaps(), await releases()]).toEqual([["settings", "store"], "store\n"]);
  expect(await shop.cli("delivery rollback shop --to 1")).toMatchObject(OK);
  expect([await shop.configMaps(), await releases(), await shop.colour()]).toEqual([["settings"], "", "blue"]);
  expect(await uid()).toBe(first);
  expect(await shop.cli("delivery history shop")).toMatchObject(said(0, /^1 +\S+ +1 .*\n2 +\S+ +chart /m));
});

test("a person's rollback and uninstall are undone", async () => {
  const till = delivery("till");
  expect(await till.deliver(templates(SETTINGS, PASSWORD))).toMatchObject(OK);
  expect(await till.cli("deliver till --set colour=blue")).toMatchObject(OK);
  await till.helm("rollback", "till", "1", "--force-conflicts");
  await eventually(async () => expect((await till.history()).slice(2)).toEqual(["superseded", "deployed"]), PATIENT);
  expect(await till.colour()).toBe("blue");

  await till.helm("uninstall", "till");
  await eventually(async () => expect(await till.history()).toEqual(["deployed"]), PATIENT);
  expect(await till.colour()).toBe("blue");
});

test("a second delivery fails on a release that the first has, and takes it over in place when that is removed", async () => {
  const menu = delivery("menu");
  const files = templates(SETTINGS, PASSWORD, hook("bye", "pre-delete"));
  expect(await menu.deliver(files)).toMatchObject(OK);
  const password = await menu.password();
  const second = `deliver carte paris -n menu --release-name menu --set colour=blue --chart ${chartDirectoryOf(files)}`;
  expect(await menu.cli(second)).toMatchObject(said(1, /belongs to root\/.*menu/));
  expect(await menu.colour()).toBe("red");

  const removal = await menu.cli("delivery remove menu");
  expect(removal).toMatchObject({ ...OK, stderr: expect.stringContaining("the Helm release menu/menu") });
  await eventually(async () => expect(await menu.history()).toEqual(["superseded", "deployed"]), PATIENT);
  expect([await menu.colour(), await menu.password(), await menu.configMaps()]).toEqual([
    "blue",
    password,
    ["settings"],
  ]);
});

test("a version that a cluster refuses half way goes back by itself, with what it made", async () => {
  const lane = delivery("lane");
  expect(await lane.deliver(templates(SETTINGS, PASSWORD), "paris --on-failure Rollback")).toMatchObject(OK);
  const password = await lane.password();
  const bad = templates(SETTINGS, PASSWORD, configMap("new"), "apiVersion: v1\nkind: Service\nmetadata: {name: web}");
  expect(await lane.deliver(bad, "--set colour=blue")).toMatchObject({ code: 1 });
  await eventually(async () => expect((await lane.history()).slice(-2)).toEqual(["failed", "deployed"]), PATIENT);
  await eventually(async () => expect(await lane.configMaps()).toEqual(["settings"]), PATIENT);
  expect([await lane.colour(), await lane.password()]).toEqual(["red", password]);
});
