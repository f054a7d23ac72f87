import { expect, test } from "vitest";
import { failureBudget, waveSize } from "../../../src/api/rollout.ts";
import { nextWave } from "../../../src/commands/origin/waves.ts";

test.for([
  [undefined, 40, 40],
  [3, 40, 3],
  ["3", 40, 3],
  ["10%", 41, 5],
  ["1%", 3, 1],
  ["100%", 7, 7],
])("a batchSize of %s, out of %i, is a wave of %i", ([batchSize, selected, size]) => {
  expect(waveSize({ batchSize }, selected)).toBe(size);
});

test.for([
  [undefined, 0],
  [2, 2],
  ["10%", 4],
  ["1%", 0],
])("a maxFailures of %s, out of 49, allows %i", ([maxFailures, budget]) => {
  expect(failureBudget({ maxFailures }, 49)).toBe(budget);
});

const field = {
  selected: 6,
  failures: 0,
  inFlight: 0,
  silent: 0,
  answered: 0,
  waiting: ["d", "b", "c"],
  isReachable: () => true,
  nowMs: 10_000,
};

test.for([
  ["goes by name", {}, { step: "release", clusters: ["b", "c"] }],
  ["goes on within its budget", { failures: 1 }, { step: "release", clusters: ["b", "c"] }],
  ["halts past it, even in the middle of a wave", { failures: 2, inFlight: 1 }, { step: "halt" }],
  ["waits for the wave before", { inFlight: 1 }, { step: "wait" }],
  ["goes on past one cluster that went silent", { failures: 1, silent: 1 }, { step: "release", clusters: ["b", "c"] }],
  ["goes on while most answer", { silent: 3, answered: 3 }, { step: "release", clusters: ["b", "c"] }],
  ["holds when most went silent", { silent: 2, answered: 1 }, { step: "hold" }],
  ["pauses after it", { endedAtMs: 6000 }, { step: "pause", untilMs: 11_000 }],
  ["goes on after the pause", { endedAtMs: 5000 }, { step: "release", clusters: ["b", "c"] }],
  ["keeps the turn of one that is between parents", { isReachable: (name) => name !== "b" }, { step: "wait" }],
  ["waits when only offline clusters are left", { waiting: [] }, { step: "wait" }],
])("a rollout %s", ([, change, step]) => {
  expect(nextWave({ batchSize: 2, maxFailures: 1, pauseSeconds: 5 }, { ...field, ...change })).toEqual(step);
});
