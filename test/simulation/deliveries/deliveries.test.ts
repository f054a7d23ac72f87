import { vi } from "vitest";
import { firstSeeds } from "../seeds.ts";
import { QUICK_SEEDS, STORIES, testSeeds } from "./seeds.ts";

vi.mock("../../../src/messaging/content/sealing.ts", async (original) => ({
  ...(await original()),
  ...(await import("./sealing.ts")).unsealed,
}));

// SEED=n plays that one seed and prints its trace. SEEDS=n plays the first n.
const { SEED, SEEDS = QUICK_SEEDS } = process.env;

for (const story of Object.keys(STORIES)) {
  if (SEED) testSeeds(story, [Number(SEED)], (line) => process.stdout.write(`${line}\n`));
  else testSeeds(story, firstSeeds(Number(SEEDS)));
}
