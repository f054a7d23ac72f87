import { expect, test, vi } from "vitest";
import { incompressible, SimulatedFleet } from "./simulated-fleet.ts";

vi.mock("../../../src/messaging/content/sealing.ts", async (load) =>
  (await import("./off-thread.ts")).tracked(await load()),
);

const answerOf = (seed: string) => incompressible(180_000, seed).toString("base64");
const LARGE = answerOf("");
const asContent = (fleet) => fleet.sent.filter(({ frame }) => frame.type === "results" && frame.content);

async function startWithBrokenLink(from: string, to: string) {
  const fleet = await SimulatedFleet.start("eu", "eu/paris");
  fleet.network.wire("paris", "root").cutUntilMs = Number.MAX_SAFE_INTEGER;
  fleet.answer = () => LARGE;
  fleet.thin(from, to, { cutEveryMs: 20_000 });
  return fleet;
}

async function bodyOf(fleet, status, withinMs = 200_000) {
  await fleet.until(() => status()?.phase === "Succeeded", withinMs);
  return status().results.paris.body;
}

test.for([
  ["the leaf's", "eu", "paris"],
  ["a relay's", "root", "eu"],
])("a large write is echoed whole though %s link of 8 KB/s is cut every 20 s", async ([, from, to]) => {
  const fleet = await startWithBrokenLink(from, to);
  expect((await bodyOf(fleet, fleet.write("echoed", "paris", LARGE))) === LARGE).toBe(true);
  expect(fleet.ran).toHaveLength(1);
});

test("a read whose answer differs each time is not run again while that answer is fetched", async () => {
  const fleet = await startWithBrokenLink("root", "eu");
  fleet.answer = () => answerOf(`${fleet.ran.length}`);
  const body = await bodyOf(fleet, fleet.write("read", "paris", undefined, { method: "GET" }));
  expect(fleet.ran).toHaveLength(2);
  expect(body === fleet.answer("/read")).toBe(true);
});

test("an answer whose sender restarts half way comes again", async () => {
  const fleet = await startWithBrokenLink("eu", "paris");
  const status = fleet.write("write", "paris", "small");
  await fleet.until(() => asContent(fleet).length > 0);
  await fleet.play(15_000);
  await fleet.restart("paris");
  expect((await bodyOf(fleet, status, 400_000)) === LARGE).toBe(true);
  expect(fleet.ran).toHaveLength(1);
});

test("on a link that holds, a large answer goes in its frame", async () => {
  const fleet = await SimulatedFleet.start("paris");
  fleet.answer = () => LARGE;
  fleet.thin("root", "paris");
  expect((await bodyOf(fleet, fleet.write("write", "paris", "small"))) === LARGE).toBe(true);
  expect(asContent(fleet)).toEqual([]);
});

test("content that is no list of answers closes the link, and gives no result", async () => {
  const fleet = await startWithBrokenLink("eu", "paris");
  const { ref } = await fleet.offer(Buffer.from('[{"body":7}]'), "paris");
  fleet.alter = (_from, frame) => (frame.content ? { ...frame, content: ref } : frame);
  const status = fleet.write("write", "paris", "small");
  await expect(fleet.play(60_000)).rejects.toThrow("eu accused paris: a large answer was refused");
  expect(status().pending).toBe(1);
});
