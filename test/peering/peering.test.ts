import { beforeAll, expect, test } from "vitest";
import { advertisements } from "../../src/api/advertisement.ts";
import { advertisementPolicies, peerings } from "../../src/api/peering.ts";
import { sources } from "../../src/api/source.ts";
import { clusterTargets } from "../../src/api/target.ts";
import { nodes } from "../../src/api/workloads.ts";
import { Site } from "../offload/sites.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";

const fleet = sharedFleet({ root: { offload: true, controlPlane: {} }, paris: { controlPlane: { scheduler: true } } });
let root;
let paris;
beforeAll(async () => {
  root = new Site(fleet, "root");
  paris = await new Site(fleet, "paris").simulate({ name: "one", allocatable: { cpu: "4", memory: "8Gi" } });
  await Promise.all([root.addNamespace("batch"), paris.addNamespace("batch")]);
});

test("an accepted offer becomes a node that takes pods, and deleting the Peering leaves nothing behind", async () => {
  const spec = { cluster: "root", sharePercent: 50, namespaces: ["batch"], podCIDR: "10.244.0.0/16" };
  await paris.of(peerings).create({ metadata: { name: "root" }, spec });
  await eventually(async () => expect((await root.of(advertisements).get("paris")).status.phase).toBe("Pending"));
  const policy = { accept: "paris", reservedSubnets: ["10.244.0.0/16"] };
  await root.of(advertisementPolicies).create({ metadata: { name: "default" }, spec: policy });
  const status = { phase: "Accepted", offered: { cpu: "2", memory: "4Gi" }, remappedPodCIDR: "10.128.0.0/16" };
  await eventually(async () => expect(await paris.of(peerings).get("root")).toMatchObject({ status }));

  await root.elect("batch", "work");
  expect((await root.untilReady("batch", "work")).status.podIP).toMatch(/^10\.128\./);
  expect(await root.of(nodes).list()).toMatchObject([{ status: { allocatable: { cpu: "2" } } }]);

  await paris.of(peerings).delete("root");
  await eventually(async () => {
    for (const kind of [peerings, sources]) expect(await paris.of(kind).list()).toEqual([]);
    for (const kind of [clusterTargets, nodes]) expect(await root.of(kind).list()).toEqual([]);
    for (const site of [root, paris]) expect(await site.contents("batch")).toEqual({ delegates: [], pods: [] });
    expect(await root.of(advertisements).get("paris")).toBeUndefined();
  });
});
