import { setImmediate } from "node:timers/promises";
import { afterEach, describe, expect, test, vi } from "vitest";
import { RESULT_STATES } from "../../src/api/result.ts";
import { Ledger } from "../../src/commands/executor/ledger.ts";
import { Marks } from "../../src/commands/executor/marks.ts";
import { chunks } from "../../src/runtime/collections.ts";
import { RouteTable } from "../../src/tree/route-table.ts";
import { simulate } from "./simulate.ts";

// SEED=n plays that one seed and prints its trace. SEEDS=n plays the first n.
const { SEED, SEEDS = "300" } = process.env;
const firstSeeds = (count) => Array.from({ length: count }, (_, index) => index + 1);

async function* play(seeds, print?) {
  for (const seed of seeds) {
    const replay = `replay it with: SEED=${seed} npx vitest run test/simulation`;
    const report = await simulate(seed, print).catch((error) => ({ violation: `crash: ${error.stack}`, seen: [] }));
    yield { ...report, replay };
    // A simulation never waits for real I/O, so the test runner gets its turn here.
    await setImmediate();
  }
}

async function expectNoViolation(seeds, print?) {
  const failures = [];
  for await (const { violation, replay } of play(seeds, print)) if (violation) failures.push(`${violation}; ${replay}`);
  expect(failures).toEqual([]);
}

async function expectViolation(pattern) {
  let found;
  for await (const { violation } of play(firstSeeds(100))) {
    found = violation;
    if (found) break;
  }
  expect(found).toMatch(pattern);
}

if (SEED) {
  test(`seed ${SEED} keeps every promise`, () =>
    expectNoViolation([Number(SEED)], (line) => process.stdout.write(`${line}\n`)));
} else {
  test.for([...chunks(firstSeeds(Number(SEEDS)), 25)].map((seeds) => [seeds[0], seeds.at(-1), seeds]))(
    "seeds %i to %i form no loop, converge, and run each write at most once, in order, never over a later one, with a true result",
    ([, , seeds]) => expectNoViolation(seeds),
  );

  describe("the simulation itself", () => {
    afterEach(() => vi.restoreAllMocks());

    test("a seed replays event for event, and another seed plays differently", async () => {
      const traceOf = async (seed) => {
        const lines = [];
        await simulate(seed, (line) => lines.push(line));
        return lines;
      };
      const first = await traceOf(7);
      expect(await traceOf(8)).not.toEqual(first);
      expect(await traceOf(7)).toEqual(first);
    });

    test("its storms bring about every kind of result, and all that the checks are about", async () => {
      const expected = new Set([
        ...RESULT_STATES,
        "supersession",
        "supersession across origins",
        "a halt",
        "a forced retry",
        "a relist out of order",
        "a transfer that was cut",
      ]);
      const seen = new Set();
      for await (const report of play(firstSeeds(100))) {
        for (const kind of report.seen) seen.add(kind);
        if (seen.size === expected.size) break;
      }
      expect(seen).toEqual(expected);
    });

    test("it finds a stale route when route tables ignore epochs", async () => {
      const { update } = RouteTable.prototype;
      vi.spyOn(RouteTable.prototype, "update").mockImplementation(function (link, announced, withdrawn) {
        const timeless = announced.map((announcement) => ({ ...announcement, epoch: 0 }));
        return update.call(this, link, timeless, withdrawn);
      });
      await expectViolation(/^stale route/);
    });

    test("it finds a write that ran twice when ledgers remember nothing", async () => {
      vi.spyOn(Ledger.prototype, "recall").mockResolvedValue(undefined);
      vi.spyOn(Ledger.prototype, "begin").mockResolvedValue(undefined);
      await expectViolation(/^ran twice/);
    });

    test("it finds a write that undid a later one when clusters forget each object's last write", async () => {
      vi.spyOn(Marks.prototype, "after").mockReturnValue([]);
      await expectViolation(/^undone/);
    });

    test("it finds a write that was wrongly superseded when clusters take all objects for one", async () => {
      const { add } = Marks.prototype;
      vi.spyOn(Marks.prototype, "add").mockImplementation(function ({ write, touches }) {
        add.call(this, { write, touches: touches.map(() => ({ path: "/objects/a" })).concat(touches) });
      });
      await expectViolation(/^wrongly superseded.*unrelated/);
    });
  });
}
