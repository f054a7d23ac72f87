import { expect, test } from "vitest";
import { admitted, labelsFor, marksOf, withTrueKeys } from "../../../src/offload/source/node-labels.ts";

const ZONE = "topology.kubernetes.io/zone";
const ROLE = "node-role.kubernetes.io/control-plane";
const authors = {
  "a Target": (labels) => [{ metadata: { name: "paris", namespace: "a", labels } }, {}],
  "a ClusterTarget": (labels) => [{ metadata: { name: "paris", labels } }, {}],
  "the target's nodes": (labels) => [{ metadata: { name: "paris" } }, labels],
};

test.for([
  ["a Target", ZONE, "unused", "plain"],
  ["a Target", ZONE, "in use", "aliased"],
  ["a Target", "rack", "in use", "aliased"],
  ["a Target", ROLE, "unused", "aliased"],
  ["a Target", "multicluster.admiralty.io/cluster-target-name", "unused", "dropped"],
  ["a Target", "multicluster.admiralty.io.target.clustercontroller.io/cluster-target-name", "unused", "dropped"],
  ["a ClusterTarget", ROLE, "unused", "plain"],
  ["a ClusterTarget", "clustercontroller.io/peer", "unused", "plain"],
  ["a ClusterTarget", ZONE, "in use", "aliased"],
  ["the target's nodes", ZONE, "unused", "plain"],
  ["the target's nodes", ROLE, "unused", "aliased"],
  ["the target's nodes", "kubernetes.io/os", "unused", "aliased"],
  ["the target's nodes", "clustercontroller.io/peer", "unused", "dropped"],
])("from %s, %s that is %s here is %s", ([author, key, use, fate]) => {
  const [target, shared] = authors[author]({ [key]: "x" });
  const labels = labelsFor(target, shared, () => use === "in use");
  expect(key in labels).toBe(fate === "plain");
  expect(withTrueKeys(labels)[key]).toBe(fate === "dropped" ? undefined : "x");
});

test("a Target's label wins over its nodes', and neither changes what marks the node", () => {
  const target = { metadata: { name: "paris", labels: { region: "eu", type: "ssd" } } };
  const labels = labelsFor(target, { region: "us", "kubernetes.io/hostname": "only-node" }, () => false);
  const hostname = { "kubernetes.io.target.clustercontroller.io/hostname": "cluster-target-paris" };
  expect(labels).toEqual({ region: "eu", ...hostname, ...marksOf(target) });
});

test("the expression is Go's, and is matched against key=value in linear time", async () => {
  const long = `${"a".repeat(62)}b`;
  const labels = { pool: "GPU", region: "eu", long };
  expect(await admitted(labels, "(?i)^pool=gpu|=(a+)+$")).toEqual({ region: "eu", long });
  await expect(admitted(labels, "(")).rejects.toThrow("missing closing )");
  await expect(admitted(labels, "[a-z]{1000}".repeat(6))).rejects.toThrow("over the limit");
});

test("a target can publish only valid labels, and only 64", async () => {
  expect(await admitted({ "a b": "c", d: "e f", g: 1, ok: "" }, undefined)).toEqual({ ok: "" });
  const many = Object.fromEntries(Array.from({ length: 100 }, (_, index) => [`key-${index}`, ""]));
  expect(Object.keys(await admitted(many, undefined))).toHaveLength(64);
});
