import fc from "fast-check";
import { expect, test } from "vitest";
import { untrustedConnection } from "../../src/kube/untrusted-kubeconfig.ts";

const TOKEN = "swordfish";

function kubeconfig({ cluster = {}, user = {}, context = {}, top = {} } = {}) {
  return JSON.stringify({
    "current-context": "one",
    contexts: [
      { name: "two", context: { cluster: "two", user: "two" } },
      { name: "one", context: { cluster: "one", user: "one", ...context } },
    ],
    clusters: [
      { name: "one", cluster: { server: "https://127.0.0.1:1", "certificate-authority-data": "YQ==", ...cluster } },
      { name: "two", cluster: { server: "https://127.0.0.1:2/prefix" } },
    ],
    users: [
      { name: "one", user: { token: TOKEN, ...user } },
      { name: "two", user: { token: "other\n" } },
    ],
    ...top,
  });
}

test.each([
  ["the current context", kubeconfig(), undefined, "https://127.0.0.1:1", TOKEN],
  ["one in UTF-16", Buffer.from(`\uFEFF${kubeconfig()}\r---\r`, "utf16le"), undefined, "https://127.0.0.1:1", TOKEN],
  ["the one asked for", kubeconfig(), "two", "https://127.0.0.1:2/prefix", "other"],
  ["the first", kubeconfig({ top: { "current-context": "" } }), undefined, "https://127.0.0.1:2/prefix", "other"],
  ["a safe one beside an unsafe", kubeconfig({ user: { exec: {} } }), "two", "https://127.0.0.1:2/prefix", "other"],
])("it uses %s", async (_which, text, context, server, token) => {
  const connection = untrustedConnection(text, context);
  expect(connection.server).toBe(server);
  expect((await connection.requestOptions()).headers).toEqual({ Authorization: `Bearer ${token}` });
});

const refusedFields = (part, fields) =>
  Object.entries(fields).map(([field, value]) => [`has ${field},`, kubeconfig({ [part]: { [field]: value } })]);

test.each([
  ...refusedFields("user", {
    exec: { command: "true" },
    "auth-provider": { name: "oidc" },
    tokenFile: "token",
    "client-certificate": "tls.crt",
    "client-key": "tls.key",
    username: "admin",
    as: "admin",
  }),
  ...refusedFields("cluster", { "certificate-authority": "ca.crt", "proxy-url": "http://127.0.0.1:3" }),
  ...["http://127.0.0.1", "https://a:b@127.0.0.1", "https://127.0.0.1/?", "https://127.0.0.1/#", "https://["].map(
    (server) => ["plain https:// URL", kubeconfig({ cluster: { server } })],
  ),
  ["characters that no token has", kubeconfig({ user: { token: `${TOKEN}\r\nImpersonate-User: admin` } })],
  ["not a certificate and its key", kubeconfig({ user: { "client-key-data": "YQ==" } })],
  ["not a certificate", kubeconfig({ user: { "client-key-data": "YQ==", "client-certificate-data": "YQ==" } })],
  ["names no cluster", kubeconfig({ context: { cluster: "three" } })],
  ["names no user", kubeconfig({ context: { user: "three" } })],
  ["no context three", kubeconfig({ top: { "current-context": "three" } })],
  ["no context at all", "{}"],
  ["malformed", TOKEN],
  ["not YAML", `{token: ${TOKEN}`],
  ["expands too far", `a: &a ${"x".repeat(100_000)}\nb: [${"*a,".repeat(100)}]`],
  ["UTF-16 with no byte order mark", Buffer.from(kubeconfig(), "utf16le")],
  ["limit of 256 KiB", kubeconfig().padEnd(256 * 1024 + 1)],
])("it is refused with %j, which quotes no secret", (cause, text) => {
  expect(() => untrustedConnection(text, undefined)).toThrow(cause);
  expect(() => untrustedConnection(text, undefined)).not.toThrow(TOKEN);
});

test("no field that it does not know reaches the request or its TLS settings", async () => {
  const known = async (text) => {
    const { agent, ...rest } = await untrustedConnection(text, undefined).requestOptions();
    return { ...rest, tls: agent.options };
  };
  const plain = await known(kubeconfig());
  const field = fc.constantFrom("Exec", "TOKENFILE", "socketPath", "ca", "pfx", "headers", "<<", "__proto__", "agent");
  const fields = fc.dictionary(field, fc.jsonValue({ maxDepth: 2 }));
  const property = fc.asyncProperty(fields, fields, async (cluster, user) => {
    expect(await known(kubeconfig({ cluster, user }))).toEqual(plain);
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
