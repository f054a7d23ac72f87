import { expect, test } from "vitest";
import { auditDeliveries } from "../../hack/chaos/delivery-audit.ts";
import { CANARY } from "../../hack/chaos/layout.ts";
import { report } from "../../hack/chaos/report.ts";

const wrote = (object: string, stamp: number, cluster = "paris") => ({ object, data: { stamp: `${stamp}`, cluster } });
const deleted = (object: string) => ({ object });

const EDITIONS = [
  { delivery: "app", objects: ["app-main", "web", "old"] },
  { delivery: "app", objects: ["app-main"], flaw: "Shrunken" },
  { delivery: "app", objects: ["app-main", "web", "old"], flaw: "Refused" },
  { delivery: "app", objects: ["app-main", "web"] },
];
const first = (cluster?: string) => EDITIONS[0].objects.map((object) => wrote(object, 0, cluster));
const last = (cluster?: string) => [wrote("app-main", 3, cluster), wrote("web", 3, cluster), deleted("old")];

const historyOf = (changes: object, unready = []) => ({ editions: EDITIONS, changes, unready });
const passes = (deliveries: object) =>
  report({ writes: [], arrivals: {}, outages: [], healedInMs: 1, astray: [], memory: {}, deliveries }).passed;

test("a prune, a repaired delete by hand and a bad revision in the canary pass a chaos run", () => {
  const paris = [...first(), { object: "web", isByHand: true }, ...last()];
  const canary = [...first(CANARY), wrote("web", 2, CANARY), ...last(CANARY)];
  expect(passes(historyOf({ paris, [CANARY]: canary }))).toBe(true);
});

test.for([
  ["an object of an earlier revision", "astray", [...last(), wrote("web", 0)]],
  ["an edit that stays", "astray", [...last(), wrote("web", 3, "other")]],
  ["an object that stays deleted", "astray", [...last(), { object: "web", isByHand: true }]],
  ["a leftover", "astray", last().slice(0, -1)],
  ["a recreated object", "removed unasked", [deleted("web"), ...last()]],
  ["a prune by a revision that nobody passed", "removed unasked", [wrote("app-main", 1), deleted("web"), ...last()]],
  ["a bad revision in a later stage", "past the canary", [wrote("web", 2), ...last()]],
])("%s fails a chaos run as %s", ([, breach, later]) => {
  const history = historyOf({ paris: [...first(), ...later] });
  expect(auditDeliveries(history)).toMatchObject([{ breach }]);
  expect(passes(history)).toBe(false);
});

test("a Delivery that does not say that it is ready fails a chaos run", () => {
  expect(passes(historyOf({ paris: [...first(), ...last()] }, ["app"]))).toBe(false);
});
