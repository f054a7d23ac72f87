import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { Command } from "../../src/commands/command.ts";
import { DeadlineClient } from "../../src/commands/executor/deadline-client.ts";
import { applyManifests } from "../../src/commands/executor/manifests.ts";
import { sendRequest } from "../../src/commands/executor/request.ts";
import { kubernetesShim } from "../../src/commands/executor/shim.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { eventually } from "../support/eventually.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { sharedFleet } from "../support/fleet.ts";

const CORE = "/api/v1/namespaces/default";
const PASSWORD = "correct-horse-battery";
const ENCODED = Buffer.from(PASSWORD).toString("base64");
const secret = (name) => ({ apiVersion: "v1", kind: "Secret", metadata: { name }, data: { password: ENCODED } });

const fleet = sharedFleet({});

beforeAll(async () => {
  await fleet.start({ proxied: { shimSocket: await fleet.kubectlProxy() } });
  await fleet.kubectl(["apply", "-f", "-"], { input: JSON.stringify(secret("db")) });
  await fleet.kubectl(["create", "serviceaccount", "robot"]);
});

async function resultOf(spec, cluster = "root") {
  const body = typeof spec.body === "object" ? JSON.stringify(spec.body) : spec.body;
  const { results } = await fleet.command({ clusterSelector: cluster, ...spec, body });
  return results[cluster] ?? expect.fail(`${cluster} has no result`);
}

test("kubectl proxy on a Unix socket is a shim", async () => {
  const create = { method: "POST", url: `${CORE}/configmaps`, body: "metadata: {name: proxied}\ndata: {a: b}" };
  expect(await resultOf(create, "proxied")).toMatchObject({ state: "Succeeded", code: 201 });
  expect(await fleet.kubectl(["get", "configmap", "proxied", "-o=jsonpath={.data.a}"])).toBe("b");
  expect(await resultOf(create, "proxied")).toMatchObject({ state: "Failed", code: 409 });
});

test("an answer that is not JSON comes as it is", async () => {
  expect(await resultOf({ url: "/healthz" })).toMatchObject({ state: "Succeeded", body: "ok" });
});

test.each(["root", "proxied"])("a watch on %s ends in a time-out result", async (cluster) => {
  const result = await resultOf({ url: `${CORE}/configmaps?watch=1&resourceVersion=0`, timeoutSeconds: 1 }, cluster);
  expect(result).toMatchObject({ state: "Failed", message: "timed out after 1 s" });
});

test.each([
  ["plain", { body: { data: { b: "2" } } }, { a: "1", b: "2" }],
  ["json", { body: [{ op: "move", from: "/data/a", path: "/data/b" }] }, { b: "1" }],
  ["strategic", { body: { data: { $patch: "replace", b: "2" } } }, { b: "2" }],
  ["stated", { body: { data: { a: null, b: "2" } }, contentType: "application/merge-patch+json" }, { b: "2" }],
  ["apply", { body: "apiVersion: v1\nkind: ConfigMap\ndata: {b: '2'}", query: "?fieldManager=me" }, { a: "1", b: "2" }],
])(
  "the API server takes a patch of the shape %s",
  async (name, { query = "", ...patch }: Record<string, unknown>, data) => {
    await resultOf({ method: "POST", url: `${CORE}/configmaps`, body: { metadata: { name }, data: { a: "1" } } });
    const result = await resultOf({ method: "PATCH", url: `${CORE}/configmaps/${name}${query}`, ...patch });
    expect(result.code, result.body).toBe(200);
    expect(JSON.parse(result.body ?? "").data).toEqual(data);
  },
);

/** Runs a command as a member does, with no origin to check it first. */
function perform(fields, client = fleet.client) {
  const manner = { timeoutSeconds: 20, idempotencyKey: "key", signal: new AbortController().signal };
  const timed = new DeadlineClient({ shim: kubernetesShim(client, undefined), clock: systemClock, ...manner });
  const body = typeof fields.body === "object" ? JSON.stringify(fields.body) : fields.body;
  const defaults = { destination: "api", namespace: "default", forceConflicts: false, dryRun: false };
  const command: Command = { ...defaults, timeoutSeconds: 20, ...fields, body };
  return "manifests" in command ? applyManifests(command, timed, () => {}) : sendRequest(command, timed, () => {});
}

const read = (path) => fleet.client.json<Record<string, unknown>>({ method: "GET", path });
const create = (path, body) => fleet.client.json({ method: "POST", path, body });

describe("a patch", () => {
  const DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments";
  const podSpec = (spec) => ({ spec: { template: { spec } } });
  const json = JSON.stringify(podSpec({ containers: [{ name: "web", image: "web:2" }] }));
  const yaml = "spec:\n  template:\n    spec:\n      containers:\n      - {name: web, image: 'web:2'}\n";
  const web = { name: "web", image: "web:1", env: [{ name: "A", value: "1" }] };
  const sidecar = { name: "sidecar", image: "sidecar:1" };

  async function deployment(name) {
    const template = { metadata: { labels: { app: name } }, spec: { containers: [web, sidecar] } };
    await create(DEPLOYMENTS, { metadata: { name }, spec: { selector: { matchLabels: { app: name } }, template } });
    return `${DEPLOYMENTS}/${name}`;
  }

  test.each([
    ["json", json, "root"],
    ["yaml", yaml, "root"],
    ["marked", `\uFEFF${json}`, "root"],
    ["listed", "- {op: replace, path: /spec/template/spec/containers/0/image, value: 'web:2'}", "root"],
    ["proxied", json, "proxied"],
  ])("of one container's image keeps the rest: %s", async (name, body, cluster) => {
    const url = await deployment(name);
    expect(await resultOf({ method: "PATCH", url, body }, cluster)).toMatchObject({ state: "Succeeded" });
    expect(await read(url)).toMatchObject(podSpec({ containers: [{ ...web, image: "web:2" }, sidecar] }));
  });

  test("in YAML keeps every digit, and reaches a subresource", async () => {
    const url = await deployment("exact");
    const body = "spec: {template: {spec: {terminationGracePeriodSeconds: 9007199254740993}}}";
    expect((await perform({ method: "PATCH", url, body })).body).toContain(":9007199254740993");
    await perform({ method: "PATCH", url: `${url}/scale`, body: "spec: {replicas: 3}" });
    expect(await read(url)).toMatchObject({ spec: { replicas: 3 } });
  });

  test.each(["root", "proxied"])("of a custom resource is a merge patch on %s", async (cluster) => {
    const url = "/apis/clustercontroller.io/v1alpha1/clusters/root?dryRun=All";
    const result = await resultOf({ method: "PATCH", url, body: "metadata: {labels: {a: b}}" }, cluster);
    expect(JSON.parse(result.body ?? "")).toMatchObject({ metadata: { labels: { a: "b" } } });
    const body = { metadata: { labels: { $patch: "replace" } } };
    expect(await resultOf({ method: "PATCH", url, body }, cluster)).toMatchObject({ state: "Failed", code: 415 });
  });
});

describe("a misspelt field", () => {
  const typo = (name) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, dta: { a: PASSWORD } });
  const MAPS = `${CORE}/configmaps`;
  beforeAll(() => create(MAPS, { metadata: { name: "spelt" } }).then(() => {}));

  test.each([
    { method: "POST", url: MAPS, body: typo("typo") },
    { method: "PUT", url: `${MAPS}/spelt`, body: typo("spelt") },
    { method: "PATCH", url: `${MAPS}/spelt`, body: typo("spelt") },
    { method: "PATCH", url: `${MAPS}/spelt`, body: [{ op: "add", path: "/dta", value: PASSWORD }] },
    { manifests: [JSON.stringify(typo("typo"))] },
  ])("is refused by name, and a confidential value is not quoted: %#", async (command) => {
    for (const confidential of [false, true]) {
      const answer = await perform({ ...command, confidential });
      expect(answer.state).toBe("Failed");
      expect(answer.message ?? JSON.parse(answer.body ?? "").message).toMatch(/unknown field "dta"|\.dta: field not/);
      if (confidential) expect(JSON.stringify(answer)).not.toContain(PASSWORD);
    }
  });

  test.each([
    ["root", "&fieldValidation=Warn"],
    ["proxied", ""],
  ])("is dropped on %s with the query %j, and the result says so", async (cluster, query) => {
    const result = await resultOf({ method: "POST", url: `${MAPS}?dryRun=All${query}`, body: typo("typo") }, cluster);
    expect(result).toMatchObject({ code: 201, message: 'the API server ignored: unknown field "dta"' });
  });
});

test("a plain write shows the API server's warnings", async () => {
  const labels = { "pod-security.kubernetes.io/warn": "baseline" };
  await create("/api/v1/namespaces", { metadata: { name: "warned", labels } });
  const template = { spec: { hostPID: true, containers: [{ name: "a", image: "a" }] } };
  const url = "/api/v1/namespaces/warned/podtemplates?dryRun=All";
  await expect
    .poll(() => perform({ method: "POST", url, body: { metadata: { name: "a" }, template } }))
    .toMatchObject({
      state: "Succeeded",
      message: expect.stringMatching(/^warning: would violate PodSecurity.*hostPID/),
    });
});

describe("a write that does not succeed", () => {
  const MAPS = `${CORE}/configmaps`;
  const map = (name) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name } });

  test("is Unknown after a 500 that came once it was stored, unless it is a dry run", async () => {
    const proxy = await startFaultProxy(fleet.controlPlane());
    const client = new KubeClient(loadKubeconfig({ path: proxy.kubeconfig }));
    onTestFinished(async () => {
      client.close();
      await proxy.close();
    });
    const body = { kind: "Status", message: "rpc error: code = Unavailable desc = error reading from server: EOF" };
    proxy.inject({ status: 500, body, afterActing: true }, { when: ({ method }) => method !== "GET", times: 4 });
    const manifests = [JSON.stringify(map("applied"))];
    const states: string[] = [];
    for (const command of [
      { method: "POST", url: `${MAPS}?dryRun=All`, body: map("posted") },
      { manifests, dryRun: true },
      { method: "POST", url: MAPS, body: map("posted") },
      { manifests },
    ]) {
      states.push((await perform(command, client)).state);
    }
    expect(states).toEqual(["Failed", "Failed", "Unknown", "Unknown"]);
    for (const name of ["posted", "applied"]) expect(await read(`${MAPS}/${name}`)).toMatchObject(map(name));
  });

  test.each([
    ["POST", MAPS, { metadata: { name: "old", resourceVersion: "5" } }],
    ["PUT", `${CORE}/serviceaccounts/robot`, { metadata: { name: "robot", resourceVersion: "abc" } }],
    ["PATCH", `${CORE}/serviceaccounts/robot`, { metadata: { $patch: "typo" } }],
    ["PATCH", `${MAPS}/new?fieldManager=me`, { ...map("new"), data: { a: 1 } }],
    ["PATCH", `${MAPS}/new?fieldManager=me`, { ...map("new"), binaryData: { a: "!" } }],
  ])("is Failed after a 500 that only refuses: %s %s %j", async (method, url, body) => {
    expect(await perform({ method, url, body })).toMatchObject({ state: "Failed", code: 500 });
  });

  test("is Failed if a webhook cannot be called, but Unknown if that stops the delete of a collection", async () => {
    await create(MAPS, { metadata: { name: "half-1", labels: { half: "free" } } });
    await create(MAPS, { metadata: { name: "half-2", labels: { half: "guarded" } } });
    const webhook = {
      name: "absent.example.com",
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      clientConfig: { service: { name: "absent", namespace: "default" } },
      objectSelector: { matchLabels: { half: "guarded" } },
      rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["DELETE"], resources: ["configmaps"] }],
    };
    const configuration = { metadata: { name: "absent" }, webhooks: [webhook] };
    await create("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", configuration);
    const remove = (url) => perform({ method: "DELETE", url });
    await eventually(async () => expect((await remove(`${MAPS}/half-2?dryRun=All`)).code).toBe(500));
    expect(await remove(`${MAPS}/half-2`)).toMatchObject({ state: "Failed", code: 500 });
    expect(await remove(`${MAPS}?labelSelector=!!`)).toMatchObject({ state: "Failed" });
    expect(await remove(`${MAPS}?labelSelector=half`)).toMatchObject({ state: "Unknown", code: 500 });
    expect(await read(`${MAPS}?labelSelector=half`)).toMatchObject({ items: [{ metadata: { name: "half-2" } }] });
  });
});

describe("redaction", () => {
  const DB = `${CORE}/secrets/db`;
  const strategic = "application/strategic-merge-patch+json";

  test.each([
    ["a Secret", { url: DB }, 200],
    ["an indented Secret", { url: `${DB}?pretty=true` }, 200],
    ["a SecretList", { url: "/api/v1/secrets?fieldSelector=metadata.name=db" }, 200],
    ["a watch", { url: `${CORE}/secrets?watch=1&resourceVersion=0&timeoutSeconds=1` }, 200],
    ["a percent-encoded path", { url: `${CORE}/%73ecret%73/db` }, 200],
    ["a created Secret", { method: "POST", url: `${CORE}/secrets`, body: secret("made") }, 201],
    ["a deleted collection", { method: "DELETE", url: `${CORE}/secrets?dryRun=All` }, 200],
  ])("leaves no data in %s", async (_, spec, code) => {
    const result = await resultOf(spec);
    expect(result).toMatchObject({ code, body: expect.stringContaining("REDACTED") });
    expect(result.body).not.toContain(ENCODED);
    expect(result.body).not.toContain('last-applied-configuration":"');
  });

  test.each([
    ["a refused merge patch", { method: "PATCH", url: DB, body: { immutable: "yes" } }, 422],
    ["a refused JSON patch", { method: "PATCH", url: DB, body: [{ op: "add", path: "/type", value: 1 }] }, 422],
    ["a refused strategic patch", { method: "PATCH", url: DB, body: { type: 1 }, contentType: strategic }, 422],
    ["a strictly refused patch", { method: "PATCH", url: `${DB}?fieldValidation=Strict`, body: { typo: 1 } }, 422],
    ["a refusal at an encoded path", { method: "PATCH", url: `${CORE}/%73ecrets/db`, body: { type: 1 } }, 422],
    [
      "a refusal of a copied value",
      { method: "PATCH", url: DB, body: [{ op: "copy", from: "/data/password", path: "/type" }] },
      422,
    ],
    ["a refused directive", { method: "PATCH", url: DB, body: { data: { $patch: "typo", password: ENCODED } } }, 500],
    ["a refusal of bad YAML", { method: "POST", url: `${CORE}/secrets`, body: `data: {a: *${PASSWORD}}` }, 400],
  ])("quotes no value in %s", async (_, spec, code) => {
    const result = await resultOf(spec);
    expect(result).toMatchObject({ state: "Failed", code });
    expect(JSON.parse(result.body ?? "")).toMatchObject({
      kind: "Status",
      code,
      message: expect.stringContaining("withheld"),
    });
    expect([ENCODED, PASSWORD].filter((text) => JSON.stringify(result).includes(text))).toEqual([]);
  });

  test("a Secret that was read cannot be written back, with any client", async () => {
    await create(`${CORE}/secrets`, secret("round"));
    const url = `${CORE}/secrets/round`;
    const { body = "" } = await resultOf({ url });
    await expect(fleet.kubectl(["replace", "-f", "-"], { input: body })).rejects.toThrow("illegal base64");
    const old = { ...secret("round"), data: { password: "REDACTED" } };
    for (const spec of [
      { method: "PUT" as const, url, body },
      { manifests: [old], forceConflicts: true },
    ]) {
      const { status } = await fleet.command({ clusterSelector: "root", ...spec });
      expect(status?.phase).toBe("Invalid");
    }
    expect(await read(url)).toMatchObject({ data: { password: ENCODED } });
  });

  test("a read that is withheld is marked", async () => {
    expect(await perform({ method: "GET", url: "/version", confidential: true })).toMatchObject({ truncated: true });
  });

  test("keeps a Secret's keys, through a shim too, and leaves the Secret alone", async () => {
    const { data, metadata } = JSON.parse((await resultOf({ url: DB }, "proxied")).body ?? "");
    expect([data, metadata.annotations]).toEqual([{ password: "(REDACTED)" }, {}]);
    expect(await fleet.kubectl(["get", "secret", "db", "-o=jsonpath={.data.password}"])).toBe(ENCODED);
  });

  test("removes an issued token", async () => {
    const result = await resultOf({ method: "POST", url: `${CORE}/serviceaccounts/robot/token`, body: { spec: {} } });
    expect(JSON.parse(result.body ?? "")).toMatchObject({ kind: "TokenRequest", status: { token: "(REDACTED)" } });
  });
});

test("logs hold neither a request's body nor an answer's, even at debug level", async () => {
  const body = { metadata: { name: "logged" }, data: { note: PASSWORD } };
  for (const cluster of ["root", "proxied"]) {
    const result = await resultOf({ method: "POST", url: `${CORE}/configmaps?dryRun=All`, body }, cluster);
    expect(result.body).toContain(PASSWORD);
    await expect.poll(() => fleet.daemon(cluster).records()).toContainEqual(expect.objectContaining({ code: 201 }));
  }
  const logs = fleet.daemon("root").logs() + fleet.daemon("proxied").logs();
  expect([PASSWORD, ENCODED].filter((text) => logs.includes(text))).toEqual([]);
});
