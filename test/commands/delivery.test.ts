import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { clusters, MAX_VALUES_BYTES } from "../../src/api/cluster.ts";
import { findCondition } from "../../src/api/meta.ts";
import { resultSlices } from "../../src/api/result.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { listingOf } from "../../src/tree/membership/fleet.ts";
import { eventually } from "../support/eventually.ts";
import { type Members, sharedFleet } from "../support/fleet.ts";

const MEMBERS: Members = {
  eu: { controlPlane: true, shim: true },
  paris: { parent: "eu", labels: { tier: "edge" } },
  c1: { parent: "eu" },
  "store-1": { parent: "paris", labels: { tier: "edge" } },
  c10: { labels: { tier: "edge" } },
  abc1: {},
  us: {},
  austin: { parent: "us" },
  "store-2": { parent: "us" },
  "store-3": { parent: "us" },
};
const NAMES = Object.keys(MEMBERS).sort();
const EDGE = { matchLabels: { tier: "edge" } };
const WRITE = { method: "POST", url: "/orders" } as const;
const fleet = sharedFleet(MEMBERS);

/** Each cluster, once for every request that its shim has had. */
const reached = () => NAMES.flatMap((name) => fleet.shim(name).requests.map(() => name));
const urlsAt = (name) => fleet.shim(name).requests.map(({ url }) => url);
const verdictOf = (command) => findCondition(command.status?.conditions, "Succeeded");

/** A server that no command may reach. */
async function bystander() {
  const seen = { connections: 0, address: "" };
  const server = createServer((socket) => {
    seen.connections++;
    socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  seen.address = `127.0.0.1:${(server.address() as { port: number }).port}`;
  return seen;
}

describe("a selector", () => {
  test.each([
    [{ clusterSelector: "c1" }, ["c1"]],
    [{ clusterSelector: ", C1 ,," }, ["c1"]],
    [{ clusterSelector: "store-*, !store-2" }, ["store-1", "store-3"]],
    [{ clusterSelector: "eu/*" }, ["c1", "paris"]],
    [{ clusterSelector: "eu/**" }, ["c1", "paris", "store-1"]],
    [{ clusterSelector: "eu/paris/store-1, store-1" }, ["store-1"]],
    [{ clusterLabelSelector: EDGE }, ["c10", "paris", "store-1"]],
    [{ clusterSelector: "c*", clusterLabelSelector: EDGE }, ["c10"]],
  ])("%j reaches exactly %j", async (selector, expected) => {
    const { status, results } = await fleet.command({ ...selector, ...WRITE });
    expect(status).toMatchObject({ phase: "Succeeded", selected: expected.length, succeeded: expected.length });
    expect(Object.keys(results).sort()).toEqual(expected);
    expect(reached()).toEqual(expected);
  });

  test("of * reaches the origin too", async () => {
    const { results } = await fleet.command({ clusterSelector: "*", url: "/version" });
    expect(results.root?.body).toContain("gitVersion");
    expect(reached()).toEqual(NAMES);
  });

  test.each([
    [{ clusterSelector: "" }, "empty"],
    [{ clusterSelector: " , " }, "empty"],
    [{ clusterLabelSelector: { matchLabels: {} } }, "empty"],
    [{ clusterSelector: "!c1" }, "only excludes"],
    [{ clusterSelector: "c\\d+" }, 'write "c[0-9]*"'],
    [{ clusterSelector: ".*" }, 'write "*"'],
  ])("%j is Invalid and runs nowhere", async (selector, cure) => {
    const command = await fleet.command({ ...selector, ...WRITE });
    expect(command.status?.phase).toBe("Invalid");
    expect(verdictOf(command)).toMatchObject({ reason: "InvalidSelector", message: expect.stringContaining(cure) });
    expect(reached()).toEqual([]);
  });

  test("that matches nothing fails with NoMatch", async () => {
    const command = await fleet.command({ clusterSelector: "asia-*", ...WRITE });
    expect([command.status?.phase, verdictOf(command)?.reason]).toEqual(["Failed", "NoMatch"]);
  });

  test("fails for a name or path that is no cluster, and runs on the rest", async () => {
    const { status, results } = await fleet.command({ clusterSelector: "c1, c2, us/paris", ...WRITE });
    const unknown = { state: "Failed", message: "not a known cluster" };
    expect(results).toMatchObject({ c1: { state: "Succeeded" }, c2: unknown, "us/paris": unknown });
    expect(status).toMatchObject({ phase: "Failed", selected: 3, failed: 2 });
    expect(reached()).toEqual(["c1"]);
  });
});

describe("a shim", () => {
  test("gets the method, URL, body and documented headers, and wins over a kubeconfig", async () => {
    fleet.shim("eu").answer({ code: 201, body: "printed ✓" });
    const request = { method: "PUT", url: "/api/v1/a%2Fb?x=1&y=%20", body: '{"text":"é"}' } as const;
    const { status, results } = await fleet.command({ clusterSelector: "eu", ...request });
    expect(results.eu).toMatchObject({ state: "Succeeded", code: 201, body: "printed ✓" });
    const headers = { host: "localhost", "x-destination": "api", "idempotency-key": status?.run?.id };
    expect(fleet.shim("eu").requests).toMatchObject([{ ...request, headers }]);
    expect(fleet.shim("eu").requests[0]?.headers).not.toHaveProperty("authorization");
  });

  test("is told another destination, which fails where there is no shim", async () => {
    const { results } = await fleet.command({ clusterSelector: "root, c1", destination: "printer", url: "/version" });
    expect(fleet.shim("c1").requests).toMatchObject([{ headers: { "x-destination": "printer" } }]);
    expect(results.root).toMatchObject({ state: "Failed", message: expect.stringContaining("--remote-shim-endpoint") });
  });

  test("that redirects is not followed", async () => {
    const other = await bystander();
    fleet.shim("c1").answer({ code: 307, headers: { location: `http://${other.address}/` } });
    fleet.shim("c10").answer({ code: 302, headers: { location: "/elsewhere" } });
    const { results } = await fleet.command({ clusterSelector: "c1, c10", url: "/moved" });
    expect(results).toMatchObject({ c1: { state: "Failed", code: 307 }, c10: { state: "Failed", code: 302 } });
    expect([reached(), other.connections]).toEqual([["c1", "c10"], 0]);
  });

  test("never sees a URL that is not a plain path", async () => {
    const other = await bystander();
    const hosts = ["http://", "//", "/\\", "@"].map((start) => `${start}${other.address}/`);
    for (const url of [...hosts, "/a/../b", "/a/%2e%2e/b", "/a\r\nX-Destination: b", ""]) {
      const command = await fleet.command({ clusterSelector: "root, c1", url });
      expect([url, command.status?.phase, verdictOf(command)?.reason]).toEqual([url, "Invalid", "InvalidRequest"]);
    }
    expect([reached(), other.connections]).toEqual([[], 0]);
  });
});

describe("an edit", () => {
  test.each(["GET", "POST"] as const)("to a %s request runs it again everywhere, even back again", async (method) => {
    const command = await fleet.submit({ clusterSelector: "c1, austin", method, url: "/a" });
    for (const url of ["/b", "/a"]) {
      await command.complete();
      await command.edit({ url });
    }
    await command.complete();
    for (const name of ["c1", "austin"]) expect(urlsAt(name)).toEqual(["/a", "/b", "/a"]);
  });

  test.each(["GET", "POST"] as const)("to anything else never repeats a %s", async (method) => {
    const command = await fleet.submit({ clusterSelector: "c1", method, url: "/once" });
    const first = await command.complete();
    for (const edit of [
      { timeoutSeconds: 7, whenOffline: "Skip", destination: "api" },
      { clusterSelector: "c1, c10" },
      { clusterSelector: "c10" },
      { clusterSelector: "^c1$" },
      { clusterSelector: "c1*" },
    ]) {
      await command.edit(edit);
      await command.complete();
    }
    const { status, results } = await command.get();
    expect(status).toMatchObject({ phase: "Succeeded", selected: 2, run: { id: first.status?.run?.id } });
    expect(results.c1).toEqual(first.results.c1);
    expect(reached()).toEqual(["c1", "c10"]);
  });

  test.each(["GET", "POST"] as const)("that mends a misspelt name clears its failure from a %s", async (method) => {
    for (const name of ["c1", "c10"]) fleet.shim(name).answer({ body: name.padEnd(250_000) });
    const command = await fleet.submit({ clusterSelector: "c1, c10, uss", method, url: "/big" });
    expect((await command.complete()).status).toMatchObject({ phase: "Failed", run: { slices: 1 } });
    await command.edit({ clusterSelector: "c1, c10, us" });
    const { status, results } = await command.complete();
    expect([status?.phase, Object.keys(results).sort()]).toEqual(["Succeeded", ["c1", "c10", "us"]]);
    expect(reached()).toEqual(["c1", "c10", "us"]);
  });
});

test("writes keep their order, and one that waits holds up neither reads nor other clusters", async () => {
  const gate = new AbortController();
  const opened = once(gate.signal, "abort");
  fleet.shim("store-1").answer(({ url }) => (url === "/0" ? opened.then(() => ({})) : {}));
  const urls = ["/0", "/1", "/2", "/3", "/4"];
  const submit = (url, index) =>
    fleet.submit({ clusterSelector: "store-1, austin", method: "POST", url }, { name: `order-${9 - index}` });
  const commands = [await submit("/0", 0)];
  for (let index = 1; index < urls.length; index++) commands.push(await submit(urls[index], index));
  await expect.poll(() => [urlsAt("austin"), urlsAt("store-1")]).toEqual([urls, ["/0"]]);
  await fleet.command({ clusterSelector: "store-1", url: "/read" });
  gate.abort();
  await Promise.all(commands.map((command) => command.complete()));
  expect(urlsAt("store-1")).toEqual(["/0", "/read", ...urls.slice(1)]);
});

describe("large replies", () => {
  const bodyOf = (name) => name.padEnd(200_000, ".");
  const slicesOf = async ({ name }) =>
    (await fleet.client.resource(resultSlices).list()).filter(({ command }) => command === name);

  test("all arrive through ResultSlices, which go with an edit and with the command", async () => {
    for (const name of NAMES) fleet.shim(name).answer(({ url }) => ({ body: url === "/big" ? bodyOf(name) : "ok" }));
    const command = await fleet.submit({ clusterSelector: "*, !root", url: "/big" });
    const { status, results } = await command.complete();
    expect(NAMES.filter((name) => results[name]?.body === bodyOf(name) && !results[name].truncated)).toEqual(NAMES);
    expect(status?.run?.slices).toBeGreaterThan(1);
    expect(await slicesOf(command)).toHaveLength(status?.run?.slices ?? 0);

    await command.edit({ url: "/small" });
    expect((await command.complete()).results.c1?.body).toBe("ok");
    expect(await slicesOf(command)).toHaveLength(0);

    await command.edit({ url: "/big" });
    expect((await command.complete()).status?.run?.slices).toBeGreaterThan(1);
    await command.delete();
    await expect.poll(async () => (await slicesOf(command)).length).toBe(0);
  });

  test("are cut and marked, even where storage makes them six times as long", async () => {
    const bodies = { c1: "x".repeat(2e6), c10: "<".repeat(3e5), us: "😀".repeat(3e5), eu: "\0".repeat(3e5) };
    for (const [name, body] of Object.entries(bodies)) fleet.shim(name).answer({ body });
    const { results } = await fleet.command({ clusterSelector: Object.keys(bodies).join(), ...WRITE });
    for (const [name, whole] of Object.entries(bodies)) {
      const { body = "", ...rest } = results[name] ?? {};
      expect(rest).toMatchObject({ state: "Succeeded", truncated: true });
      expect(body.length > 10_000 && whole.startsWith(body)).toBe(true);
    }
  });
});

describe("a daemon in the middle", () => {
  test("is an origin for its own subtree only", async () => {
    const { results } = await fleet.command({ clusterSelector: "*, us, root", ...WRITE }, { origin: "eu" });
    expect(results).toMatchObject({ us: { state: "Failed" }, root: { message: "not a known cluster" } });
    expect(reached()).toEqual(["c1", "eu", "paris", "store-1"]);
  });

  test("has mirrors that follow label edits in the root, and undo local ones", async () => {
    const client = new KubeClient(loadKubeconfig({ path: fleet.controlPlane("eu").kubeconfig }));
    onTestFinished(() => client.close());
    const mirrors = client.resource(clusters);
    const labelled = { metadata: { labels: { ring: "canary" } } };
    await fleet.client.resource(clusters).patch("c1", labelled);
    await mirrors.patch("paris", labelled);
    await mirrors.delete("store-1");
    await mirrors.create({ metadata: { name: "us", ...labelled.metadata }, spec: { parent: "eu" } });
    await eventually(async () => {
      const rings = (await mirrors.list()).map(({ metadata }) => `${metadata.name}:${metadata.labels?.ring ?? ""}`);
      expect(rings).toEqual(["c1:canary", "eu:", "paris:", "store-1:"]);
    });
    await fleet.command({ clusterLabelSelector: { matchLabels: { ring: "canary" } }, ...WRITE }, { origin: "eu" });
    expect(reached()).toEqual(["c1"]);
  });

  test("sees the values that the root has for its subtree, but for too many, and cannot set its own", async () => {
    const client = new KubeClient(loadKubeconfig({ path: fleet.controlPlane("eu").kubeconfig }));
    onTestFinished(() => client.close());
    const mirrors = client.resource(clusters);
    // Escapes double when a page is signed, so each of these needs a page of its own.
    const values = { db: { port: 5432 }, text: '"'.repeat(130_000) };
    const setValues = (name: string, to: unknown) =>
      fleet.client.resource(clusters).patch(name, { spec: { values: to } });
    await Promise.all([setValues("c1", values), setValues("paris", values)]);
    await setValues("store-1", { text: "x".repeat(MAX_VALUES_BYTES) });
    await mirrors.patch("eu", { spec: { values: { mine: true } } });
    await eventually(async () => {
      expect((await mirrors.list()).map(listingOf)).toMatchObject([
        { name: "c1", values },
        { name: "eu", values: undefined },
        { name: "paris", values },
        { name: "store-1", values: undefined, valuesWithheld: true },
      ]);
    });
    await Promise.all(["c1", "paris", "store-1"].map((name) => setValues(name, null)));
  });
});

describe("a command is not lost", () => {
  test("on an offline cluster: it runs once on its return, unless it says Skip", async () => {
    await fleet.daemon("austin").stop();
    await fleet.untilPhase("Offline", "austin");
    const command = await fleet.submit({ clusterSelector: "austin, c1", ...WRITE });
    await expect.poll(async () => verdictOf(await command.get())?.reason).toBe("WaitingForOffline");
    const skipping = await fleet.command({ clusterSelector: "austin", method: "POST", url: "/x", whenOffline: "Skip" });
    expect(skipping.results.austin?.state).toBe("Skipped");
    await fleet.daemon("austin").start();
    expect((await command.complete()).status).toMatchObject({ phase: "Succeeded", succeeded: 2 });
    expect(reached()).toEqual(["austin", "c1"]);
  });

  test("when it is created while the root is down, and no finished one runs again", async () => {
    await fleet.daemon("root").stop();
    const first = await fleet.submit({ clusterSelector: "store-1", method: "POST", url: "/1" }, { name: "zebra" });
    const second = await fleet.submit({ clusterSelector: "store-1", method: "POST", url: "/2" }, { name: "ant" });
    await fleet.daemon("root").start();
    await Promise.all([first.complete(), second.complete()]);
    expect(urlsAt("store-1")).toEqual(["/1", "/2"]);
    expect(reached()).toEqual(["store-1", "store-1"]);
  });
});
