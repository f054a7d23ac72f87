import { once } from "node:events";
import { createServer } from "node:net";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { ManifestError, manifestJson, parseManifests } from "../../src/api/manifests.ts";
import { run } from "../../src/playground/child.ts";
import { decodeText } from "../../src/runtime/text.ts";
import { scratchDir } from "../support/scratch.ts";

const yaml = (name, rest = "") => `apiVersion: example.com/v1\nkind: Thing\nmetadata:\n  name: ${name}\n${rest}`;
const json = (name, rest = "") => `{"apiVersion":"v1","kind":"Thing","metadata":{"name":"${name}"}${rest}}`;
const parse = (text) => parseManifests(text, "in.yaml");

// With --local, kubectl needs no server. This one only keeps it from its default address.
const server = createServer((socket) => socket.destroy());
beforeAll(() => once(server.listen(0, "127.0.0.1"), "listening"));
afterAll(() => void server.close());

function kubectl(input) {
  const flags = `annotate --local -f - absent- -o json --server=http://127.0.0.1:${server.address().port}`;
  return run([inject("binaries").kubectl, ...flags.split(" ")], { input, env: { HOME: scratchDir("home") } });
}

async function expectSameAsKubectl(text) {
  const { code, stdout, stderr } = await kubectl(text);
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  const judged = JSON.parse(`[${stdout.replaceAll("\n}\n{", "},{")}]`).flatMap((each) => each.items ?? each);
  for (const { metadata } of judged) delete metadata.annotations;
  expect(JSON.parse(manifestJson(parse(text)))).toEqual(judged);
}

const SCALARS =
  `0644 0o644 0O17 089 00 0x1F 0X1f -0x1f 0b101 -0b11 +12 1_000 1__0 _1 1e3 1E-3 1e 1.0 1. .5 -.5 1.10 1.2.3 ._5 .5_5
  1e400 1:30 190:20:30 2024-01-01 2001-12-14t21:59:43.10-05:00 y Y n N yes No ON off oN True TRUE tRUE ~ null Null nULL =
  "yes" '0644' 500m 1Gi 12345678901234567890123 18446744073709551615 0x 1e3_0`.split(/\s+/);

describe.concurrent("as kubectl does, it reads", () => {
  test.each(
    Object.entries({
      scalars: yaml("a", `spec:\n${SCALARS.map((text, at) => `  k${at}: ${text}\n`).join("")}  empty:\n`),
      "keys that are not text": yaml(
        "a",
        "spec: {on: a, No: b, 0x10: c, 010: d, 1.50: e, 1e7: f, 3.14159265: g, 10000000: h, 1:30: i}",
      ),
      tags: yaml(
        "a",
        "spec: [!!str 12, !!int '12', !!float 1, !!bool yes, !!null '', !!binary aGk=, !mine 12, !!timestamp 2024-01-01]",
      ),
      "duplicate keys": yaml("a", "spec: {a: {b: 1}, a: {c: 2}, on: 1, yes: 2}"),
      "anchors and merges": yaml(
        "a",
        "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {<<: [*a, *b], r: 3}\nd: {p: 0, <<: *a}\ne: {'<<': *a}\nf: &a 7\ng: *a",
      ),
      "block scalars": yaml(
        "a",
        'a: |\n  x\n  ---\n  y\n\nb: >-\n  x\n  y\nc: |+\n  x\n\nd: one\n  two\ne: "\\e\\u00e9\\t"\n',
      ),
      "a block scalar with no last line end": yaml("a", "a: |\n  x"),
      "CRLF and a byte order mark": `\uFEFF${yaml("a", "a: |\n  x\n  y\n---\n")}${yaml("b")}`.replaceAll("\n", "\r\n"),
      "comments and empty documents": `# top\n---\n---\n# only this\n--- # next\n${yaml("a")}---\nnull\n---\n${yaml("b")}...\n---\n`,
      "joined JSON": `${json("a", ',"b":"}\\"\\ud83d\\ude00\\/"')}${json("b")}\n\t${json("c", ',"n":1e3,"n":2')}`,
      "JSON among YAML": `${yaml("a")}---\n${json("b")}\n`,
      "brackets that close at the margin": yaml("a", 'spec:\n  args: [\n    "a",\n  ]\n'),
      "brackets whose content is not indented": yaml("a", 'spec:\n  args: [\n  "a",\n"b"\n]\n  next: 1\n'),
      "quoted text that is not indented": yaml("a", "spec:\n  a: \"one\n  two\nthree\"\n  b: 'x\n\n  y'\n"),
      "several of both in a list": yaml(
        "a",
        `l:\n- a: {"b": "c\nd",\ne: [\n]}\n  f: 'g\n\n\nh'\n-   "i\\\nj"\n- |\n  "k\n- [\n1]`,
      ),
      "a comment with no space before it": yaml("a", 'a: "b"# c\n'),
      lists: `apiVersion: v1\nkind: List\nitems: [${json("a")}, ${json("b")}]\n---\napiVersion: v1\nkind: PodList\nitems: [{metadata: {name: c}}]`,
      "the names of Object's own members": yaml("a", "spec: {__proto__: {a: 1}, constructor: 1, toJSON: 2}"),
    }),
  )("%s", (_, text) => expectSameAsKubectl(text));

  test("flow YAML that looks like JSON", async () => {
    const text = "{apiVersion: v1, kind: Thing, metadata: {name: a,}, mode: 0644}";
    // kubectl 1.30 takes it for broken JSON, unless a separator comes first.
    await expectSameAsKubectl(`---\n${text}`);
    expect(parse(text)).toEqual(parse(`---\n${text}`));
  });

  test("anything that looks like a number", () => {
    const unit = fc.constantFrom(..."00011789_.+-exob:");
    const samples = fc.sample(fc.string({ unit, minLength: 1, maxLength: 6 }), { seed: 1, numRuns: 3000 });
    const scalars = samples.filter((text) => /[^-]/.test(text) && !text.endsWith(":"));
    return expectSameAsKubectl(yaml("a", scalars.map((text, at) => `k${at}: ${text}\n`).join("")));
  });

  test.each([yaml("a", "big: 9007199254740993"), json("a", ',"big":9007199254740993')])(
    "every digit in %j",
    async (text) => {
      expect((await kubectl(text)).stdout).toContain("9007199254740993");
      expect(manifestJson(parse(text))).toContain('"big":9007199254740993');
    },
  );
});

describe.concurrent("it refuses, with the line,", () => {
  const bomb = Array.from({ length: 12 }, (_, at) => `a${at + 1}: &a${at + 1} [${`*a${at},`.repeat(9)}]`).join("\n");

  test.each([
    ["a tab", yaml("a", "spec:\n\ta: 1"), "line 6: Tabs"],
    ["a missing kind", `${yaml("a")}---\n# b\napiVersion: v1`, "line 7: this object has no kind"],
    ["a Markdown fence", `\`\`\`yaml\n${yaml("a")}`, "line 1: this is a Markdown fence"],
    ["a no-break space", yaml("a", "a:\u00a01\nb: 2"), "line 5: it has a no-break space"],
    ["a comment in JSON", `// a\n${JSON.stringify(JSON.parse(json("a")), null, 2)}`, "line 1: JSON has no comments"],
    ["a quote that is never closed", yaml("a", 'a: "b\nc: d\n'), "Missing closing"],
    ["plain text", "Pulled: chart\n---\n", "line 1: this object has no kind"],
    ["an array", `[${json("a")}]`, "line 1: this is a list"],
    ["JSON that is cut short", `${json("a")}\n${json("b").slice(0, -1)}`, "line 2:"],
    ["a bad item", `apiVersion: v1\nkind: List\nitems:\n- ${json("a")}\n- 7`, "line 5: items[1]:"],
    ["infinity", yaml("a", "a: .inf"), "line 5: Kubernetes has no number"],
    ["a null key", yaml("a", "~: 1"), "line 5: a key is empty"],
    ["a template", yaml("a", "a: {{ .Values.a }}"), "not rendered"],
    ["a merge of text", yaml("a", "<<: b"), "line 5: << takes"],
    ["an anchor of another document", `${yaml("&a a")}---\n${yaml("*a")}`, "line 9: an alias has no anchor"],
    ["a cycle", yaml("a", "a: &a [*a]"), "inside its own anchor"],
    ["an alias bomb", yaml("a", `a0: &a0 x\n${bomb}`), "limit of 8 MiB"],
  ])("%s, as kubectl does", async (_, text, message) => {
    expect(() => parse(text)).toThrow(message);
    expect((await kubectl(text)).code).toBe(1);
  });

  test.each([
    ["kind: Pod\nmetadata: {name: a}", "line 1: this Pod has no apiVersion"],
    [yaml("123"), "metadata.name of this Thing is not text"],
    [yaml("a", "  namespace: no"), "metadata.namespace of this Thing is not text"],
    ["apiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}", "apply needs metadata.name"],
    [yaml("a") + yaml("b"), "line 5: a second object begins here"],
    [json("a", `,"a":${"[".repeat(300)}${"]".repeat(300)}`), "nested"],
    [yaml("a", `a: ${"[".repeat(300)}${"]".repeat(300)}`), "nested"],
  ])("what cannot be applied (%#)", (text, message) => expect(() => parse(text)).toThrow(message));
});

test("damaged text gives objects or a ManifestError, which quotes no value", () => {
  const text = yaml("a", 'data:\n  a: &b "hunter2"\n  b: [hunter2, *b]\n  c: |\n    hunter2\n');
  const damage = fc.tuple(
    fc.nat(text.length),
    fc.string({ unit: fc.constantFrom(..."\n\t :-[]{}\"'&*!|>%@\\#?,"), maxLength: 3 }),
  );
  const isSafe = ([at, insert]) => {
    try {
      return Array.isArray(parse(text.slice(0, at) + insert + text.slice(at)));
    } catch (error) {
      return error instanceof ManifestError && !error.message.includes("hunter2");
    }
  };
  fc.assert(fc.property(damage, isSafe), { seed: 1, numRuns: 1000 });
});

test("UTF-16 is decoded, and another encoding is refused with its line", () => {
  const text = yaml("a", "city: Zürich");
  const little = Buffer.from(`\uFEFF${text}`, "utf16le");
  for (const bytes of [little, Buffer.from(little).swap16()]) expect(parse(decodeText(bytes))).toEqual(parse(text));
  expect(() => decodeText(Buffer.from(text, "latin1"))).toThrow("line 5: it is not UTF-8");
});
