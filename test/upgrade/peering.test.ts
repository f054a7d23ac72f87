import { expect, test } from "vitest";
import { advertisements } from "../../src/api/advertisement.ts";
import { advertisementPolicies, peerings } from "../../src/api/peering.ts";
import { sources } from "../../src/api/source.ts";
import { clusterTargets } from "../../src/api/target.ts";
import { isVirtual, nodes, pods } from "../../src/api/workloads.ts";
import { Site } from "../offload/sites.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";

const fleet = sharedFleet({
  paris: { offload: true, controlPlane: { scheduler: true } },
  austin: { offload: true, controlPlane: {}, release: "0.1.0" },
});

async function siteOf(name) {
  const site = await new Site(fleet, name).simulate({ name: "one", allocatable: { cpu: "4", memory: "8Gi" } });
  await site.addNamespace("batch");
  return site;
}

test("a consumer of 0.1.0 takes an offer, and leaves when it ends", async () => {
  const [paris, austin] = await Promise.all(["paris", "austin"].map(siteOf));
  await austin.of(advertisementPolicies).apply({ metadata: { name: "default" }, spec: { accept: "paris" } });
  const spec = { cluster: "austin", namespaces: ["batch"], resources: { cpu: "1" }, drainSeconds: 600 };
  await paris.of(peerings).create({ metadata: { name: "old" }, spec });
  await eventually(async () => expect((await austin.of(nodes).list()).filter(isVirtual)).toHaveLength(1));
  // The offer is empty until paris has counted its new node, and a pod that is refused waits 30 s for its next try.
  await eventually(async () =>
    expect(await paris.of(sources).list()).toMatchObject([{ spec: { allow: { resources: { cpu: "1" } } } }]),
  );
  const containers = [{ name: "main", image: "busybox", resources: { requests: { cpu: "1" } } }];
  await austin.elect("batch", "work", { containers });
  await austin.untilReady("batch", "work");

  await paris.of(peerings).delete("old");
  await eventually(async () => expect(await austin.of(advertisements).get("paris")).toBeUndefined());
  await eventually(async () => expect(await austin.of(clusterTargets).list()).toEqual([]));
  await eventually(async () => expect(await paris.of(sources).list()).toEqual([]));
  await eventually(async () => expect(await paris.contents("batch")).toEqual({ delegates: [], pods: [] }));
  await eventually(async () => expect((await austin.of(nodes).list()).filter(isVirtual)).toEqual([]));
  await eventually(async () => expect(await austin.of(pods, "batch").list()).toEqual([]));
});
