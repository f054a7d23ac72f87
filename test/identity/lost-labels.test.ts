import { beforeAll, expect, test } from "vitest";
import { clusters, LABELS_LOST_ANNOTATION } from "../../src/api/cluster.ts";
import { findCondition } from "../../src/api/meta.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { untilExpelled } from "./observations.ts";

const NOT_PROD = { matchExpressions: [{ key: "env", operator: "NotIn" as const, values: ["prod"] }] };

const fleet = sharedFleet({
  eu: { controlPlane: true },
  paris: { parent: "eu", labels: { env: "prod" } },
  lyon: { parent: "eu" },
});
beforeAll(() => fleet.kubectl(["label", "ccl", "root", "env=prod"]));

const objects = () => fleet.client.resource(clusters);
const lossOf = async (name) => findCondition((await fleet.cluster(name))?.status?.conditions, "LabelsLost");
const untilLost = (name) => eventually(async () => expect(await lossOf(name)).toMatchObject({ status: "True" }));
const untilConfirmed = (name) => eventually(async () => expect(await lossOf(name)).toBeUndefined());

async function notProd(origin = "root") {
  const spec = { clusterSelector: "*", clusterLabelSelector: NOT_PROD, url: "/version" };
  return Object.keys((await fleet.command(spec, { origin })).results).sort();
}

test("a mistyped exclusion is refused before anything runs, in the same words everywhere", async () => {
  const words = 'the selector has "!pariss", but there is no cluster pariss; did you mean paris?';
  await fleet.submit({ clusterSelector: "eu/*, !pariss", method: "POST", url: "/a" }, { name: "typo" });
  await expect.poll(() => fleet.kubectl(["get", "ccs", "typo", "-o=jsonpath={.status.phase}"])).toBe("Invalid");
  expect(await fleet.kubectl(["get", "ccs", "typo", "-o=jsonpath={.status.conditions[*].message}"])).toContain(words);
  expect(fleet.shim("paris").requests).toEqual([]);
  for (const args of [
    ["tree", "eu/*, !pariss"],
    ["get", "eu/*, !pariss", "pods"],
  ]) {
    expect(await fleet.cli(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(words) });
  }
  await fleet.kubectl(["patch", "ccs", "typo", "--type=merge", '-p={"spec":{"clusterSelector":"eu/*, !paris"}}']);
  await expect.poll(() => fleet.kubectl(["get", "ccs", "typo", "-o=jsonpath={.status.phase}"])).toBe("Succeeded");
});

test("no label selector matches a cluster that registered again, at any origin and after a restart", async () => {
  expect(await notProd()).toEqual(["eu", "lyon"]);
  await objects().delete("paris");
  await eventually(async () => expect((await fleet.cluster("paris"))?.status?.phase).toBe("Online"));
  expect(await notProd()).toEqual(["eu", "lyon"]);
  await expect.poll(() => fleet.controlPlane("eu").kubectl(["get", "ccl", "-o=json"])).toContain("LabelsLost");
  expect(await notProd("eu")).toEqual(["eu", "lyon"]);
  await expect.poll(() => fleet.kubectl(["get", "events", "--field-selector=reason=LabelsLost"])).toContain("paris");
  expect((await fleet.cli(["tree"])).stdout).toContain(`kubectl annotate ccl paris ${LABELS_LOST_ANNOTATION}-`);
  expect((await fleet.cli(["tree", "*", "-l", "env!=prod"])).stderr).toMatch(
    /lost their labels: paris.*matches 2 of 4/s,
  );

  await fleet.daemon("root").restart();
  expect(await notProd()).toEqual(["eu", "lyon"]);
  expect((await fleet.command({ clusterSelector: "par*", url: "/version" })).results.paris.state).toBe("Succeeded");
});

test("removing the annotation confirms it", async () => {
  await fleet.kubectl(["annotate", "ccl", "paris", `${LABELS_LOST_ANNOTATION}-`]);
  await untilConfirmed("paris");
  await eventually(async () => expect(await notProd("eu")).toEqual(["eu", "lyon", "paris"]));
});

test("the root's own Cluster is no exception, and any label confirms for good", async () => {
  await objects().delete("root");
  await untilLost("root");
  expect(await notProd()).not.toContain("root");
  await fleet.kubectl(["label", "ccl", "root", "env=test"]);
  await untilConfirmed("root");
  await fleet.kubectl(["label", "ccl", "root", "env-"]);
  await eventually(async () => expect(await notProd()).toContain("root"));
});

test("a replacement for a deleted Cluster has lost its labels, and keeps its move", async () => {
  await fleet.start({ store: { labels: { env: "prod" } } });
  await objects().patch("store", { spec: { parent: "eu" } });
  await eventually(async () => expect((await fleet.cluster("store")).status.path).toBe("root/eu/store"));
  await objects().patch("store", { spec: { revoked: true } });
  await fleet.untilPhase("Revoked", "store");
  expect((await fleet.cli(["tree", "eu/**"])).stderr).toContain("matches 2 of 5");
  const token = await fleet.token(["--replace=store"]);
  await objects().delete("store");

  await fleet.start({ spare: { clusterName: "store", token } });
  await untilLost("store");
  expect((await fleet.cluster("store")).status.path).toBe("root/eu/store");
});

test("a revocation holds though its Cluster is deleted before the root has acted on it", async () => {
  fleet.daemon("root").kill("SIGSTOP");
  await objects().patch("lyon", { spec: { revoked: true } });
  await objects().delete("lyon");
  fleet.daemon("root").kill("SIGCONT");
  await untilExpelled(fleet, "lyon");
});

test("a root that starts with every Cluster gone knows that it had one", async () => {
  await fleet.daemon("root").stop();
  await fleet.kubectl(["delete", "ccl", "--all"]);
  await fleet.daemon("root").start();
  await untilLost("root");
});

test("no cluster loses its labels when the CRD is deleted under a running root", async () => {
  await fleet.untilPhase("Online", "eu", "paris");
  await fleet.kubectl(["label", "ccl", "root", "paris", "env=prod"]);
  const before = (await fleet.cluster("paris")).metadata.uid;
  await fleet.kubectl(["delete", "crd", "clusters.clustercontroller.io", "--wait=false"]);
  await eventually(async () => {
    const { metadata } = await fleet.cluster("paris");
    expect(metadata.uid).not.toBe(before);
    expect(metadata.labels).toMatchObject({ env: "prod" });
  });
  expect(await notProd()).not.toContain("paris");
});
