import { expect } from "vitest";
import { configMaps } from "../../src/api/core.ts";
import { test } from "./fixtures.ts";

const namesOf = (objects) => objects.map(({ metadata }) => metadata.name);
const limitsOf = (proxy) => proxy.requests.map(({ url }) => Number(/limit=(\d+)/.exec(url)?.[1]));

async function fill(maps, count, text = "") {
  const names = Array.from({ length: count }, (_, index) => `m${1000 + index}`);
  await Promise.all(names.map((name) => maps.create({ metadata: { name }, data: { text } })));
  return names;
}

test("a list of large objects comes in small pages", async ({ maps }) => {
  // JSON takes six bytes for each of these, and etcd one.
  const names = await fill(maps, 7, "<".repeat(500_000));
  const pages = [];
  for await (const { items } of maps.pages()) pages.push(namesOf(items));
  expect(pages.flat()).toEqual(names);
  expect(pages.map((page) => page.length)).toEqual([4, 1, 1, 1]);
});

test("pages of small objects grow at once", async ({ maps, client, proxy, namespace }) => {
  const names = await fill(maps, 40);
  expect(namesOf(await client.resource(configMaps, namespace).list())).toEqual(names);
  expect(limitsOf(proxy)).toEqual([32, 256]);
});

test("pages shrink after a time-out, and a dead server costs two waits", async ({ maps, client, proxy, namespace }) => {
  const names = await fill(maps, 20);
  const objects = client.resource(configMaps, namespace);
  proxy.inject("stall-body");
  expect(namesOf(await objects.within({ timeoutMs: 2000 }).list())).toEqual(names);
  expect(limitsOf(proxy)).toEqual([32, 1, 8, 16]);
  proxy.inject("hang", { times: Number.POSITIVE_INFINITY });
  await expect(objects.within({ timeoutMs: 500 }).list()).rejects.toThrow("no answer");
  expect(limitsOf(proxy).slice(4)).toEqual([32, 1]);
});

test("a list whose snapshot expires goes on from where it was", async ({ maps, client, proxy, namespace }) => {
  const names = await fill(maps, 3);
  const pages = client.resource(configMaps, namespace).pages({ limit: 2 });
  const first = (await pages.next()).value;
  await maps.create({ metadata: { name: "new" } });
  // What the API server offers once etcd has compacted: the same place, at the latest revision.
  const token = Buffer.from(JSON.stringify({ v: "meta.k8s.io/v1", rv: -1, start: `${names[1]}\0` }));
  proxy.inject({ status: 410, body: { reason: "Expired", metadata: { continue: token.toString("base64url") } } });
  const second = (await pages.next()).value;
  expect(namesOf([...first.items, ...second.items])).toEqual([...names, "new"]);
  expect(second.resourceVersion).toBe(first.resourceVersion);
});
