import { afterEach, describe, test, vi } from "vitest";
import * as massRemoval from "../../src/delivery/mass-removal.ts";
import { Delivered } from "../../src/delivery/member/delivered.ts";
import { Neighbourhood } from "../../src/delivery/member/neighbourhood.ts";
import { Shedding } from "../../src/delivery/member/shedding.ts";
import { Upkeep } from "../../src/delivery/member/upkeep.ts";
import { expectViolation, testReplay } from "../simulation/deliveries/seeds.ts";

vi.mock("../../src/messaging/content/sealing.ts", async (original) => ({
  ...(await original()),
  ...(await import("../simulation/deliveries/sealing.ts")).unsealed,
}));

// Each test plays seeds until one fails, which on a busy machine takes minutes.
vi.setConfig({ testTimeout: 600_000 });
afterEach(() => vi.restoreAllMocks());

testReplay("churn");

describe("the simulation of deliveries finds", () => {
  test("a stale object when members take no second assignment", async () => {
    vi.spyOn(Delivered.prototype, "receive").mockReturnValue();
    await expectViolation("churn", /^never settled: \S+ has \S+ with .*"wanted"/);
  });

  test("a leftover when members prune nothing", async () => {
    vi.spyOn(Shedding.prototype, "advance").mockResolvedValue(undefined);
    await expectViolation("churn", /^never settled: \S+ still has/);
  });

  test("a hand edit when members repair nothing", async () => {
    const { pass } = Upkeep.prototype;
    vi.spyOn(Upkeep.prototype, "pass").mockImplementation(function (context, mode, ...rest) {
      return pass.call(this, context, mode === "Repair" ? "Report" : mode, ...rest);
    });
    await expectViolation("churn", /^never settled: \S+ (lacks|has .* edited by hand)/);
  });

  test("an unasked removal when a shrunken source needs no person", async () => {
    vi.spyOn(massRemoval, "prunesTooMany").mockReturnValue(false);
    await expectViolation("churn", /^removed unasked, by a revision that nobody had passed/);
  });

  test("an unasked removal when a mistyped selector needs no person", async () => {
    vi.spyOn(massRemoval, "leavesTooMany").mockReturnValue(false);
    await expectViolation("churn", /^removed unasked, while its revision names it/);
  });

  test("a recreated object when a prune ignores the other deliveries", async () => {
    vi.spyOn(Neighbourhood.prototype, "heirOf").mockReturnValue(undefined);
    vi.spyOn(Neighbourhood.prototype, "wants").mockReturnValue(true);
    await expectViolation("churn", /^recreated needlessly/);
  });
});
