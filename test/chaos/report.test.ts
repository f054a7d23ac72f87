import { expect, test } from "vitest";
import { audit } from "../../hack/chaos/audit.ts";
import { Dice } from "../../hack/chaos/dice.ts";
import { planFaults } from "../../hack/chaos/faults.ts";
import { ROOT_MORTAL_FRACTION, SPARED } from "../../hack/chaos/layout.ts";
import { memoryTrend } from "../../hack/chaos/memory.ts";
import { report } from "../../hack/chaos/report.ts";

const MIB = 2 ** 20;
const ran = (write, attempt = 0) => ({ write, attempt, code: 201, body: "ok" });
const killed = (fromMs) => ({ target: "paris", kind: "kill", fromMs });

/** Two writes that went well in paris, and were not meant for austin. */
function findings(change = (_findings) => {}) {
  const writes = [0, 1].map((number) => ({
    number,
    name: `w${number}`,
    object: `o${number}`,
    retries: 0,
    halts: 0,
    selected: ["paris"],
    createdAtMs: 100,
    end: { seenAtMs: 200, results: { paris: { state: "Succeeded", code: 201, body: "ok" } } },
  }));
  const arrivals = { paris: [ran(0), ran(1)], austin: [] };
  const all = { writes, arrivals, outages: [], healedInMs: 1, astray: [], memory: {} };
  change(all);
  return all;
}

const reportAs = (result) => (all) => Object.assign(all.writes[1].end.results.paris, result);

test.for([
  ["a success that never ran", "lost", ({ arrivals }) => arrivals.paris.pop()],
  ["a command that never ends", "lost", ({ writes }) => delete writes[1].end],
  ["a missing result", "lost", ({ writes }) => delete writes[1].end.results.paris],
  ["a second run", "doubled", ({ arrivals }) => arrivals.paris.push(ran(1))],
  ["a write that overtook another", "out of order", ({ arrivals }) => arrivals.paris.reverse()],
  ["a run in another cluster", "not selected", ({ arrivals }) => arrivals.austin.push(ran(0))],
  ["Expired for a write that ran", "untruthful", reportAs({ state: "Expired" })],
  ["another write's answer", "untruthful", reportAs({ body: "other" })],
  ["Unknown from a daemon that never died", "untruthful", reportAs({ state: "Unknown" })],
])("%s fails a chaos run as %s", ([, breach, change]) => {
  expect(audit(findings(change))).toMatchObject([{ breach }]);
  expect(report(findings(change)).passed).toBe(false);
});

/** Both writes are to one object, and the first is a rollout, which the second has superseded. */
const overlapping = () =>
  findings((all) => {
    const [first, second] = all.writes;
    Object.assign(first, { object: second.object, rollout: { batchSize: 1 } });
    first.end.results.paris = { state: "Failed", supersededBy: second.name };
    all.arrivals.paris.shift();
  });

const runLate =
  (attempt, forced?) =>
  ({ writes, arrivals }) => {
    Object.assign(writes[0], { retries: attempt, forced });
    writes[0].end.results.paris = { state: "Succeeded", code: 201, body: "ok", attempt };
    arrivals.paris.push(ran(0, attempt));
  };

function refuseSecond({ writes, arrivals }) {
  arrivals.paris[0].code = 409;
  Object.assign(writes[1].end.results.paris, { state: "Failed", code: 409 });
}

const force = { attempt: 1, after: 1, before: 2 };

test.for([
  ["a superseded wave", [], []],
  ["a wave that runs over a later write", ["undone"], [runLate(0)]],
  ["a retry that runs over a later write", ["undone"], [runLate(1)]],
  ["a forced retry that does so", [], [runLate(1, force)]],
  ["a retry that was forced before the later write", ["undone"], [runLate(1, { ...force, after: 0, before: 1 })]],
  ["a wave that runs after a later write was refused", [], [refuseSecond, runLate(0)]],
  ["superseded by a write that was refused", ["untruthful"], [refuseSecond]],
  [
    "superseded by a write to another object",
    ["untruthful"],
    [({ writes }) => Object.assign(writes[1], { object: "x" })],
  ],
  ["superseded, though it ran", ["untruthful"], [({ arrivals }) => arrivals.paris.unshift(ran(0))]],
  [
    "superseded, though it was forced",
    ["untruthful"],
    [
      ({ writes: [first] }) => {
        Object.assign(first, { retries: 1, forced: force });
        first.end.results.paris.attempt = 1;
      },
    ],
  ],
  [
    "a retry that repeats a success",
    ["doubled"],
    [runLate(1, force), ({ arrivals }) => arrivals.paris.unshift(ran(0))],
  ],
])("the audit of %s finds %j", ([, breaches, changes]) => {
  const all = overlapping();
  for (const change of changes) change(all);
  expect(audit(all).map(({ breach }) => breach)).toEqual(breaches);
  expect(report(all).passed).toBe(breaches.length === 0);
});

test("Unknown is excused only by a kill during the life of the command", () => {
  const unknown = findings(reportAs({ state: "Unknown" }));
  const passes = (outage) => report({ ...unknown, outages: [outage] }).passed;
  const outages = [killed(150), killed(50), killed(250), { ...killed(150), kind: "freeze" }];
  expect(outages.map(passes)).toEqual([true, false, false, false]);
});

test("a run fails if a cluster stays away from home, or if memory keeps rising", () => {
  const withMemory = (liveBytesAt, count = 42) => {
    const log = Array.from({ length: count }, (_, atMs) => ({
      msg: "memory",
      atMs,
      liveBytes: liveBytesAt(atMs),
      residentBytes: 80 * MIB,
    }));
    return report({ ...findings(), memory: { root: memoryTrend(log, 0, count) } });
  };
  expect(withMemory((at) => (at === 40 ? 90 : 20) * MIB).passed).toBe(true);
  expect(withMemory((at) => (20 + at / 10) * MIB).passed).toBe(false);
  expect(withMemory(() => 20 * MIB, 4).text).toContain("too short to judge the memory of root");
  expect(report({ ...findings(), astray: ["paris"] }).passed).toBe(false);
});

test("a seed decides the faults, and none kills a daemon whose memory is being watched", () => {
  const durationMs = 3_600_000;
  const plan = planFaults(new Dice("1"), durationMs);
  expect(plan).toEqual(planFaults(new Dice("1"), durationMs));
  expect(plan).not.toEqual(planFaults(new Dice("2"), durationMs));
  const watched = plan.filter(
    ({ target, atMs }) => SPARED.includes(target) || (target === "root" && atMs > durationMs * ROOT_MORTAL_FRACTION),
  );
  expect(new Set(watched.map(({ kind }) => kind))).toEqual(new Set(["freeze"]));
});
