import { expect, test } from "vitest";
import { Freshness } from "../../../src/peering/consumer/freshness.ts";
import { systemClock } from "../../../src/runtime/clock.ts";

function daemonAtNoon() {
  const time = { wallMs: Date.parse("2026-01-01T12:00:00Z"), monotonicMs: 0 };
  const freshness = new Freshness({ ...systemClock, wallMs: () => time.wallMs, monotonicMs: () => time.monotonicMs });
  const offer = { resources: {}, namespaces: ["batch"], ttlSeconds: 3600 };
  const leftMs = (generation, status?) =>
    freshness.review([{ metadata: { name: "paris", uid: "1", generation }, spec: { offer }, status }])[0]?.leftMs;
  return { time, leftMs };
}

test("an offer ages as time passes, not as the wall clock jumps, and a refresh makes it new", () => {
  const { time, leftMs } = daemonAtNoon();
  expect(leftMs(1)).toBe(3_601_000);
  time.wallMs += 86_400_000;
  time.monotonicMs += 601_000;
  expect(leftMs(1)).toBe(3_000_000);
  expect(leftMs(2)).toBe(3_601_000);
});

test.for([
  ["Accepted", "11:30", 1_801_000],
  ["Accepted", "08:00", 121_000],
  ["Accepted", "23:00", 3_601_000],
  ["Expired", "11:59", 0],
] as const)(
  "after a restart at noon, one that is %s and was refreshed at %s has %d ms left",
  ([phase, at, expected]) => {
    const status = { phase, observedGeneration: 1, lastUpdateTime: `2026-01-01T${at}:00Z` };
    expect(daemonAtNoon().leftMs(1, status)).toBe(expected);
  },
);
