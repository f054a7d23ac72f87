import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { DEFAULT_NAMESPACE, secrets } from "../../../src/api/core.ts";
import { deliveries } from "../../../src/api/delivery.ts";
import { deliveryPreviews } from "../../../src/api/delivery-preview.ts";
import { belongingTo } from "../../../src/delivery/preview/result.ts";
import { eventually } from "../../support/eventually.ts";
import { sharedFleet } from "../../support/fleet.ts";
import { scratchDir } from "../../support/scratch.ts";
import { $, configMap } from "../revision/sources.ts";

const fleet = sharedFleet({ relay: {}, paris: { parent: "relay", controlPlane: true } });
const previews = () => fleet.client.resource(deliveryPreviews, DEFAULT_NAMESPACE);
const inParis = (...args: string[]) => fleet.controlPlane("paris").kubectl(args);

const settings = (colour: string) => configMap("settings", { colour, site: $("name") });
const secret = (word: string) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: "key" },
  stringData: { word },
});
const FIRST = [settings("red"), secret("hunter2"), configMap("old")];

const diff = (args: string[], manifests?: object[]) =>
  fleet.cli(["delivery", "diff", ...args, ...(manifests ? ["-f", "-"] : [])], {
    input: manifests?.map((manifest) => JSON.stringify(manifest)).join("\n"),
  });

/** All that a diff could have written or left behind. The rest of the daemons' state follows the time. */
async function traces() {
  const inClusters = ["root", "paris"].map(async (name) => {
    const plane = fleet.controlPlane(name);
    const own = await plane.kubectl(["get", "secrets", "-n", DEFAULT_NAMESPACE, "-o", "name"]);
    return [
      own.match(/.*(shelf|chunk|revision|diff).*/g),
      await plane.kubectl(["get", "cm,secrets", "-n", "shop", "-o", "yaml"]),
    ];
  });
  const { spec } = await fleet.client.resource(deliveries, DEFAULT_NAMESPACE).get("shop");
  return [spec, await previews().list(), await Promise.all(inClusters)];
}

beforeAll(async () => {
  const spec = { clusterSelector: "root, paris", namespace: "shop", drift: "Report", source: { manifests: FIRST } };
  const objects = fleet.client.resource(deliveries, DEFAULT_NAMESPACE);
  await eventually(() => objects.create({ metadata: { name: "shop" }, spec }));
  await eventually(async () => expect((await objects.get("shop"))?.status).toMatchObject({ phase: "Ready", ready: 2 }));
  await eventually(() => previews().list());
});

test("a change is shown once for the clusters that it is the same in, with no Secret's value, and writes nothing", async () => {
  const before = await traces();
  const { code, stdout, stderr } = await diff(
    ["shop"],
    [settings("blue"), secret("swordfish"), configMap("new", { a: $("name") })],
  );
  expect(stdout).toContain(
    "ConfigMap shop/settings would change in paris, root\n  data:\n-   colour: red\n+   colour: blue\n\n",
  );
  expect(stdout).toContain("ConfigMap shop/old would be deleted in paris, root\n\n");
  expect(stdout).toContain("Secret shop/key would change in paris, root\n");
  expect(stdout).toMatch(/new would be created in paris\n.*a: paris\n.*new would be created in root\n.*a: root\n/s);
  for (const word of ["hunter2", "swordfish"].flatMap((word) => [word, btoa(word)])) {
    expect(stdout + stderr + fleet.daemon("root").logs() + fleet.daemon("paris").logs()).not.toContain(word);
  }
  expect(code).toBe(1);
  expect(await traces()).toEqual(before);
});

test("a hand edit is drift, and is part of a change only if that would repair it", async () => {
  await inParis("patch", "-n", "shop", "configmap/settings", "-p", '{"data":{"colour":"pink"}}');
  const { code, stdout } = await diff(["shop", "-o", "json"]);
  expect(await diff(["shop"], FIRST)).toMatchObject({ code: 0, stdout: "Compared 2 clusters: no difference.\n" });
  expect((await diff(["shop", "--drift", "Repair"])).stdout).toContain("shop/settings would change in paris\n");
  await inParis("patch", "-n", "shop", "configmap/settings", "-p", '{"data":{"colour":"red"}}');
  expect(JSON.parse(stdout)).toMatchObject({
    clusters: { paris: { state: "Compared", differs: true }, root: { state: "Compared", differs: false } },
    diffs: [
      {
        object: "ConfigMap shop/settings",
        clusters: ["paris"],
        lines: [" data:", "-  colour: pink", "+  colour: red"],
      },
    ],
  });
  expect(code).toBe(1);
});

test("another selector shows whom it adds and drops, and what a removal deletes", async () => {
  const { code, stdout, stderr } = await diff(["shop", "root, relay, rome", "--on-delete", "Remove"]);
  expect(stdout).toContain("ConfigMap shop/settings would be deleted in paris\n");
  expect(stdout).not.toContain("Namespace shop");
  expect(stdout).toContain("Newly selected: relay\nNo longer selected, and their objects would be removed: paris\n");
  expect(stdout).toMatch(/^Unsupported .*: relay$/m);
  expect(stderr).toContain("warning: there is no cluster rome");
  expect(code).toBe(1);
});

test("a delivery that is not there yet is compared too, and a cluster that lacks a value fails it", async () => {
  const values = join(scratchDir("diff"), "values");
  mkdirSync(values);
  writeFileSync(join(values, "paris.yaml"), "tills: 3");
  const manifests = [configMap("tills", { count: $("values.tills") })];
  const { code, stdout, stderr } = await diff(
    ["till", "root, paris", "-n", "till", "--cluster-values", values],
    manifests,
  );
  expect(stdout).toMatch(/ConfigMap till\/tills would be created in paris\n.*count: "3"\n/s);
  expect(stdout).toMatch(/^Failed in root: .*needs the value tills/m);
  expect(stderr).toContain("error: it fails in 1 cluster: root");
  expect(code).toBe(2);
});

test.each([
  [["shpo"], "did you mean shop?"],
  [["shop", "pariss"], "no cluster matches"],
])("%j is an error, and so no difference", async (args, cause) => {
  expect(await diff(args)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
});

test("the origin refuses a source that no delivery may read", async () => {
  const proposed = {
    clusterSelector: "paris",
    source: { secretRef: { name: "clustercontroller-ca", key: "tls.key" } },
  };
  await previews().create({ metadata: { name: "refused" }, spec: { delivery: "shop", proposed } });
  const message = expect.stringContaining("no delivery may read the Secret");
  await eventually(async () => expect((await previews().get("refused")).status).toEqual({ phase: "Failed", message }));
  await previews().delete("refused");
});

test("the daemon deletes a preview that nobody reads, with its Secrets", async () => {
  const store = fleet.client.resource(secrets, DEFAULT_NAMESPACE);
  const spec = { delivery: "shop", uploading: true, ttlSecondsAfterFinished: 1 };
  const preview = await previews().create({ metadata: { name: "left" }, spec });
  await store.create({ metadata: belongingTo(preview, "left-source", {}) });
  await previews().patch("left", { spec: { uploading: null } });
  await eventually(async () => expect(await previews().list()).toEqual([]));
  expect(await store.list({ labelSelector: "clustercontroller.io/preview" })).toEqual([]);
});

test("an offline cluster is named, and fails nothing", async () => {
  await fleet.daemon("paris").stop();
  await fleet.untilPhase("Offline", "paris");
  const stdout = "Offline, so not compared: paris\nCompared 1 cluster: no difference.\n";
  expect(await diff(["shop"])).toMatchObject({ code: 0, stdout });
});
