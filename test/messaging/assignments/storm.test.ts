import { afterEach, expect, test, vi } from "vitest";
import { Knocker } from "../../../src/messaging/assignments/member/knocker.ts";
import { Journal } from "../../../src/messaging/assignments/origin/journal.ts";
import { firstSeeds } from "../../simulation/seeds.ts";
import { weatherStorm } from "./storm.ts";

async function weatherStorms(count) {
  for (const seed of firstSeeds(count)) await weatherStorm(seed);
}

afterEach(() => vi.restoreAllMocks());

test("after a storm of faults each cluster holds exactly what is wanted, and never went back", () => weatherStorms(5));

test("a storm finds members that keep their news to themselves", async () => {
  vi.spyOn(Knocker.prototype, "haveNews").mockImplementation(() => {});
  await expect(weatherStorms(20)).rejects.toThrow("never settled");
});

test("a storm finds an origin that does not remember what it signed", async () => {
  vi.spyOn(Journal.prototype, "remembers").mockImplementation(({ serial }) => serial > 1);
  await expect(weatherStorms(20)).rejects.toThrow(/forgot|never settled/);
});
