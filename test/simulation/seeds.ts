import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { chunks } from "../../src/runtime/collections.ts";
import { simulate } from "./simulate.ts";

/** `npm test` plays this many, and the long suite goes on from there. */
export const QUICK_SEEDS = 25;

export const firstSeeds = (count) => Array.from({ length: count }, (_, index) => index + 1);

export async function* play(seeds, print?) {
  for (const seed of seeds) {
    const replay = `replay it with: SEED=${seed} npx vitest run test/simulation`;
    const report = await simulate(seed, print).catch((error) => ({ violation: `crash: ${error.stack}`, seen: [] }));
    yield { ...report, replay };
    // A simulation never waits for real I/O, so the test runner gets its turn here.
    await setImmediate();
  }
}

export async function expectNoViolation(seeds, print?) {
  const failures = [];
  for await (const { violation, replay } of play(seeds, print)) if (violation) failures.push(`${violation}; ${replay}`);
  expect(failures).toEqual([]);
}

export function testSeeds(all) {
  test.for([...chunks(all, 25)].map((seeds) => [seeds[0], seeds.at(-1), seeds]))(
    "seeds %i to %i form no loop, converge, and run each write at most once, in order, never over a later one, with a true result",
    ([, , seeds]) => expectNoViolation(seeds),
  );
}
