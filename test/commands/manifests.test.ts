import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, test } from "vitest";
import { RETRY_ANNOTATION } from "../../src/api/cluster-controller.ts";
import { configMaps, DEFAULT_NAMESPACE, namespaces, OWN_LABEL, secrets } from "../../src/api/core.ts";
import { findCondition } from "../../src/api/meta.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";

const MAPS = "/api/v1/namespaces/default/configmaps";
const PASSWORD = "correct horse battery";

// Both root and proxied lead to the root's API server.
const fleet = sharedFleet({ a: {}, b: {} });

beforeAll(async () => {
  await fleet.start({ proxied: { shimSocket: await fleet.kubectlProxy() } });
});

const map = (name, data = {}, metadata = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, ...metadata },
  data,
});
const namespace = (name) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
const widget = (group) => ({
  apiVersion: `${group}/v1`,
  kind: "Widget",
  metadata: { name: "w" },
  spec: { gone: null },
});
const from = (name) => ({ secretKeyRef: { name, key: "value" } });
const outcomes = (result) => result.objects.map(({ kind, outcome }) => `${kind} ${outcome}`);
const dataOf = async (name) => (await fleet.client.resource(configMaps, "default").get(name))?.data;

function crd(group) {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `widgets.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind: "Widget", plural: "widgets" },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  };
}

async function resultOf(spec, cluster = "proxied") {
  const { results, status } = await fleet.command({ clusterSelector: cluster, ...spec });
  return results[cluster] ?? expect.fail(`${cluster} has no result: ${JSON.stringify(status)}`);
}

async function putSecret(name, value, { labels = {}, ...fields } = {} as Record<string, object | string>) {
  const objects = fleet.client.resource(secrets, DEFAULT_NAMESPACE);
  const data = { value: Buffer.from(value).toString("base64") };
  if (await objects.get(name)) await objects.patch(name, { data });
  else await objects.create({ metadata: { name, labels: labels as Record<string, string> }, data, ...fields });
}

function untilReason(command, reason) {
  return eventually(async () => {
    const object = await command.get();
    expect(findCondition(object.status?.conditions, "Succeeded")?.reason).toBe(reason);
    return object;
  });
}

describe("manifests", () => {
  test("namespaces and CRDs go first, and each object says what became of it", async () => {
    const role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: { name: "a:b?c #d" } };
    const rest = [role, crd("real.example.com"), namespace("shop")];
    const spec = (text) => ({
      namespace: "shop",
      manifests: [widget("real.example.com"), map("m", { text }), ...rest],
    });
    const first = await resultOf(spec("one"));
    expect(first.objects).toEqual([
      expect.objectContaining({ kind: "CustomResourceDefinition", outcome: "Created" }),
      { apiVersion: "v1", kind: "Namespace", name: "shop", outcome: "Created" },
      { apiVersion: "real.example.com/v1", kind: "Widget", namespace: "shop", name: "w", outcome: "Created" },
      { apiVersion: "v1", kind: "ConfigMap", namespace: "shop", name: "m", outcome: "Created" },
      { apiVersion: role.apiVersion, kind: "ClusterRole", name: "a:b?c #d", outcome: "Created" },
    ]);

    const odd = "\x7f\u0085\u2028 é 😀";
    const second = await fleet.command({ clusterSelector: "root", ...spec(odd) });
    expect(second.spec.manifests?.[0]).toEqual(widget("real.example.com"));
    expect(outcomes(second.results.root).filter((text) => !text.endsWith("Unchanged"))).toEqual([
      "ConfigMap Configured",
    ]);
    expect(await fleet.client.resource(configMaps, "shop").get("m")).toMatchObject({
      data: { text: odd },
      metadata: { managedFields: [{ manager: "clustercontroller", operation: "Apply" }] },
    });
  });

  test("one failure hides no other, and a Secret's data is in no message", async () => {
    const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "s" }, stringData: { pin: 73914628 } };
    const manifests = [map("Bad_Name"), widget("absent.example.com"), secret, map("good")];
    const result = await resultOf({ manifests });
    expect(result).toMatchObject({ state: "Failed", message: expect.stringContaining("3 of 4 objects") });
    expect(result.objects).toMatchObject([
      { outcome: "Failed", code: 422, message: expect.stringContaining("RFC 1123") },
      { outcome: "Failed", message: "the cluster serves no Widget in absent.example.com/v1" },
      { outcome: "Failed", message: expect.stringContaining(".stringData.pin: expected string") },
      { outcome: "Created" },
    ]);
    expect(JSON.stringify(result)).not.toContain("73914628");
  });

  test("a conflict fails unless it is forced", async () => {
    await fleet.kubectl(["create", "configmap", "owned", "--from-literal=a=theirs"]);
    const manifests = [map("owned", { a: "ours" })];
    expect((await resultOf({ manifests })).objects).toMatchObject([
      { outcome: "Failed", code: 409, message: expect.stringContaining("kubectl-create") },
    ]);
    expect(outcomes(await resultOf({ manifests, forceConflicts: true }))).toEqual(["ConfigMap Configured"]);
    expect(await dataOf("owned")).toEqual({ a: "ours" });
  });

  test("a dry run says what would happen, and changes nothing", async () => {
    await resultOf({ manifests: [map("kept", { a: "1" })] });
    const needy = [
      widget("dry.example.com"),
      map("m", {}, { namespace: "dry" }),
      map("m", {}, { namespace: "absent" }),
    ];
    const manifests = [crd("dry.example.com"), namespace("dry"), map("kept", { a: "2" }), ...needy];
    expect((await resultOf({ manifests, dryRun: true })).objects).toMatchObject([
      { outcome: "Created" },
      { outcome: "Created" },
      { outcome: "Configured" },
      { outcome: "Created", namespace: "default", message: expect.stringContaining("its CRD") },
      { outcome: "Created", message: expect.stringContaining("its namespace") },
      { outcome: "Failed", code: 404 },
    ]);
    expect(await resultOf({ method: "DELETE", url: `${MAPS}/kept`, dryRun: true })).toMatchObject({ code: 200 });
    expect(await dataOf("kept")).toEqual({ a: "1" });
    expect(await fleet.client.resource(namespaces).get("dry")).toBeUndefined();
  });

  test.each([
    [{}, "set url"],
    [{ manifests: [map("m")], manifestsFrom: from("s") }, "manifests or manifestsFrom, not both"],
    [{ manifests: [map("m")], method: "POST" as const }, "take the place of"],
    [{ manifestsFrom: from("s"), destination: "printer" }, "only to the destination api"],
    [{ url: "/", body: "", bodyFrom: from("s") }, "body or bodyFrom"],
    [{ url: "/", namespace: "a" }, "need manifests"],
  ])("the API server refuses the mix %j", async (spec, cause) => {
    await expect(fleet.submit({ clusterSelector: "*", ...spec })).rejects.toThrow(cause);
  });
});

describe("content from a Secret", () => {
  test("a missing or bad Secret holds up no other write, and the command runs once it is there", async () => {
    const command = await fleet.submit({ clusterSelector: "proxied", manifestsFrom: from("late") });
    await untilReason(command, "SecretMissing");
    expect((await resultOf({ manifests: [map("overtakes")] })).state).toBe("Succeeded");
    await putSecret("late", `a: b\nc: [${PASSWORD}`);
    const bad = await untilReason(command, "SecretInvalid");
    expect(JSON.stringify(bad)).toMatch(/bad manifest at line \d/);

    const head = "apiVersion: v1\nkind: Pod\nmetadata: {name: long}\nspec: {containers: [{name: a, image: a}], ";
    const objects = [map("late", { a: PASSWORD }), map("refused", {}, { labels: { a: PASSWORD } })];
    const pod = `${head}terminationGracePeriodSeconds: 9007199254740993}`;
    await fleet.client.json({
      method: "POST",
      path: "/api/v1/namespaces/default/serviceaccounts",
      body: { metadata: { name: "default" } },
    });
    await putSecret("late", gzipSync([pod, ...objects.map((object) => JSON.stringify(object))].join("\n---\n")));
    const done = await command.complete();
    expect(done.results.proxied?.objects).toMatchObject([
      { outcome: "Created" },
      { outcome: "Created" },
      { outcome: "Failed", message: expect.stringContaining("metadata.labels: FieldValueInvalid") },
    ]);
    expect(await dataOf("late")).toEqual({ a: PASSWORD });
    expect(await fleet.kubectl(["get", "--raw=/api/v1/namespaces/default/pods/long"])).toContain("9007199254740993");
    const seen = JSON.stringify([bad, done]) + fleet.daemon("root").logs() + fleet.daemon("proxied").logs();
    expect(seen).not.toContain(PASSWORD);
  });

  test("the answer to a body from a Secret is withheld, and equal bodies leave different fingerprints", async () => {
    const send = async (name) => {
      await putSecret(name, JSON.stringify(map("echo", { a: PASSWORD })));
      return fleet.command({ clusterSelector: "root", method: "POST", url: MAPS, bodyFrom: from(name) });
    };
    const [first, second] = [await send("body-1"), await send("body-2")];
    expect([first.results.root?.code, second.results.root?.code]).toEqual([201, 409]);
    expect(await dataOf("echo")).toEqual({ a: PASSWORD });
    expect(JSON.stringify([first, second])).not.toContain(PASSWORD);
    expect(first.status?.run?.content).not.toBe(second.status?.run?.content);
  });

  test.each(["clustercontroller-ca", "labelled", "robot-token"])("the Secret %s is refused", async (name) => {
    if (name === "labelled") await putSecret(name, "x", { labels: { [OWN_LABEL]: "state" } });
    if (name === "robot-token") {
      const metadata = { name, annotations: { "kubernetes.io/service-account.name": "robot" } };
      await putSecret(name, "x", { metadata, type: "kubernetes.io/service-account-token" });
    }
    const { status } = await fleet.command({ clusterSelector: "a", method: "POST", url: "/", bodyFrom: from(name) });
    expect(status).toMatchObject({ phase: "Invalid", conditions: [{ reason: "ForbiddenSecret" }, {}] });
    expect(fleet.shim("a").requests).toEqual([]);
  });

  test("a Secret that changed over a restart stops the run, and a retry takes the new content", async () => {
    const bodies = () => ["a", "b"].map((name) => fleet.shim(name).requests.map(({ body }) => body));
    await putSecret("rotating", "old");
    const rollout = { batchSize: 1, pauseSeconds: 3600 };
    const spec = { clusterSelector: "a, b", method: "POST" as const, url: "/", bodyFrom: from("rotating"), rollout };
    const command = await fleet.submit(spec);
    await untilReason(command, "Paused");
    await putSecret("rotating", "new");
    await fleet.daemon("root").stop();
    await command.edit({ rollout: { pauseSeconds: 0 } });
    await fleet.daemon("root").start();
    expect((await untilReason(command, "SecretChanged")).status).toMatchObject({ phase: "Halted", pending: 1 });
    expect((await resultOf({ url: "/" }, "b")).state).toBe("Succeeded");
    expect(bodies()).toEqual([["old"], [""]]);

    await fleet.kubectl(["annotate", "ccs", command.name, `${RETRY_ANNOTATION}=1`]);
    expect((await command.complete()).status?.phase).toBe("Succeeded");
    expect(bodies()).toEqual([["old"], ["", "new"]]);
  });
});

describe("waitForReady", () => {
  const rollout = { waitForReady: true };
  const pods = { metadata: { labels: { app: "a" } }, spec: { containers: [{ name: "a", image: "a" }] } };
  const DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments";
  const deployment = (name) => ({
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name },
    spec: { selector: { matchLabels: { app: "a" } }, template: pods },
  });
  const report = (name, status) =>
    eventually(() =>
      fleet.client.json({
        method: "PATCH",
        path: `${DEPLOYMENTS}/${name}/status`,
        headers: { "content-type": "application/merge-patch+json" },
        body: { status: { observedGeneration: 1, ...status } },
      }),
    );
  const up = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };

  test("a wave ends only once its workloads have rolled out", async () => {
    const spec = { manifests: [deployment("web")], rollout: { ...rollout, batchSize: 1 } };
    const command = await fleet.submit({ clusterSelector: "proxied, root", ...spec });
    await report("web", { replicas: 1, updatedReplicas: 1 });
    expect((await untilReason(command, "Running")).status).toMatchObject({ pending: 2, rollout: { wave: 1 } });
    await report("web", up);
    const { results } = await command.complete();
    expect([results.proxied, results.root].map(outcomes)).toEqual([["Deployment Created"], ["Deployment Unchanged"]]);
  });

  test("a plain write fails when its Deployment exceeds its progress deadline", async () => {
    const result = resultOf({ method: "POST", url: DEPLOYMENTS, body: JSON.stringify(deployment("stuck")), rollout });
    await report("stuck", {
      conditions: [{ type: "Progressing", status: "False", reason: "ProgressDeadlineExceeded" }],
    });
    const message = "Deployment default/stuck: written, but it exceeded its progress deadline";
    expect(await result).toMatchObject({ state: "Failed", code: 201, message });
  });

  test("the time-out is a failure that says what was awaited", async () => {
    const template = { spec: { ...pods.spec, restartPolicy: "Never" } };
    const job = { apiVersion: "batch/v1", kind: "Job", metadata: { name: "slow" }, spec: { template } };
    expect(await resultOf({ manifests: [job], rollout, timeoutSeconds: 2 })).toMatchObject({
      state: "Failed",
      objects: [{ outcome: "Failed", message: "written, but timed out after 2 s: it has not completed" }],
    });
  });

  test("an edit does not queue behind the wait that it mends", async () => {
    const command = await fleet.submit({ clusterSelector: "proxied", manifests: [deployment("typo")], rollout });
    await report("typo", {});
    await command.edit({ manifests: [map("mended")] });
    expect((await command.complete()).status?.phase).toBe("Succeeded");
  });
});
