import { afterEach, describe, test, vi } from "vitest";
import { Remembered } from "../../src/delivery/origin/memory.ts";
import * as rollout from "../../src/delivery/rollout/advance.ts";
import * as stage from "../../src/delivery/rollout/stage.ts";
import * as windows from "../../src/delivery/rollout/windows.ts";
import { expectViolation, testReplay } from "../simulation/deliveries/seeds.ts";

vi.mock("../../src/messaging/content/sealing.ts", async (original) => ({
  ...(await original()),
  ...(await import("../simulation/deliveries/sealing.ts")).unsealed,
}));

// Each test plays seeds until one fails, which on a busy machine takes minutes.
vi.setConfig({ testTimeout: 600_000 });
afterEach(() => vi.restoreAllMocks());

testReplay("rollouts");

/** Changes what the rollout is told. */
function mislead(change: (circumstances: rollout.Circumstances) => Partial<rollout.Circumstances>): void {
  const { advance } = rollout;
  vi.spyOn(rollout, "advance").mockImplementation((before, told) => advance(before, { ...told, ...change(told) }));
}

describe("the simulation of rollouts finds", () => {
  test.for([
    ["soakSeconds", /^unsoaked/],
    ["approval", /^unapproved/],
    ["batchSize", /^crowded/],
  ])("a cluster that began too early when stages ignore %s", async ([field, violation]) => {
    mislead(({ plan }) => ({ plan: { ...plan, stages: plan.stages.map((one) => ({ ...one, [field]: undefined })) } }));
    await expectViolation("rollouts", violation);
  });

  test("a cluster that began too early when every window is open", async () => {
    vi.spyOn(windows, "openingAt").mockReturnValue({ isOpen: true, changesAtMs: Number.POSITIVE_INFINITY });
    await expectViolation("rollouts", /^untimely/);
  });

  test("an untried revision when an offline canary passes its stage", async () => {
    const { nextStep } = stage;
    vi.spyOn(stage, "nextStep").mockImplementation((one, field) => {
      const next = nextStep(one, field);
      return one.name === "canary" && next.wait?.reason === "Offline" ? { step: "through" } : next;
    });
    await expectViolation("rollouts", /^(untried: canary|escaped)/);
  });

  test("an untried revision when the health of the one before counts", async () => {
    mislead(({ sites, target }) => {
      const report = { revision: target.number, state: "Ready" };
      const isUpdating = (site) => target.number > 1 && (site.report?.state ?? "Progressing") === "Progressing";
      return { sites: sites.map((site) => (isUpdating(site) ? { ...site, report } : site)) };
    });
    await expectViolation("rollouts", /^(untried|escaped)/);
  });

  test("a bad revision that stays when Rollback only halts", async () => {
    mislead(({ plan }) => ({ plan: { ...plan, onFailure: "Halt" } }));
    await expectViolation("rollouts", /^never settled: a bad revision/);
  });

  test("a bad revision that comes back when a restart of the root forgets the rollback", async () => {
    const { read } = Remembered.prototype;
    const started = new WeakSet<Remembered>();
    vi.spyOn(Remembered.prototype, "read").mockImplementation(async function () {
      const memory = await read.call(this);
      if (!started.has(this) && memory.rollout) memory.rollout.stop = undefined;
      started.add(this);
      return memory;
    });
    await expectViolation("rollouts", /^came back/);
  });
});
