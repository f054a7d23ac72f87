/** Manifests as Admiralty's users write them. Every Target is `self`, so one cluster does. */
import { beforeAll, describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { sources } from "../../src/api/source.ts";
import {
  CONSTRAINTS_ANNOTATION,
  ELECT_ANNOTATION,
  SPEC_CONSTRAINTS_ANNOTATION,
  targets,
} from "../../src/api/target.ts";
import { isReady, nodes, pods } from "../../src/api/workloads.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { Site } from "./sites.ts";

const fleet = sharedFleet({ root: { offload: true, controlPlane: { scheduler: true } } });
const GROUP = "multicluster.admiralty.io";
const containers = [{ name: "main", image: "busybox" }];
let root;

beforeAll(async () => {
  root = await new Site(fleet, "root").simulate({ name: "home", allocatable: { cpu: "8", memory: "8Gi" } });
});

function apply(manifests, ...flags) {
  const input = manifests.map((fields) => stringify({ apiVersion: `${GROUP}/v1alpha1`, ...fields })).join("---\n");
  return fleet.controlPlane("root").kubectl(["apply", "--validate=strict", "--filename=-", ...flags], { input });
}

/** Gives a new namespace a Target in each of these regions, and returns once its pods are elected. */
async function aim(namespace, regions) {
  await root.addNamespace(namespace);
  for (const [name, region] of Object.entries(regions)) {
    await root.of(targets, namespace).create({ metadata: { name, labels: { region } }, spec: { self: true } });
    await eventually(async () => expect(isReady(await root.of(nodes).get(`target-${name}.${namespace}`))).toBe(true));
  }
  await root.elect(namespace, "bystander");
}

function createWeb(namespace, count, annotations, spec = {}) {
  const metadata = {
    generateName: "web-",
    labels: { app: "web" },
    annotations: { [ELECT_ANNOTATION]: "", ...annotations },
  };
  const create = () => root.of(pods, namespace).create({ metadata, spec: { containers, ...spec } });
  return Promise.all(Array.from({ length: count }, create));
}

/** The Target of each pod of `createWeb`, or "none". */
function untilPlaced(namespace, expected) {
  return eventually(async () => {
    const selectors = { labelSelector: "app=web", fieldSelector: "spec.schedulerName=clustercontroller" };
    const found = await root.of(pods, namespace).list(selectors);
    expect(found.map(({ spec }) => spec.nodeName?.match(/^target-(\w+)/)[1] ?? "none").sort()).toEqual(expected);
    return found;
  });
}

const labelSelector = { matchLabels: { app: "web" } };

describe.concurrent("Admiralty's", () => {
  test("kinds apply strictly with every field, and have their short names", async () => {
    const kubeconfigSecret = { name: "far", key: "value", context: "admin" };
    const excludedLabelsRegexp = "^example\\.com/pool=";
    const manifests = [
      { kind: "Target", spec: { kubeconfigSecret, self: false, excludedLabelsRegexp }, status: {} },
      { kind: "Target", spec: { self: true, excludedLabelsRegexp: "" } },
      {
        kind: "ClusterTarget",
        spec: { kubeconfigSecret: { ...kubeconfigSecret, namespace: "keys" }, excludedLabelsRegexp },
      },
      { kind: "ClusterTarget", spec: { self: true }, status: {} },
      {
        kind: "Source",
        spec: { userName: "spiffe://far/ns/default/id/default", serviceAccountName: "far" },
        status: {},
      },
      { kind: "Source", spec: { userName: "", serviceAccountName: "far" } },
      { kind: "Source", spec: { userName: "far", serviceAccountName: "" } },
      { kind: "ClusterSource", spec: { userName: "far", serviceAccount: { name: "far", namespace: "keys" } } },
      { kind: "ClusterSource", spec: {} },
      { kind: "ClusterSummary", capacity: { cpu: 4, memory: "8Gi" }, allocatable: { cpu: "3500m" } },
    ].map((fields, index) => ({ metadata: { name: `sample-${index}` }, ...fields }));
    expect((await apply(manifests, "--dry-run=server")).match(/created/g)).toHaveLength(manifests.length);
    await eventually(async () =>
      expect(await fleet.kubectl(["get", "tg,ctg,src,csrc,mcsum", "--output=name"])).toContain("/singleton"),
    );
  });

  test("Source with no spec lets nobody in", async () => {
    await root.addNamespace("nobody");
    await apply([{ kind: "Source", metadata: { name: "empty", namespace: "nobody" } }]);
    await eventually(async () => expect(await root.of(sources, "nobody").get("empty")).toHaveProperty("status"));
    const binding = await fleet.kubectl([
      "get",
      "rolebinding",
      "clustercontroller:source:empty",
      "-n=nobody",
      "-o=json",
    ]);
    expect(JSON.parse(binding).subjects).toBeUndefined();
  });

  test("topologySpreadConstraints spread pods that come at once", async () => {
    await aim("spread", { a: "eu", b: "eu", c: "us" });
    const topologySpreadConstraints = ["region", "kubernetes.io/hostname"].map((topologyKey, index) => ({
      topologyKey,
      maxSkew: 1,
      whenUnsatisfiable: index === 0 ? "DoNotSchedule" : "ScheduleAnyway",
      labelSelector,
    }));
    await createWeb("spread", 12, { [CONSTRAINTS_ANNOTATION]: stringify({ topologySpreadConstraints }) });
    await untilPlaced("spread", [..."aaabbbcccccc"]);
  });

  test("constraints from the spec choose the target, and do not hold the delegate back", async () => {
    await aim("spec", { a: "eu", b: "us" });
    const nodeSelector = { [`${GROUP}/target-name`]: "b", "virtual-kubelet.io/provider": "admiralty" };
    const annotations = {
      [SPEC_CONSTRAINTS_ANNOTATION]: "",
      [`${GROUP}/no-reservation`]: "",
      [`${GROUP}/no-prefix-label-regexp`]: "^app=",
    };
    await createWeb("spec", 1, annotations, { nodeSelector });
    await untilPlaced("spec", ["b"]);
  });

  test("anti-affinity holds a pod back until its rival goes", async () => {
    await aim("apart", { a: "eu", b: "us" });
    const terms = [{ topologyKey: "kubernetes.io/hostname", labelSelector }];
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: terms } };
    await createWeb("apart", 3, { [CONSTRAINTS_ANNOTATION]: stringify({ affinity }) });
    const placed = await untilPlaced("apart", ["a", "b", "none"]);
    await root.of(pods, "apart").delete(placed.find(({ spec }) => spec.nodeName).metadata.name);
    await untilPlaced("apart", ["a", "b"]);
  });
});
