import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { OWN_LABEL } from "../../../src/api/core.ts";
import { droppedBy } from "../../../src/delivery/revision/dropped.ts";
import { isPartOf, packSource } from "../../../src/delivery/revision/pack.ts";
import { renderPaced } from "../../../src/delivery/revision/render.ts";
import { resolveSource } from "../../../src/delivery/revision/resolve.ts";
import { decodeRevision, encodeRevision, MAX_OBJECTS } from "../../../src/delivery/revision/revision.ts";
import { SAVED_AS } from "../../support/saved-as.ts";
import { $, among, configMap, resolveBytes, revisionOf, secretWith } from "./sources.ts";

const yamlOf = (...objects: object[]) => objects.map((object) => stringify(object, { lineWidth: 0 })).join("---\n");
const many = (count: number, data = {}) => Array.from({ length: count }, (_, index) => configMap(`c${index}`, data));
const annotated = (name: string, value: unknown) => ({ annotations: { [`clustercontroller.io/${name}`]: value } });
const TWO = [configMap("a", { greeting: "grüß\ndich" }), configMap("b")];

describe("the same objects give the same bytes", () => {
  test.each(Object.entries(SAVED_AS))("saved as %s, and gzipped", async (_, save) => {
    const expected = encodeRevision(await revisionOf(TWO));
    for (const bytes of [save(yamlOf(...TWO)), gzipSync(save(yamlOf(...TWO)))]) {
      const { revision, observedSource } = await resolveBytes(bytes);
      expect(encodeRevision(revision)).toEqual(expected);
      expect(observedSource).toBe("7");
    }
  });

  test("in a List, and with their fields in another order", async () => {
    const items = TWO.map((object) => Object.fromEntries(Object.entries(object).reverse()));
    expect(await revisionOf([{ apiVersion: "v1", kind: "List", items }])).toEqual(await revisionOf(TWO));
  });

  test("and those decode to the revision, unless a newer release wrote them", async () => {
    const revision = await revisionOf(TWO, { namespace: "shop", variants: [{ name: "v", clusterSelector: "*" }] });
    expect(decodeRevision(encodeRevision(revision))).toEqual(revision);
    expect(() => decodeRevision(Buffer.from('{"version":2}'))).toThrow("needs a newer clustercontroller");
  });
});

test("a long integer keeps its digits from a Secret, and is refused where it has lost them", async () => {
  const text = "{apiVersion: x.io/v1, kind: X, metadata: {name: x}, id: 9007199254740993}";
  expect((await resolveBytes(text)).revision.manifests[0]).toContain('"id":9007199254740993');
  await expect(revisionOf([{ ...configMap("a"), id: 2 ** 60 }])).rejects.toThrow("manifests[0] has an integer beyond");
});

describe("a source is invalid", () => {
  const first = `${yamlOf(configMap("a"))}---\n`;
  test.each([
    ["that is empty", "# nothing\n---\n", "there is no object in all.yaml in the Secret shop"],
    ["with broken YAML", `${first}kind: Secret\nstringData:\n  a: hunter2: x\n`, "in the Secret shop, line 9: "],
    ["that is not text", Buffer.from("a: 1\nb: hunter2\xe9", "latin1"), "line 2: it is not UTF-8 text"],
    ["that is cut off", gzipSync(first).subarray(0, 30), "is gzipped, but damaged or cut off"],
    [
      "with an object twice",
      first + yamlOf(configMap("a", {}, { namespace: "default" })),
      "line 7: ConfigMap default/a is there twice; the first is at all.yaml in the Secret shop, line 1",
    ],
    ["with generateName", "{apiVersion: v1, kind: Pod, metadata: {generateName: a}}", "has generateName"],
    ["with a name that is a path", yamlOf(configMap("a/b")), 'holds "/"'],
    ["with a step that is a word", yamlOf(configMap("a", {}, annotated("step", "first"))), "needs an integer"],
    ["with a step that is not in quotes", yamlOf(configMap("a", {}, annotated("step", 1))), "integer in quotes"],
    ["with a guard that is mistyped", yamlOf(configMap("a", {}, annotated("prune", "False"))), '"true" or "false"'],
    ...["values", "values.", "value.a", "Name", "name.x", "values.a:b", `values.a:-${$("name")}`].map((inner) => [
      `with ${$(inner)}`,
      first + yamlOf(configMap("b", { key: `hunter2 ${$(inner)}` })),
      "line 7: ConfigMap b is wrong: data.key has a malformed placeholder",
    ]),
  ])("%s, and no value is quoted", async (_, bytes, message) => {
    const error = await resolveBytes(bytes).catch((thrown) => thrown);
    expect(error).toMatchObject({ name: "InvalidSource", message: expect.stringContaining(message) });
    expect(error.message).not.toContain("hunter2");
  });

  test.each([
    ["absent", "key", "there is no Secret absent"],
    ["shop", "constructor", "has no key constructor"],
    ["clustercontroller-ca", "key", "are the daemon's own"],
    ["own", "key", "it is the daemon's own"],
  ])("in the Secret %s under %s", async (name, key, message) => {
    const own = { ...secretWith("own", { key: first }), metadata: { name: "own", labels: { [OWN_LABEL]: "ca" } } };
    const secrets = among(secretWith("shop", {}), secretWith("clustercontroller-ca", { key: first }), own);
    await expect(resolveSource({ spec: { source: { secretRef: { name, key } } } }, secrets)).rejects.toThrow(message);
  });

  const variant = (target: object, patch: unknown) => ({
    name: "v",
    clusterSelector: "*",
    patches: [{ target, patch }],
  });
  test.each([
    [[variant({ kind: "ConfigMap", name: "c" }, {})], "patch 1 of the variant v (for ConfigMap c) matches no object"],
    [[variant({ kind: "ConfigMap", namespace: "shop" }, {})], "(for ConfigMap in shop) matches no object"],
    [[variant({ kind: "ConfigMap" }, "data: {}")], "must be an object to merge"],
    [[variant({ kind: "ConfigMap" }, [{ op: "add", path: "/a" }])], "operation 1 needs"],
    [[variant({ kind: "ConfigMap" }, { a: $("value.a") })], "the variant v: patch.a has a malformed placeholder"],
    [[{ name: "v" }], "the variant v: there is no selector"],
    [[variant({ kind: "ConfigMap" }, {}), variant({ kind: "ConfigMap" }, {})], "two variants are named v"],
  ])("with the variants %j", async (variants, message) => {
    await expect(revisionOf(TWO, { variants })).rejects.toThrow(message);
  });

  test("past a limit, which is named with the object that passed it", async () => {
    await expect(revisionOf(many(MAX_OBJECTS + 1))).rejects.toThrow(
      "c10000 takes the revision over the limit of 10000",
    );
    await expect(revisionOf(many(1, { a: "x".repeat(3 << 20) }))).rejects.toThrow("limit of 3 MiB for an object");
    await expect(resolveBytes(gzipSync(Buffer.alloc(129 << 20), { level: 1 }))).rejects.toThrow("limit of 128 MiB");
  });
});

describe("a long source", () => {
  const objects = many(150, { a: "x".repeat(8000) });
  const list = (items: object[]) => ({ apiVersion: "v1", items, kind: "List" });
  const FORMS = {
    documents: (items) => yamlOf(...items),
    "a List": (items) => stringify(list(items), { aliasDuplicateObjects: false, indentSeq: false }),
    "an indented List": (items) => stringify(list(items), { aliasDuplicateObjects: false }),
    "lines of JSON": (items) => items.map((item) => JSON.stringify(item)).join("\n"),
    "a List in JSON": (items) => JSON.stringify(list(items)),
  };

  async function withTurns(work) {
    let turns = 0;
    const count = () => {
      turns++;
      timer = setImmediate(count);
    };
    let timer = setImmediate(count);
    const result = await work().finally(() => clearImmediate(timer));
    expect(turns).toBeGreaterThan(5);
    return result;
  }

  test("lets other work run while it is rendered", async () => {
    const revision = await revisionOf(objects);
    const facts = { name: "paris", labels: {}, values: {}, variants: [] };
    expect(await withTurns(() => renderPaced(revision, facts))).toEqual(revision.manifests);
  });

  test.each(Object.entries(FORMS))("as %s lets other work run, and names the line of a fault", async (_, write) => {
    const { revision } = await withTurns(() => resolveBytes(write(objects)));
    expect(revision.manifests.map((json) => JSON.parse(json))).toEqual(objects);

    const text = write([...objects, { kind: "Broken" }]);
    const line = text.split("\n").findIndex((each) => each.includes("Broken")) + 1;
    await expect(resolveBytes(text)).rejects.toThrow(new RegExp(`line ${line}: .*this Broken has no apiVersion`));
  });
});

describe("a pack", () => {
  const options = { name: "shop", namespace: "system" };
  const large = configMap("large", { a: randomBytes(1_200_000).toString("base64") });
  const files = [
    { path: "shop/a.yaml", text: yamlOf(...TWO) },
    { path: "shop/large.json", text: JSON.stringify(large) },
  ];
  const resolve = (secretRef, secrets) => resolveSource({ spec: { source: { secretRef } } }, among(...secrets));

  test("spreads over Secrets that are named by their content, and resolves to its objects", async () => {
    const { secretRef, secrets } = await packSource(files, options);
    expect(secrets.map(({ metadata }) => isPartOf(metadata.name, secretRef.name))).toEqual([true, true]);
    expect(await resolve(secretRef, secrets)).toMatchObject({
      revision: await revisionOf([...TWO, large]),
      source: "shop/a.yaml and 1 more",
    });
    expect((await packSource(files, options)).secretRef).toEqual(secretRef);
    expect((await packSource(files.slice(0, 1), options)).secretRef).not.toEqual(secretRef);
  });

  test("that lacks a part, or has a wrong one, is never taken for a smaller source", async () => {
    const { secretRef, secrets } = await packSource(files, options);
    const [last, head] = secrets;
    await expect(resolve(secretRef, [head])).rejects.toThrow(`there is no Secret ${last.metadata.name}`);
    await expect(resolve(secretRef, [head, { ...last, data: {} }])).rejects.toThrow("is damaged");
  });

  test("is refused with the files and lines of an object that is there twice", async () => {
    await expect(packSource([files[0], { path: "b.yaml", text: yamlOf(TWO[1]) }], options)).rejects.toThrow(
      "b.yaml, line 1: ConfigMap b is there twice; the first is at shop/a.yaml, line 10",
    );
  });
});

describe("a new revision drops", () => {
  const claim = { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "data" } };
  const role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: { name: "r" } };
  const all = [...TWO, configMap("kept", {}, annotated("prune", "false")), claim, role];
  const patches = [{ target: { kind: "ConfigMap" }, patch: { $patch: "delete" } }];
  test.each([
    ["nothing for a new version of a kind", [...TWO, { ...role, apiVersion: `${role.apiVersion}beta1` }], {}, 0],
    ["what it lacks, but for what is never pruned", [TWO[0]], {}, 2],
    ["what is namespaced, when the namespace changes", all, { namespace: "other" }, 2],
    ["what a new patch deletes", all, { variants: [{ name: "v", clusterSelector: "a", patches }] }, 2],
  ])("%s", async (_, manifests, spec, dropped) => {
    const after = await revisionOf(manifests, spec);
    expect(droppedBy(await revisionOf(all), after)).toEqual({ dropped, of: 5 });
    expect(droppedBy(after, after).dropped).toBe(0);
  });
});
