import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { World } from "../world.ts";
import { churn } from "./churn.ts";
import { Estate } from "./estate.ts";
import { rollouts } from "./rollouts.ts";

export const STORIES = { churn, rollouts };
type Story = keyof typeof STORIES;

const PROMISES = {
  churn: "end in exactly the latest state, remove and recreate nothing unasked, and then write nothing",
  rollouts: "keep to stages, soaks, approvals, batches and windows, and stop each bad revision at the canary",
};

/** `npm test` plays this many of each story, and the long suite goes on from there. */
export const QUICK_SEEDS = 2;
const MOST_SEEDS = 60;

/** Its file must mock sealing.ts with `unsealed`. */
async function play(story: Story, seed: number, print?: (line: string) => void): Promise<World> {
  const world = new World(seed, print);
  await STORIES[story](new Estate(world)).catch((error) => world.violate(`crash: ${error.stack}`));
  // A simulation never waits for real I/O, so the test runner gets its turn here.
  await setImmediate();
  return world;
}

/** For a product that a test has broken. Another promise may be broken first, so it plays on until this one is. */
export async function expectViolation(story: Story, pattern: RegExp): Promise<void> {
  const found: string[] = [];
  for (let seed = 1; seed <= MOST_SEEDS && !pattern.test(found.at(-1) ?? ""); seed++) {
    const { violation } = await play(story, seed);
    if (violation) found.push(violation);
  }
  expect(found).toContainEqual(expect.stringMatching(pattern));
}

export function testReplay(story: Story): void {
  test("a seed replays event for event", async () => {
    const traceOf = async (seed: number) => {
      const lines: string[] = [];
      await play(story, seed, (line) => lines.push(line));
      return lines;
    };
    const first = await traceOf(7);
    expect(first.length).toBeGreaterThan(100);
    expect(await traceOf(7)).toEqual(first);
  });
}

export function testSeeds(story: Story, seeds: number[], print?: (line: string) => void): void {
  test.for(seeds)(`${story}, seed %i: deliveries ${PROMISES[story]}`, async (seed) => {
    const { violation } = await play(story, seed, print);
    const replay = `replay it with: SEED=${seed} npx vitest run test/simulation/deliveries -t ${story}`;
    expect(violation, replay).toBeUndefined();
  });
}
