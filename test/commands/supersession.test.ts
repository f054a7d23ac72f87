import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clusterControllers, RETRY_ANNOTATION } from "../../src/api/cluster-controller.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";

const stateDir = scratchDir("state");
const fleet = sharedFleet({ paris: { controlPlane: true, stateDir } });

const MAPS = "/api/v1/namespaces/default/configmaps";
const map = (name, v) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { v } });
const apply = (clusterSelector, ...manifests) => ({ clusterSelector, manifests });
const patch = (clusterSelector, name, v) => ({
  clusterSelector,
  method: "PATCH" as const,
  url: `${MAPS}/${name}`,
  body: JSON.stringify({ data: { v } }),
});
const valueIn = (cluster, name) =>
  fleet.controlPlane(cluster).kubectl(["get", "configmap", name, "--ignore-not-found", "-o=jsonpath={.data.v}"]);
const supersededBy = (name) => ({ state: "Failed", message: expect.stringMatching(`^superseded by ${name}, `) });

/** A write that has its place in the order, and has run nowhere until the function that this gives is called. */
async function heldBack(spec, options?) {
  const command = await fleet.submit({ ...spec, suspend: true }, options);
  await expect.poll(async () => (await command.get()).status?.run?.id).toBeDefined();
  return async () => {
    await command.edit({ suspend: false });
    return (await command.complete()).results;
  };
}

/** A rollout that has reached paris, and reaches the root when the function that this gives is called. */
async function inMidWave(...manifests) {
  const command = await fleet.submit({
    ...apply("paris, root", ...manifests),
    rollout: { batchSize: 1, pauseSeconds: 3600 },
  });
  await expect.poll(async () => Object.keys((await command.get()).results)).toEqual(["paris"]);
  return async () => {
    await command.edit({ rollout: { pauseSeconds: 0 } });
    return command.complete();
  };
}

test("a fix stays where it overtakes a rollout, though it changed nothing there, and another rollout goes on", async () => {
  const shared = { apiVersion: "v1", kind: "Namespace", metadata: { name: "shared" } };
  await fleet.command(apply("paris, root", map("app", "good")));
  const finishBad = await inMidWave(shared, map("extra", "bad"), map("app", "bad"));
  const finishOther = await inMidWave(shared, map("other", "new"));
  const fix = await fleet.command(apply("paris, root", shared, map("app", "good")), { name: "fix" });
  expect(fix.results.root.objects[1]).toMatchObject({ name: "app", outcome: "Unchanged" });

  const bad = await finishBad();
  expect(bad.results).toMatchObject({ paris: { state: "Succeeded" }, root: supersededBy("fix") });
  expect(bad.results.root.message).toContain("ConfigMap default/app");
  expect(bad.status.phase).not.toBe("Succeeded");
  expect([await valueIn("paris", "app"), await valueIn("root", "app")]).toEqual(["good", "good"]);
  expect(await valueIn("root", "extra")).toBe("");
  expect((await finishOther()).status.phase).toBe("Succeeded");
});

test("the retry of an expired write does not undo a later one that is deleted by now, unless it is forced", async () => {
  await fleet.daemon("paris").stop();
  await fleet.untilPhase("Offline", "paris");
  const v5 = await fleet.submit({ ...apply("paris", map("till", "5")), deadlineSeconds: 1 });
  expect((await v5.complete()).results.paris.state).toBe("Expired");
  await fleet.daemon("paris").start();
  const v6 = await fleet.submit(apply("paris", map("till", "6")), { name: "v6" });
  await v6.complete();
  await v6.delete();
  await fleet.daemon("paris").stop("SIGKILL");
  await fleet.daemon("paris").start();

  const retry = async (token) => {
    const change = { metadata: { annotations: { [RETRY_ANNOTATION]: token } }, spec: { deadlineSeconds: 600 } };
    await fleet.client.resource(clusterControllers).patch(v5.name, change);
  };
  const result = async () => (await v5.get()).results.paris;
  await retry("1");
  await expect.poll(result).toMatchObject(supersededBy("v6"));
  expect(await valueIn("paris", "till")).toBe("6");
  await retry("2:Failed:force");
  await expect.poll(result).toMatchObject({ state: "Succeeded" });
  expect(await valueIn("paris", "till")).toBe("5");
});

test("a URL and a manifest reach the same object, whatever namespace a cluster-scoped one names", async () => {
  const role = {
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "ClusterRole",
    metadata: { name: "a:b", namespace: "x" },
  };
  const byUrl = await heldBack(patch("paris", "mixed", "old"));
  const byManifest = await heldBack(apply("paris", role));
  const elsewhere = await heldBack({ ...apply("paris", map("mixed", "old")), namespace: "kube-public" });
  await fleet.command(apply("paris", map("mixed", "new")), { name: "applied" });
  const url = "/apis/rbac.authorization.k8s.io/v1/clusterroles/a%3Ab";
  const deleted = await fleet.command({ clusterSelector: "paris", method: "DELETE", url }, { name: "deleted" });
  expect(deleted.results.paris.code).toBe(404);
  expect(await byUrl()).toMatchObject({ paris: supersededBy("applied") });
  expect(await byManifest()).toMatchObject({ paris: supersededBy("deleted") });
  expect(await elsewhere()).toMatchObject({ paris: { state: "Succeeded" } });
});

test("a later write that was refused, or was a dry run, stops nothing", async () => {
  const resume = await heldBack(apply("paris", map("kept", "old")));
  expect(
    (await fleet.command(apply("paris", { ...map("kept", "new"), data: { "not a key": "" } }))).results.paris.state,
  ).toBe("Failed");
  await fleet.command({ ...apply("paris", map("kept", "new")), dryRun: true });
  expect(await resume()).toMatchObject({ paris: { state: "Succeeded" } });
});

test("a later write counts while it waits for its workload", async () => {
  const job = (v) => ({
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name: "never-ready", labels: { v } },
    spec: { template: { spec: { restartPolicy: "Never", containers: [{ name: "a", image: "a" }] } } },
  });
  const resume = await heldBack(apply("paris", job("old")));
  const waiting = await fleet.submit(
    { ...apply("paris", job("new")), rollout: { waitForReady: true }, timeoutSeconds: 600 },
    { name: "waiting" },
  );
  await expect.poll(() => fleet.controlPlane("paris").kubectl(["get", "jobs", "-o=name"])).toContain("never-ready");
  await waiting.delete();
  expect(await resume()).toMatchObject({ paris: supersededBy("waiting") });
});

test("the writes of two origins keep one order", async () => {
  const resume = await heldBack(apply("paris", map("contested", "central")));
  await fleet.command(apply("paris", map("contested", "local")), { name: "on-site", origin: "paris" });
  expect(await resume()).toMatchObject({ paris: supersededBy("on-site of paris") });
  expect(await valueIn("paris", "contested")).toBe("local");
});

test("small patches to a large object leave no large answers in the ledger once the origin has them", async () => {
  await fleet.command(apply("paris", { ...map("large", "0"), data: { bulk: "x".repeat(200_000) } }));
  for (const v of ["1", "2", "3"]) {
    expect((await fleet.command(patch("paris", "large", v))).results.paris.body.length).toBeGreaterThan(200_000);
  }
  const sizes = () =>
    readdirSync(stateDir)
      .filter((file) => file.startsWith("ledger-"))
      .map((file) => statSync(join(stateDir, file)).size);
  await expect.poll(() => Math.max(...sizes())).toBeLessThan(4096);
});
