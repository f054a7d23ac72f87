import { vi } from "vitest";
import { QUICK_SEEDS, testSeeds } from "../simulation/deliveries/seeds.ts";
import { firstSeeds } from "../simulation/seeds.ts";

vi.mock("../../src/messaging/content/sealing.ts", async (original) => ({
  ...(await original()),
  ...(await import("../simulation/deliveries/sealing.ts")).unsealed,
}));

testSeeds("churn", firstSeeds(20).slice(QUICK_SEEDS));
