import { expect, test } from "vitest";
import { chunks } from "../../src/runtime/collections.ts";
import { MINUTE_MS, Stage } from "../messaging/assignments/stage.ts";
import { weatherStorm } from "../messaging/assignments/storm.ts";
import { firstSeeds } from "../simulation/seeds.ts";

test.for([...chunks(firstSeeds(100).slice(5), 19)].map((seeds) => [seeds[0], seeds.at(-1), seeds]))(
  "after the storms of seeds %i to %i each cluster holds exactly what is wanted",
  async ([, , seeds]) => {
    for (const seed of seeds) await weatherStorm(seed);
  },
);

test("1,000 clusters cost their origin a few writes, and a few calls each, to assign and to retire", async () => {
  const relays = Array.from({ length: 10 }, (_, index) => `relay${index}`);
  const stores = Array.from({ length: 1000 }, (_, index) => `store${index}`);
  const stage = await Stage.start([...relays, ...stores.map((name, index) => `${relays[index % 10]}/${name}`)]);
  const calls = () => stage.crossings.filter(({ by, frame }) => by === "root" && frame.type === "request").length;
  const writes = () => stage.writes.filter((write) => write.startsWith("root "));
  await stage.until(() => stores.every((name) => stage.assigner().contactOf(name) === "InTouch"));
  stage.forgetTraffic();
  for (const name of stores) stage.assign(name, "shop", { site: name });
  await stage.inStep();
  expect(writes()).toEqual(["root journal"]);
  expect(calls()).toBeLessThanOrEqual(2 * stores.length);

  stage.forgetTraffic();
  await stage.outcome(stage.retire("shop", stores));
  expect(stage.site("root").files.get(stage.documents("root", "retired")[0]).length).toBeLessThan(5000);
  await stage.until(() => stage.documents("root", "retired").length === 0);
  expect(stores.flatMap((name) => stage.documents(name, "assignment"))).toEqual([]);
  expect(writes().length).toBeLessThan(20);
  expect(calls()).toBeLessThanOrEqual(2 * stores.length);
});

test("after a day of silence, which outlasts the origin's idea of the member's clock, calls still count", async () => {
  const stage = await Stage.start(["paris", "rome"]);
  stage.assignee("paris").answer((_origin, question) => question);
  await stage.play(24 * 60 * MINUTE_MS);
  expect(await stage.outcome(stage.assigner().ask("paris", "hello"))).toBe("hello");
  stage.assign("rome", "shop", "v1");
  await stage.inStep("root", 5000);
  expect(stage.held("rome")).toEqual({ shop: "v1" });
});
