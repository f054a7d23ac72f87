import { beforeAll, expect, test } from "vitest";
import { configMaps, secretData, secrets } from "../../src/api/core.ts";
import { pods } from "../../src/api/workloads.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { pair, Site } from "./sites.ts";

const fleet = sharedFleet({ root: { offload: true, controlPlane: {} }, paris: { controlPlane: { scheduler: true } } });
let root;
let paris;
beforeAll(async () => {
  root = new Site(fleet, "root");
  paris = await new Site(fleet, "paris").simulate({
    name: "one",
    allocatable: { cpu: "4", memory: "8Gi", pods: "110" },
  });
});

test("an elected pod runs in the target with its files, and takes them along when it goes", async () => {
  const node = await pair(root, paris, "files");
  await root.of(configMaps, "files").create({ metadata: { name: "settings" }, data: { colour: "red" } });
  await root.of(secrets, "files").create({ metadata: { name: "keys" }, data: secretData({ key: "swordfish" }) });
  const volumes = [
    { name: "settings", configMap: { name: "settings" } },
    { name: "keys", secret: { secretName: "keys" } },
  ];
  await root.elect("files", "web", { volumes });
  expect((await root.untilReady("files", "web")).spec.nodeName).toBe(node);
  expect(await paris.of(secrets, "files").list()).toMatchObject([{ data: secretData({ key: "swordfish" }) }]);

  await root.of(configMaps, "files").patch("settings", { data: { colour: "blue" } });
  await eventually(async () =>
    expect(await paris.of(configMaps, "files").list()).toMatchObject([{ data: { colour: "blue" } }]),
  );

  await root.of(pods, "files").delete("web");
  await eventually(async () => expect(await root.contents("files")).toEqual({ delegates: [], pods: [] }));
  expect(await paris.contents("files")).toEqual({ delegates: [], pods: [] });
  expect(await paris.of(secrets, "files").list()).toEqual([]);
});
