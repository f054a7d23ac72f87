import { expect } from "vitest";
import { type ConfigMap, configMaps } from "../../src/api/core.ts";
import { Informer, type InformerOptions } from "../../src/kube/informer.ts";
import type { Objects } from "../../src/kube/objects.ts";
import { type FaultProxy, isWatch } from "../support/fault-proxy.ts";
import { log, test } from "./fixtures.ts";

const map = (name: string, n = "1") => ({ metadata: { name }, data: { n } });
const lists = (proxy: FaultProxy) => proxy.requests.filter((request) => !isWatch(request)).length;

/** An informer, and its changes as lines such as `a: 1 > 2`. */
function follow(objects: Objects<ConfigMap>, options: Omit<InformerOptions<ConfigMap, ConfigMap>, "log">) {
  const informer = new Informer(objects, { log, ...options });
  const changes: string[] = [];
  informer.onChange((key, current, previous) =>
    changes.push(`${key.split("/")[1]}: ${previous?.data?.n ?? "-"} > ${current?.data?.n ?? "-"}`),
  );
  return { informer, changes };
}

test("changes arrive in order, whatever another listener throws", async ({ maps, namespace, running }) => {
  await maps.create(map("a"));
  const { informer, changes } = follow(maps, { signal: running });
  informer.onChange(() => expect.unreachable());
  await informer.whenSynced();
  expect(informer.get(`${namespace}/a`)?.metadata).not.toHaveProperty("managedFields");
  await maps.create(map("b"));
  await maps.update(map("a", "2"));
  await maps.delete("b");
  await expect.poll(() => changes).toEqual(["a: - > 1", "b: - > 1", "a: 1 > 2", "b: 1 > -"]);
  expect(informer.keys()).toEqual([`${namespace}/a`]);
});

test("it keeps what it is told to, of the objects that match, however large", async ({ maps, running }) => {
  const keep = (object: ConfigMap) => object.data?.n;
  const informer = new Informer(maps, { log, signal: running, labelSelector: "chosen", keep });
  await informer.whenSynced();
  const text = "日本語".repeat(50_000);
  await maps.create(map("other"));
  await maps.create({ metadata: { name: "a", labels: { chosen: "" } }, data: { n: text } });
  await expect.poll(() => informer.size).toBe(1);
  expect(informer.values()[0] === text).toBe(true);
  await maps.patch("a", { metadata: { labels: null } });
  await expect.poll(() => informer.size).toBe(0);
});

test("it is not synced while its list fails, and waiting ends with the signal", async ({
  client,
  proxy,
  namespace,
}) => {
  proxy.inject({ status: 503 }, { times: Number.POSITIVE_INFINITY });
  const controller = new AbortController();
  const { informer } = follow(client.resource(configMaps, namespace), { signal: controller.signal });
  await expect.poll(() => lists(proxy)).toBeGreaterThan(1);
  expect(informer.synced).toBe(false);
  controller.abort(new Error("shutting down"));
  await expect(informer.whenSynced()).rejects.toThrow("shutting down");
});

test("a watch that runs its time is resumed without a list", async ({ client, proxy, namespace, maps, running }) => {
  const { changes } = follow(client.resource(configMaps, namespace), { signal: running, watchSeconds: 2 });
  await expect.poll(() => proxy.requests.filter(isWatch).length).toBe(2);
  await maps.create(map("a"));
  await expect.poll(() => changes).toEqual(["a: - > 1"]);
  expect(lists(proxy)).toBe(1);
});

const expired = { type: "ERROR", object: { code: 410, reason: "Expired", message: "too old resource version" } };

test.for<[string, (proxy: FaultProxy) => void]>([
  ["is cut", (proxy) => proxy.cut()],
  ["ends cleanly but early", (proxy) => proxy.endStreams()],
  ["ends with 410", (proxy) => proxy.endStreams(expired)],
  ["stays silent", () => {}],
])(
  "after a watch that %s, a new list gives just the differences",
  async ([name, fault], { client, proxy, namespace, maps, running }) => {
    for (const name of ["same", "changed", "deleted"]) await maps.create(map(name));
    const watchSeconds = name === "stays silent" ? 1 : 600;
    const { changes } = follow(client.resource(configMaps, namespace), { signal: running, watchSeconds });
    await expect.poll(() => proxy.streams === 1 && changes.length).toBe(3);
    proxy.inject({ status: 503 }, { times: Number.POSITIVE_INFINITY });
    proxy.silence();
    await maps.update(map("changed", "2"));
    await maps.delete("deleted");
    fault(proxy);
    const before = proxy.requests.length;
    await expect.poll(() => proxy.requests.length).toBeGreaterThan(before);
    expect(proxy.requests.slice(before).filter(isWatch)).toEqual([]);
    proxy.heal();
    await expect.poll(() => changes.slice(3)).toEqual(["deleted: 1 > -", "changed: 1 > 2"]);
  },
);

test("it gets past refusals of its watch", async ({ client, proxy, namespace, maps, running }) => {
  proxy.inject({ status: 410 }, { when: isWatch });
  proxy.inject({ status: 429 }, { when: isWatch });
  const { changes } = follow(client.resource(configMaps, namespace), { signal: running });
  await expect.poll(() => lists(proxy)).toBe(3);
  await maps.create(map("a"));
  await expect.poll(() => changes).toEqual(["a: - > 1"]);
});

test("our own write shows at once, only once, and never after its deletion", async ({ maps, running }) => {
  const { informer, changes } = follow(maps, { signal: running });
  await informer.whenSynced();
  const written = await maps.create(map("a"));
  informer.observe(written);
  expect(changes).toEqual(["a: - > 1"]);
  await maps.delete("a");
  await expect.poll(() => informer.size).toBe(0);
  informer.observe(written);
  expect(changes).toEqual(["a: - > 1", "a: 1 > -"]);
});

test("it follows an API server that restarts on an older etcd", async ({ plane, maps, running }) => {
  await maps.create(map("a"));
  const snapshot = await plane.snapshot();
  const { informer, changes } = follow(maps, { signal: running });
  await informer.whenSynced();
  for (let n = 2; n <= 100; n++) informer.observe(await maps.update(map("a", String(n))));
  informer.observe(await maps.create(map("b")));
  changes.length = 0;

  await plane.restore(snapshot);
  await expect.poll(() => changes).toEqual(["b: 1 > -", "a: 100 > 1"]);
  await maps.update(map("a", "2"));
  await expect.poll(() => changes.at(-1)).toBe("a: 1 > 2");
});
