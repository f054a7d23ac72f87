import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { afterEach, expect, test, vi } from "vitest";
import { KubeClient } from "../../src/kube/client.ts";
import { API_SERVICE, ApiTransport } from "../../src/tree/api-transport.ts";
import { LIMITS } from "../../src/tunnel/protocol.ts";
import { embeddedFleet } from "../support/embedded-fleet.ts";
import { eventually } from "../support/eventually.ts";

const fleet = embeddedFleet({ eu: {}, us: {}, paris: { parent: "eu" }, austin: { parent: "us" } });
afterEach(() => vi.restoreAllMocks());

const streamsOf = (name) => fleet.daemon(name).streams;
const linkBetween = (from, to) => [...fleet.daemon(from).tree.router.links].find((l) => l.peer.member.name === to);
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const dataOf = (spy) => spy.mock.calls.flatMap(([frame]) => (frame.type === "data" ? [frame.bytes] : []));

/** Both ends of a new stream, and who the far end takes the caller to be. */
async function connect(from, to) {
  const accepted = new Promise((resolve) => streamsOf(to).serve("test", (far, caller) => resolve({ far, caller })));
  const near = await streamsOf(from).dial(to, "test");
  return { near, ...(await accepted) };
}

test.for([
  ["root", "paris"],
  ["paris", "root"],
  ["austin", "paris"],
])("a stream from %s to %s carries many windows each way, and each half closes alone", async ([from, to]) => {
  const { near, far, caller } = await connect(from, to);
  expect(caller.name).toBe(from);
  const [question, answer] = [randomBytes(5_000_000), randomBytes(5_000_001)];
  near.end(question);
  const chunks = [];
  await once(
    far.on("data", (chunk) => chunks.push(chunk)),
    "end",
  );
  expect(sha256(Buffer.concat(chunks))).toBe(sha256(question));
  far.end(answer);
  expect(sha256(await buffer(near))).toBe(sha256(answer));
});

test("what was sent before a close can be read after it", async () => {
  const { near, far } = await connect("root", "paris");
  near.end();
  await once(far.resume().end("last words"), "close");
  await (await fleet.submit({ clusterSelector: "paris", url: "/after" })).complete();
  expect(await text(near)).toBe("last words");
});

test("a relay sees only ciphertext", async () => {
  const carried = [vi.spyOn(linkBetween("eu", "paris"), "send"), vi.spyOn(linkBetween("eu", "root"), "send")];
  const { near, far } = await connect("root", "paris");
  const secret = "the password is swordfish. ".repeat(1000);
  far.pipe(far);
  expect(await text(near.end(secret))).toBe(secret);
  for (const spy of carried) {
    const seen = Buffer.concat(dataOf(spy));
    expect(seen.length).toBeGreaterThan(secret.length);
    expect(seen.includes("swordfish")).toBe(false);
  }
});

test("a stalled reader holds a bounded window at the relay, and delays neither a stream nor a command", async () => {
  const [into, outOf] = [vi.spyOn(linkBetween("paris", "eu"), "send"), vi.spyOn(linkBetween("eu", "root"), "send")];
  const total = (spy) => dataOf(spy).reduce((sum, bytes) => sum + bytes.length, 0);
  const stalled = await connect("root", "paris");
  const block = randomBytes(65_536);
  const endless = new Readable({ read: () => endless.push(block) });
  endless.pipe(stalled.far);
  let read = 0;
  await new Promise((resolve) =>
    stalled.near.on("data", (chunk) => {
      read += chunk.length;
      if (read > 10_000_000) resolve(stalled.near.pause());
    }),
  );

  const other = await connect("root", "paris");
  other.near.end();
  other.far.resume().end(randomBytes(20_000_000));
  expect(await buffer(other.near)).toHaveLength(20_000_000);
  const { status } = await (await fleet.submit({ clusterSelector: "paris", url: "/meanwhile" })).complete();
  expect(status.phase).toBe("Succeeded");
  expect(stalled.far.writableNeedDrain).toBe(true);
  expect(total(into) - total(outOf)).toBeLessThan(LIMITS.windowBytes + 4 * LIMITS.dataBytes);
  stalled.near.destroy();
  await expect(once(stalled.far, "close")).rejects.toThrow("the other end closed the stream");
});

test.for([
  ["nowhere", "test", "root has no route to nowhere"],
  ["paris", "nothing", "paris does not serve nothing"],
])("a dial to %s for %s is refused with the cause", async ([cluster, service, cause]) => {
  await expect(streamsOf("austin").dial(cluster, service)).rejects.toThrow(cause);
});

test("a relay cannot answer in place of the cluster that was dialled", async () => {
  const link = linkBetween("root", "eu");
  const send = link.send.bind(link);
  vi.spyOn(link, "send").mockImplementation((frame) => send(frame.type === "open" ? { ...frame, to: "eu" } : frame));
  streamsOf("eu").serve("test", () => {});
  await expect(streamsOf("root").dial("paris", "test")).rejects.toThrow("eu answered in place of paris");
});

test("the Kubernetes client reuses one stream for its requests", async () => {
  const server = createServer((request, response) => response.end(JSON.stringify([request.url, request.headers.who])));
  const accept = vi.fn((socket) => server.emit("connection", socket));
  streamsOf("paris").serve(API_SERVICE, accept);
  const transport = new ApiTransport(streamsOf("root"));
  for (const who of ["one", "two", "three"]) {
    const client = new KubeClient(transport.connection("paris", { who }));
    expect(await client.json({ method: "GET", path: "/version" })).toEqual(["/version", who]);
  }
  expect(accept).toHaveBeenCalledTimes(1);
  transport.destroy();
});

test("one leaf gets only half of its relay's upward streams, and has them again once it closes them", async () => {
  // These never begin their handshake, so they cost little.
  const link = linkBetween("austin", "us");
  const refusals = vi.spyOn(linkBetween("us", "austin"), "send");
  streamsOf("root").serve("test", () => {});
  const ids = Array.from({ length: LIMITS.streamsUp - 100 }, (_, index) => 1_000_001 + 2 * index);
  for (const id of ids) link.send({ type: "open", id, from: "austin", to: "root", service: "test", hops: 1 });
  await expect(streamsOf("austin").dial("root", "test")).rejects.toThrow("austin has its share of the 1024 streams");
  const refused = refusals.mock.calls.filter(([frame]) => frame.type === "reset" && ids.includes(frame.id));
  expect(ids.length - refused.length).toBeLessThanOrEqual(LIMITS.streamsUp / 2);
  (await connect("us", "root")).near.destroy();

  for (const id of ids) link.send({ type: "reset", id, message: "done" });
  await eventually(async () => (await connect("austin", "root")).near.destroy());
});

test("a cut link ends the stream with an error at both ends", async () => {
  const { near, far } = await connect("austin", "paris");
  const endings = Promise.allSettled([buffer(near), buffer(far)]);
  linkBetween("eu", "root").close("LinkClosed", "the cable was cut");
  const broken = { status: "rejected", reason: { message: expect.stringContaining("the cable was cut") } };
  expect(await endings).toMatchObject([broken, broken]);
  await eventually(() => expect(fleet.daemon("root").tree.router.routes.get("paris")).toBeDefined());
});

test("a peer that sends beyond its credit loses its link", async () => {
  const link = linkBetween("austin", "us");
  const sent = vi.spyOn(link, "send");
  const { near } = await connect("austin", "us");
  const { id } = sent.mock.calls.flat().find(({ type }) => type === "open");
  linkBetween("us", "austin").send({ type: "credit", id, bytes: LIMITS.windowBytes });
  near.write(Buffer.alloc(LIMITS.windowBytes));
  await eventually(() => expect(link.ending?.message).toBe("a stream went beyond its credit"));
});
