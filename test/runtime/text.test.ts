import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { readContent } from "../../src/commands/origin/content.ts";
import { planOf } from "../../src/commands/origin/plan.ts";
import { Flags } from "../../src/daemon/flag-values.ts";
import { decodePem, decodeText, plainLines } from "../../src/runtime/text.ts";
import { SAVED_AS } from "../support/saved-as.ts";
import { scratchDir } from "../support/scratch.ts";

const MANIFEST = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  city: Zürich 🏔 \uFFFD\n";
const source = { name: "content", key: "key" };

async function fromSecret(spec, bytes) {
  const secrets = { namespace: "own", read: async () => ({ uid: "uid", bytes }) };
  const content = await readContent(secrets as never, planOf({ clusterSelector: "*", ...spec }), source, undefined);
  return "filling" in content ? content.filling : content.obstacle.message;
}
const post = { method: "POST", url: "/api/v1/namespaces/a/configmaps", bodyFrom: { secretKeyRef: source } };

test.for(Object.entries(SAVED_AS))("files and Secrets mean the same in %s", async ([, save]) => {
  expect(plainLines(decodeText(save(MANIFEST)))).toBe(MANIFEST);

  const manifests = [expect.stringContaining('"city":"Zürich 🏔 \uFFFD"')];
  expect(await fromSecret({ manifestsFrom: { secretKeyRef: source } }, save(MANIFEST))).toEqual({ manifests });
  expect(await fromSecret({ manifestsFrom: { secretKeyRef: source } }, gzipSync(save(MANIFEST)))).toEqual({
    manifests,
  });
  expect(await fromSecret(post, save('{"a":"ü"}'))).toEqual({ body: '{"a":"ü"}' });

  const joinTokenFile = join(scratchDir("text"), "token");
  writeFileSync(joinTokenFile, save("token\n"));
  expect(new Flags({ joinTokenFile }).file("join-token-file")?.trim()).toBe("token");
});

test.for([
  [Buffer.from("a\r\nZürich", "latin1"), "line 2: it is not UTF-8 text (Windows-1252"],
  [Buffer.from("token", "utf16le"), "UTF-16 with no byte order mark"],
  [Buffer.from("Zürich", "utf16le").swap16(), "UTF-16 with no byte order mark"],
  [Buffer.from("\uFEFFa\nb", "utf16le").subarray(0, -1), "line 2: it is not UTF-16LE text"],
] as const)("bytes that could mean several things are refused with the cause (%#)", async ([bytes, cause]) => {
  expect(() => decodeText(bytes)).toThrow(cause);
  expect(await fromSecret({ manifestsFrom: { secretKeyRef: source } }, bytes)).toContain(cause);
  expect(await fromSecret(post, bytes)).toContain(cause);
});

test("a shim gets UTF-8 byte for byte, and UTF-16 as UTF-8", async () => {
  const toShim = { ...post, destination: "till" };
  expect(await fromSecret(toShim, Buffer.from("\uFEFFa\0\r\n"))).toEqual({ body: "\uFEFFa\0\r\n" });
  expect(await fromSecret(toShim, Buffer.from("\uFEFFa\r\n", "utf16le"))).toEqual({ body: "a\r\n" });
});

test("a remark between PEM blocks may be in any code page", () => {
  expect(decodePem(Buffer.from("# Zürich\r\n-----BEGIN", "latin1"))).toMatch(/\n-----BEGIN$/);
});
