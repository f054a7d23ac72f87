import { expect, test } from "vitest";
import { sharedFleet } from "../support/fleet.ts";

const UNKEPT = "No root daemon is keeping these states";

// The tests tell one story, in order.
const fleet = sharedFleet({ eu: { controlPlane: true }, paris: { parent: "eu" } });

const tree = (origin, ...flags) => fleet.cli(["tree", "-k", fleet.controlPlane(origin).kubeconfig, ...flags]);
const untilNote = (origin, note) =>
  expect.poll(async () => (await tree(origin)).stderr, { interval: 1000 }).toMatch(note);

test("it has nothing to add while the daemons run, and does not guess where it finds no Lease", async () => {
  await untilNote("root", /^$/);
  await untilNote("eu", /^$/);
  expect(await tree("root", "--namespace=default")).toMatchObject({
    stdout: expect.stringMatching(/paris +Online/),
    stderr: expect.stringContaining("Cannot tell whether"),
  });
});

test("with the root's daemon killed no cluster is called Online, at the root or below it", async () => {
  await Promise.all(["root", "paris"].map((name) => fleet.daemon(name).stop("SIGKILL")));
  await untilNote("root", `${UNKEPT}: it was last heard from`);
  expect((await tree("root")).stdout).toMatch(/paris +Unknown .*last known as Online/);
  await untilNote("eu", `${UNKEPT}: eu has not reached the root since`);
  expect(JSON.parse((await tree("eu", "paris", "--output=json")).stdout)).toMatchObject([
    { phase: "Unknown", lastPhase: "Online", upkeep: { state: "unkept" } },
  ]);
});

test("a mirror is kept again once the root is back, and until its own daemon stops", async () => {
  await fleet.daemon("root").start();
  await untilNote("eu", /^$/);
  await Promise.all(["root", "eu"].map((name) => fleet.daemon(name).stop()));
  await untilNote("eu", `${UNKEPT}: the daemon of eu`);
});

test("a daemon that starts with no way to the root says so too", async () => {
  fleet.daemon("eu").spawn();
  await untilNote("eu", `${UNKEPT}: eu has not reached the root since`);
  await fleet.daemon("root").start();
  await untilNote("eu", /^$/);
});
