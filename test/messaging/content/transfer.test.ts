import { expect, test, vi } from "vitest";
import { CACHE } from "../../../src/messaging/content/holdings.ts";
import { RELAYING } from "../../../src/messaging/content/server.ts";
import { CHUNK_BYTES } from "../../../src/messaging/content/stored-content.ts";
import { lower } from "../../tunnel/lowered.ts";
import { incompressible, SimulatedFleet, withoutContentCapability } from "./simulated-fleet.ts";

vi.mock("../../../src/messaging/content/sealing.ts", async (load) =>
  (await import("./off-thread.ts")).tracked(await load()),
);

const KB = 1000;
/** One copy in base64, with its frames and the heartbeats. */
const oneCopy = (bytes: number) => bytes * 1.45;
const storedBy = (fleet, name) => [...fleet.site(name).files.keys()].filter((key) => /^(shelf|chunk)-/.test(key));
const asksOf = (fleet, name) =>
  fleet.sent.filter(({ from, frame }) => from === name && frame.from === name && frame.service === "content");

async function expectToObtain(fleet, cluster, ref, plain, options?) {
  expect((await fleet.finish(fleet.obtain(cluster, ref, options))).equals(plain)).toBe(true);
}

function spoiled(frame) {
  if (frame.type !== "reply" || !frame.body?.includes('"data"')) return frame;
  const data = Buffer.from(JSON.parse(frame.body).data, "base64").reverse().toString("base64");
  return { ...frame, body: JSON.stringify({ data }) };
}

test.for([
  ["the leaf's", "eu", "paris"],
  ["a relay's", "root", "eu"],
])("1 MB arrives though %s link of 8 KB/s is cut every 20 s", async ([, from, to]) => {
  const fleet = await SimulatedFleet.start("eu", "eu/paris");
  const cuts = fleet.thin(from, to, { cutEveryMs: 20_000 });
  // Or else the leaf would find a better parent.
  fleet.network.wire("paris", "root").cutUntilMs = Number.MAX_SAFE_INTEGER;
  const plain = incompressible(1000 * KB);
  const progress = [];
  await expectToObtain(fleet, "paris", (await fleet.offer(plain)).ref, plain, {
    onProgress: ({ bytes }) => progress.push(bytes),
  });
  expect(cuts()).toBeGreaterThanOrEqual(8);
  expect(cuts()).toBeLessThan(14);
  expect(progress).toEqual(progress.toSorted((a, b) => a - b));
});

test("each link carries it once, however many clusters lie behind it and whenever they ask", async () => {
  const leaves = Array.from({ length: 30 }, (_, index) => `leaf-${index}`);
  const fleet = await SimulatedFleet.start(
    "eu",
    "eu/fr",
    ...leaves.map((leaf, at) => `eu/${at % 2 ? "fr/" : ""}${leaf}`),
  );
  fleet.thin("root", "eu", { bytesPerSecond: 32 * KB });
  const plain = incompressible(200 * KB);
  const { ref, load } = await fleet.offer(plain);
  const obtained = [];
  for (const leaf of [...leaves, "fr", "eu"]) {
    obtained.push(fleet.obtain(leaf, ref));
    await fleet.play(500);
  }
  for (const copy of await fleet.finish(Promise.all(obtained))) expect(copy.equals(plain)).toBe(true);
  for (const { name, firstPath } of [...fleet.sites.values()].slice(1)) {
    expect(fleet.bytesSent(firstPath.at(-2), name), name).toBeLessThan(oneCopy(plain.length) + 30 * KB);
  }
  expect(load).toHaveBeenCalledOnce();
});

test("a relay carries only ciphertext, never sees the key, and stores nothing", async () => {
  const fleet = await SimulatedFleet.start("eu", "eu/paris");
  const secret = incompressible(3000);
  const plain = Buffer.concat([secret, Buffer.alloc(500 * KB, "kind: Secret\n")]);
  const { ref, ciphertext } = await fleet.offer(plain);
  await expectToObtain(fleet, "paris", ref, plain);
  const replies = fleet.sent.filter(({ to, frame }) => to === "eu" && frame.type === "reply" && frame.body);
  const carried = Buffer.concat(replies.map(({ frame }) => Buffer.from(JSON.parse(frame.body).data, "base64")));
  expect(carried).toEqual(ciphertext);
  expect(carried.length).toBeLessThan(4 * KB);
  expect(carried.includes(secret.subarray(100, 116))).toBe(false);
  expect(JSON.stringify(fleet.sent)).not.toContain(ref.key);
  expect(storedBy(fleet, "eu")).toEqual([]);
});

test("a relay's cache keeps the latest within its bound, and serves them while the origin is down", async () => {
  lower(CACHE, { bytes: 250 * KB });
  const fleet = await SimulatedFleet.start("eu", "eu/paris", "eu/lyon");
  const plains = ["a", "b", "c"].map((seed) => incompressible(100 * KB, seed));
  const refs = [];
  for (const plain of plains) {
    refs.push((await fleet.offer(plain)).ref);
    await expectToObtain(fleet, "paris", refs.at(-1), plain);
  }
  await fleet.site("root").stop("SIGKILL");
  for (const index of [1, 2]) await expectToObtain(fleet, "lyon", refs[index], plains[index]);
  const latest = {};
  void fleet.obtain("lyon", refs[0], { onProgress: (progress) => Object.assign(latest, progress) });
  await fleet.play(15_000);
  expect(latest).toEqual({ bytes: 0, problem: "eu has no route to root" });
});

test("a relay with no room to fetch for others lets them ask the origin", async () => {
  lower(RELAYING, { bytes: 50 * KB });
  const fleet = await SimulatedFleet.start("eu", "eu/paris");
  const plain = incompressible(100 * KB);
  await expectToObtain(fleet, "paris", (await fleet.offer(plain)).ref, plain);
  expect(asksOf(fleet, "eu")).toEqual([]);
});

test("clusters that share a thin link behind a relay that keeps no content all get it from the origin", async () => {
  withoutContentCapability();
  const leaves = Array.from({ length: 12 }, (_, index) => `leaf-${index}`);
  const fleet = await SimulatedFleet.start("eu", ...leaves.map((leaf) => `eu/${leaf}`));
  for (const leaf of leaves) fleet.network.wire(leaf, "root").cutUntilMs = Number.MAX_SAFE_INTEGER;
  fleet.thin("root", "eu", { cutEveryMs: 20_000 });
  const plain = incompressible(30 * KB);
  const { ref } = await fleet.offer(plain);
  const copies = await fleet.finish(Promise.all(leaves.map((leaf) => fleet.obtain(leaf, ref))));
  expect(copies.map((copy) => copy.equals(plain))).toEqual(leaves.map(() => true));
  expect(asksOf(fleet, "eu")).toEqual([]);
});

test("a relay that has it on its shelf serves it after a restart", async () => {
  const fleet = await SimulatedFleet.start("eu", "eu/paris");
  const plain = incompressible(100 * KB);
  const { ref, withdraw } = await fleet.offer(plain);
  await expectToObtain(fleet, "eu", ref, plain);
  withdraw();
  await fleet.restart("eu");
  await expectToObtain(fleet, "paris", ref, plain);
});

test("a member reads it again after a restart with no link, until it is told to keep only others", async () => {
  const fleet = await SimulatedFleet.start("paris");
  const plains = [incompressible(2.5 * CHUNK_BYTES), Buffer.from("small")];
  const refs = await Promise.all(plains.map(async (plain) => (await fleet.offer(plain)).ref));
  for (const index of [0, 1]) await expectToObtain(fleet, "paris", refs[index], plains[index]);
  await fleet.site("root").stop("SIGKILL");
  await fleet.restart("paris");
  for (const index of [0, 1]) await expectToObtain(fleet, "paris", refs[index], plains[index]);
  await fleet.finish(fleet.site("paris").content.shelf().keepOnly([refs[1]]));
  expect(storedBy(fleet, "paris")).toEqual([`shelf-${refs[1].digest}`, `chunk-${refs[1].digest}-0`]);
});

test("a member that restarts half way, or finds a chunk damaged, fetches only the chunks that it lacks", async () => {
  const fleet = await SimulatedFleet.start("paris");
  fleet.thin("root", "paris", { bytesPerSecond: 200 * KB });
  const plain = incompressible(3 * CHUNK_BYTES - KB);
  const { ref } = await fleet.offer(plain);
  void fleet.obtain("paris", ref);
  await fleet.until(() => fleet.site("paris").files.has(`chunk-${ref.digest}-1`));
  for (const damage of [() => {}, () => fleet.site("paris").files.set(`chunk-${ref.digest}-0`, "{")]) {
    await fleet.restart("paris");
    damage();
    fleet.sent.length = 0;
    await expectToObtain(fleet, "paris", ref, plain);
    expect(fleet.bytesSent("root", "paris")).toBeGreaterThan(CHUNK_BYTES);
    expect(fleet.bytesSent("root", "paris")).toBeLessThan(oneCopy(CHUNK_BYTES));
  }
});

test("it is stored in the end by a store that fails now and then", async () => {
  const fleet = await SimulatedFleet.start("paris");
  const plain = incompressible(2 * CHUNK_BYTES);
  const { ref } = await fleet.offer(plain);
  const { files } = fleet.site("paris");
  files.set = () => expect.fail("the disk is full");
  const problems = new Set();
  const obtained = fleet.obtain("paris", ref, { onProgress: ({ problem }) => problems.add(problem) });
  await fleet.until(() => problems.has("cannot store it: the disk is full"));
  delete files.set;
  expect((await fleet.finish(obtained)).equals(plain)).toBe(true);
  expect(storedBy(fleet, "paris")).toHaveLength(4);
});

test("wrong parts from a relay's own copy are passed over for the origin's, also in the store", async () => {
  const fleet = await SimulatedFleet.start("eu", "eu/fr", "eu/fr/paris", "eu/fr/lyon");
  fleet.alter = (_from, frame) => (frame.from === "eu" ? spoiled(frame) : frame);
  const plain = incompressible(1.5 * CHUNK_BYTES);
  const { ref } = await fleet.offer(plain);
  await expectToObtain(fleet, "paris", ref, plain);
  await fleet.play(5000);
  for (const name of ["root", "eu"]) await fleet.site(name).stop("SIGKILL");
  await fleet.restart("paris");
  await expectToObtain(fleet, "paris", ref, plain);
  await expectToObtain(fleet, "lyon", ref, plain);
});

test("a relay that spoils all that it carries is tried ever more rarely, and the next parent at once", async () => {
  const fleet = await SimulatedFleet.start("eu", "eu/paris");
  fleet.alter = (from, frame) => (from === "eu" ? spoiled(frame) : frame);
  const plain = incompressible(20 * KB);
  const obtained = fleet.obtain("paris", (await fleet.offer(plain)).ref);
  await fleet.play(1_200_000);
  expect(asksOf(fleet, "paris").filter(({ frame }) => JSON.parse(frame.body).first === 0).length).toBeLessThan(12);
  await fleet.site("eu").stop("SIGKILL");
  expect((await fleet.finish(obtained, 30_000)).equals(plain)).toBe(true);
});

test("what the origin does not offer yet is waited for, with the cause, also by the origin itself", async () => {
  const fleet = await SimulatedFleet.start("eu", "eu/paris");
  const plain = Buffer.from("later");
  const { ref, load, withdraw } = await fleet.offer(plain);
  withdraw();
  const problems = {};
  const obtained = ["root", "paris"].map((name) =>
    fleet.obtain(name, ref, { onProgress: ({ problem }) => Object.assign(problems, { [name]: problem }) }),
  );
  await fleet.play(200_000);
  expect(problems).toEqual({ root: "root does not offer it", paris: "root does not offer it" });
  fleet.site("root").content.outlet.offer(ref, load);
  expect(await fleet.finish(Promise.all(obtained), 70_000)).toEqual([plain, plain]);
});

test("a daemon that asked upwards while the origin below it was away turns to it when it is back", async () => {
  const fleet = await SimulatedFleet.start("eu", "eu/paris");
  await fleet.site("paris").stop("SIGKILL");
  await fleet.play(1000);
  const plain = incompressible(20 * KB);
  const { ref, load } = await fleet.offer(plain, "paris");
  const obtained = fleet.obtain("eu", ref, { origin: "paris" });
  await fleet.play(500);
  await fleet.finish(fleet.site("paris").start());
  fleet.site("paris").content.outlet.offer(ref, load);
  expect((await fleet.finish(obtained, 30_000)).equals(plain)).toBe(true);
});

test("a member that gives up stops asking, and so does its relay", async () => {
  const fleet = await SimulatedFleet.start("eu", "eu/paris");
  fleet.thin("root", "eu", { bytesPerSecond: 2 * KB });
  const life = new AbortController();
  const obtained = fleet.obtain("paris", (await fleet.offer(incompressible(500 * KB))).ref, { signal: life.signal });
  await fleet.play(10_000);
  life.abort(new Error("superseded"));
  await expect(fleet.finish(obtained, 1000)).rejects.toThrow("superseded");
  await fleet.play(60_000);
  fleet.sent.length = 0;
  await fleet.play(60_000);
  expect([...asksOf(fleet, "paris"), ...asksOf(fleet, "eu")]).toEqual([]);
});

test.for([
  [{ first: 3 }, "has no part 3"],
  [{ count: 65 }, "count"],
  [{ bytes: 2 ** 40 }, "bytes"],
  [{ digest: "../identity" }, "digest"],
])("an ask with %o is refused, with the cause", async ([change, cause]) => {
  const fleet = await SimulatedFleet.start("paris");
  const { ref } = await fleet.offer(incompressible(10 * KB));
  const ask = { origin: "root", digest: ref.digest, bytes: ref.bytes, first: 0, count: 1, ...change };
  await expect(fleet.finish(fleet.site("paris").tree.requests.call("root", "content", ask))).rejects.toThrow(cause);
});
