import { beforeAll, describe, expect, test } from "vitest";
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
  ["merge", { body: { data: { b: "2" } } }, { a: "1", b: "2" }],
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

test("a patch in YAML is an apply, and the API server says what that lacks", async () => {
  const result = await resultOf({ method: "PATCH", url: `${CORE}/serviceaccounts/robot`, body: "secrets: []" });
  expect(result).toMatchObject({ state: "Failed", body: expect.stringContaining("fieldManager") });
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
    ["a refused merge patch", { method: "PATCH", url: DB, body: { immutable: "yes" } }, 422],
    ["a refused JSON patch", { method: "PATCH", url: DB, body: [{ op: "add", path: "/type", value: 1 }] }, 422],
    ["a refused strategic patch", { method: "PATCH", url: DB, body: { type: 1 }, contentType: strategic }, 422],
    ["a strictly refused patch", { method: "PATCH", url: `${DB}?fieldValidation=Strict`, body: { typo: 1 } }, 422],
    ["a refusal at an encoded path", { method: "PATCH", url: `${CORE}/%73ecrets/db`, body: { type: 1 } }, 422],
  ])("leaves no data in %s", async (_, spec, code) => {
    const result = await resultOf(spec);
    expect(result).toMatchObject({ code, body: expect.stringContaining("REDACTED") });
    expect(result.body).not.toContain(ENCODED);
    expect(result.body).not.toContain('last-applied-configuration":"');
  });

  test("keeps a Secret's keys, through a shim too, and leaves the Secret alone", async () => {
    const { data, metadata } = JSON.parse((await resultOf({ url: DB }, "proxied")).body ?? "");
    expect([data, metadata.annotations]).toEqual([{ password: "REDACTED" }, {}]);
    expect(await fleet.kubectl(["get", "secret", "db", "-o=jsonpath={.data.password}"])).toBe(ENCODED);
  });

  test("removes an issued token", async () => {
    const result = await resultOf({ method: "POST", url: `${CORE}/serviceaccounts/robot/token`, body: { spec: {} } });
    expect(JSON.parse(result.body ?? "")).toMatchObject({ kind: "TokenRequest", status: { token: "REDACTED" } });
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
