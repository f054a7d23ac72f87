import { expect, test } from "vitest";
import { stringify } from "yaml";
import { Allowance } from "../../src/cli/get/allowance.ts";
import { Discovery } from "../../src/cli/get/discovery.ts";
import { readItems } from "../../src/cli/get/listing.ts";

const answering = (text, etag?) => async () => ({ text, unchanged: false, etag });
const once = (read) => read("/", {});
const names = { plural: "nodes", singular: "node", kind: "Node", shortNames: [], categories: [] };
const nodes = { group: "", version: "v1", namespaced: false, ...names };

test("a cluster that answers without end fails alone, and what it took is given back", async () => {
  const allowance = new Allowance(4, 100);
  const endless = allowance.spend("a", answering("x".repeat(10)), async (read) => {
    for (;;) await once(read);
  });
  await expect(endless).rejects.toThrow("the answers together are over");
  await expect(allowance.spend("b", answering("x".repeat(100)), once)).resolves.toBeDefined();
  await expect(allowance.spend("c", answering("x".repeat(25)), once)).resolves.toBeDefined();
  await expect(allowance.spend("d", answering("x".repeat(26)), once)).rejects.toThrow("select fewer");
});

test("one member's catalog never stands in for another's", async () => {
  const empty = JSON.stringify({ kind: "APIGroupDiscoveryList", items: [] });
  const discovery = new Discovery();
  await discovery.catalog(answering(empty, '"borrowed"'));
  const conditions: unknown[] = [];
  await discovery.catalog((_path, headers) => {
    conditions.push(headers["if-none-match"]);
    return answering(empty)();
  });
  expect(conditions).toEqual([undefined, undefined]);
});

test("a table with too many columns is refused", async () => {
  const columnDefinitions = Array.from({ length: 129 }, (_, index) => ({ name: `c${index}` }));
  const read = answering(JSON.stringify({ columnDefinitions, rows: [] }));
  await expect(
    readItems(read, nodes, undefined, { namespace: undefined, chunkSize: 1, form: "table" }),
  ).rejects.toThrow("at most 128");
});

test("an answer too deep to print is refused, and the deepest that is taken can be printed", async () => {
  const nested = (levels) => "[".repeat(levels) + "]".repeat(levels);
  const object = (levels) => `{"metadata":{"name":"one"},"spec":${nested(levels - 1)}}`;
  const table = `{"columnDefinitions":[{"name":"Name"}],"rows":[{"cells":${nested(100_000)}}]}`;
  const get = (text, form) => readItems(answering(text), nodes, "one", { namespace: undefined, chunkSize: 1, form });
  await expect(get(table, "table")).rejects.toThrow("nested more than 128 levels deep");
  await expect(get(object(129), "objects")).rejects.toThrow("nested more than 128 levels deep");
  expect(stringify(await get(object(128), "objects"))).toContain("name: one");
});
