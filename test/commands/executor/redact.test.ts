import fc from "fast-check";
import { expect, test } from "vitest";
import { redact } from "../../../src/commands/executor/redact.ts";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const SECRETS = "/api/v1/namespaces/default/secrets";
const json = JSON.stringify;
const secret = (value) => ({ kind: "Secret", data: { key: value } });
const refusal = (message) => ({ kind: "Status", message, details: { causes: [{ message }] } });

test.each<[string, (value: string) => unknown]>([
  ["a Secret", secret],
  ["stringData", (value) => ({ kind: "Secret", stringData: { key: value } })],
  ["a key named __proto__", (value) => JSON.parse(`{"kind":"Secret","data":{"__proto__":"${value}"}}`)],
  ["a SecretList", (value) => ({ kind: "SecretList", items: [{ data: { key: value } }] })],
  ["a mixed List", (value) => ({ kind: "List", items: [{ kind: "ConfigMap", data: { a: "b" } }, secret(value)] })],
  ["a watch event", (value) => ({ type: "ADDED", object: secret(value) })],
  ["a TokenRequest", (token) => ({ kind: "TokenRequest", status: { token } })],
  ["a TokenReview", (token) => ({ kind: "TokenReview", spec: { token } })],
])("%s is redacted at any URL", (_, make) => {
  expect(redact(json(make("hunter2")), "/elsewhere")).toBe(json(make("(REDACTED)")));
});

test.each(["Secret", "PartialObjectMetadata"])("the last applied Secret is removed from a %s", (kind) => {
  const object = (annotations) => json({ kind, metadata: { annotations: { team: "a", ...annotations } } });
  expect(redact(object({ [LAST_APPLIED]: json(secret("hunter2")) }), "/x")).toBe(object({}));
});

test("an object that only refers to a Secret keeps what was last applied", () => {
  const annotations = { [LAST_APPLIED]: json({ kind: "Gateway", ref: { kind: "Secret", name: "tls" } }) };
  const text = json({ kind: "Gateway", metadata: { annotations } });
  expect(redact(text, "/x")).toBe(text);
});

test.each([
  ["kapp.k14s.io/original", json(secret("hunter2"))],
  ["objectset.rio.cattle.io/applied", "H4sIAAAAAAAA"],
])("the copy of a Secret in its annotation %s is redacted", (key, copy) => {
  const object = (text) => json({ kind: "Secret", metadata: { annotations: { team: "a", [key]: text } } });
  expect(redact(object(copy), "/x")).toBe(object("(REDACTED)"));
});

test("long numbers beside a Secret keep their digits", () => {
  const list = (value) => `[9007199254740993,"a:9007199254740993",0.12345678901234568,${json(secret(value))}]`;
  expect(redact(list("hunter2"), "/x")).toBe(list("(REDACTED)"));
});

test("a refusal loses a quoted object that has a Secret inside it", () => {
  const quoting = (quoted) => json(refusal(`patch: Invalid value: ${json(quoted)}: unknown field "typo"`));
  expect(redact(quoting(json({ spec: secret("hunter2") })), "/x")).toBe(quoting("(REDACTED)"));
});

test.each([SECRETS, `${SECRETS}/db?dryRun=All`, "/api/v1/namespaces/default/%73ecrets/db", "/api//v1/secrets"])(
  "a refusal at %s keeps its reason and loses the object that it quotes",
  (url) => {
    const quoting = (quoted) => json(refusal(`patch: Invalid value: ${json(quoted)}: unknown field "typo"`));
    expect(redact(quoting(json({ data: { key: 'hun"ter2' } })), url)).toBe(quoting("(REDACTED)"));
    expect(redact(quoting("map[data:map[key:hunter2]]"), url)).toBe(quoting("(REDACTED)"));
  },
);

test.each([
  ["YAML", "kind: Secret\ndata:\n  key: hunter2\n", "/x"],
  ["a cut Secret", json(secret("hunter2")).slice(0, -2), "/x"],
  ["a cut watch", `${json(secret("a"))}\n{"data":{"key":"hunter2`, "/x"],
  ["protobuf", "k8s\0hunter2", SECRETS],
  ["JSON too deep to walk", `${"[".repeat(1e5)}${json(secret("hunter2"))}${"]".repeat(1e5)}`, "/x"],
])("%s that may hold a Secret is withheld", (_, text, url) => {
  expect(redact(text, url)).toBeUndefined();
});

test.each([
  ["", SECRETS],
  ["ok", "/healthz?%"],
  ['{ "kind": "ConfigMap", "data": {"a": "b"} }', "/api/v1/namespaces/secrets/configmaps/secrets"],
  ['{ "kind": "SecretStore", "data": {"a": "b"} }', "/x"],
  ['{ "ref": {"kind": "Secret", "name": "db"}, "n": 9007199254740993 }', "/x"],
  [json(refusal('secrets "db" not found')), SECRETS],
])("%j has nothing to remove, and is kept byte for byte", (text, url) => {
  expect(redact(text, url)).toBe(text);
});

test("no nesting, indentation or cut lets a Secret's data through", () => {
  const wrappers = fc.array(fc.tuple(fc.constantFrom("items", "object", "spec"), fc.boolean()), { maxLength: 4 });
  const property = fc.property(wrappers, fc.nat(2), fc.nat(2), fc.nat(300), (layers, indent, repeats, length) => {
    let document: unknown = secret("hunter2");
    for (const [field, isList] of layers) document = { kind: "Thing", [field]: isList ? [document] : document };
    const text = `${json(document, null, repeats === 0 ? indent : 0)}\n`.repeat(repeats + 1);
    expect(redact(text.slice(0, length), "/x") ?? "").not.toContain("hunter2");
    expect(redact(text, "/x")).toBe(
      Array(repeats + 1)
        .fill(json(document).replace("hunter2", "(REDACTED)"))
        .join("\n"),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
