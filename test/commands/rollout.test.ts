import { expect, test } from "vitest";
import { clusterControllers, RETRY_ANNOTATION } from "../../src/api/cluster-controller.ts";
import { embeddedFleet } from "../support/embedded-fleet.ts";
import { eventually } from "../support/eventually.ts";

const NAMES = Array.from({ length: 20 }, (_, index) => `s${String(index + 1).padStart(2, "0")}`);
const flags = { heartbeatInterval: "500ms" };
const fleet = embeddedFleet(Object.fromEntries(["root", ...NAMES].map((name) => [name, { flags }])));

const rollOut = (url, rollout) => fleet.submit({ clusterSelector: "s*", method: "POST", url, rollout });
const ranIn = (url) =>
  NAMES.flatMap((name) =>
    fleet
      .daemon(name)
      .requests.filter((r) => r.path === url)
      .map(() => name),
  );
const wavesOf = ({ results }) => NAMES.map((name) => results[name].wave);

function until(command, status) {
  return eventually(async () => expect((await command.get()).status).toMatchObject(status));
}

/** Resolves when the origin has surely acted on all that came before. */
async function settle() {
  await (await fleet.submit({ clusterSelector: "s*", method: "POST", url: "/later", whenOffline: "Skip" })).complete();
}

async function switchOff(name) {
  await fleet.daemon(name).stop();
  await eventually(async () => expect(await fleet.plane.kubectl(["get", "ccl", name])).toContain("Offline"));
}

test("waves go by name, and each waits for the one before", async () => {
  let release;
  fleet.daemon("s07").answer = () => new Promise((resolve) => (release = () => resolve(200)));
  const command = await rollOut("/waves", { batchSize: "25%" });
  await until(command, { succeeded: 9, rollout: { wave: 2, waves: 4 } });
  expect(ranIn("/waves")).toEqual(NAMES.slice(0, 10));
  release();
  expect(wavesOf(await command.complete())).toEqual(NAMES.map((_, index) => Math.floor(index / 5) + 1));
});

test("a change that fails in the first wave never reaches the second, blocks no other write, and resumes on retry", async () => {
  fleet.daemon("s02").answer = ({ path }) => (path === "/bad" ? 429 : 200);
  const command = await rollOut("/bad", { batchSize: 3 });
  await until(command, { phase: "Halted", failed: 1, succeeded: 2, pending: 17 });
  await settle();
  expect(ranIn("/bad")).toEqual(["s01", "s02", "s03"]);

  fleet.daemon("s02").answer = undefined;
  const annotations = { [RETRY_ANNOTATION]: "again" };
  await fleet.client.resource(clusterControllers).patch(command.name, { metadata: { annotations } });
  expect((await command.complete()).status).toMatchObject({ phase: "Succeeded", succeeded: 20 });
  expect(ranIn("/bad")).toEqual(["s02", ...NAMES].sort());
});

test("failures within maxFailures do not halt it", async () => {
  for (const name of ["s01", "s09"]) fleet.daemon(name).answer = () => 429;
  const { status } = await (await rollOut("/tolerant", { batchSize: 5, maxFailures: "10%" })).complete();
  expect(status).toMatchObject({ phase: "Failed", succeeded: 18, failed: 2 });
});

test("with 5% offline it finishes for the rest, and those catch up on their return", async () => {
  await switchOff("s01");
  const command = await rollOut("/offline", { batchSize: 5 });
  await until(command, { phase: "Running", succeeded: 19, pending: 1 });
  await fleet.daemon("s01").start();
  expect(wavesOf(await command.complete()).slice(0, 7)).toEqual([5, 1, 1, 1, 1, 1, 2]);
  expect(ranIn("/offline")).toEqual(NAMES);
});

test("a cluster that returns does not catch up while the rollout is halted", async () => {
  await switchOff("s01");
  fleet.daemon("s02").answer = ({ path }) => (path === "/halted" ? 429 : 200);
  const command = await rollOut("/halted", { batchSize: 1 });
  await until(command, { phase: "Halted" });
  await fleet.daemon("s01").start();
  await eventually(async () => expect(await fleet.plane.kubectl(["get", "ccl", "s01"])).toContain("Online"));
  await settle();
  expect(ranIn("/halted")).toEqual(["s02"]);
  await command.delete();
});

test("a change that cuts off the first wave does not reach the second until the budget covers that", async () => {
  const first = ["s01", "s02"];
  for (const name of first) fleet.daemon(name).answer = () => new Promise(() => {});
  const command = await rollOut("/cut", { batchSize: 2 });
  await eventually(() => expect(ranIn("/cut")).toEqual(first));
  await Promise.all(first.map(switchOff));
  const held = expect.objectContaining({ message: expect.stringContaining("s01, s02 went offline without answering") });
  await until(command, { phase: "Running", conditions: expect.arrayContaining([held]) });
  expect(ranIn("/cut")).toEqual(first);
  await command.edit({ rollout: { maxFailures: 2, batchSize: 18 } });
  await until(command, { succeeded: 18, pending: 2 });
  await Promise.all(first.map((name) => fleet.daemon(name).start()));
  await command.complete();
});

test("a pause and its place in the waves survive a restart of the origin", async () => {
  const command = await rollOut("/restart", { batchSize: 8, pauseSeconds: 600 });
  await until(command, { succeeded: 8, rollout: { wave: 1, nextWaveAt: expect.any(String) } });
  await fleet.daemon("root").stop();
  await fleet.daemon("root").start();
  await settle();
  expect(ranIn("/restart")).toEqual(NAMES.slice(0, 8));
  await command.edit({ rollout: { pauseSeconds: 0 } });
  expect(wavesOf(await command.complete())).toEqual(NAMES.map((_, index) => Math.floor(index / 8) + 1));
  expect(ranIn("/restart")).toEqual(NAMES);
});

test.for([0, "0%", "101%", "half"])("a batchSize of %s is refused", async (batchSize) => {
  await expect(rollOut("/x", { batchSize })).rejects.toThrow("must be a number from 1 up, or a percentage");
});
