import { expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../src/runtime/clock.ts";
import { Reassembly } from "../../src/tree/membership/reassembly.ts";

const everyTen = (untilSecond) => Array.from({ length: untilSecond / 10 }, (_, index) => index * 10 + 10);

test.for([
  ["nobody comes back", [], 60],
  ["all come back early", [1, 2, 30], 60],
  ["they are still coming back", everyTen(120), 140],
  ["one comes back after a lull", [50, 75], 70],
  ["they never stop coming back", everyTen(900), 600],
])("a new root stops waiting in time when %s", ([, returns, expected]) => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const startMs = systemClock.monotonicMs();
  const ends: number[] = [];
  const context = { clock: systemClock, signal: new AbortController().signal, heartbeatMs: 5000 };
  const reassembly = new Reassembly(context, () => ends.push(Math.round((systemClock.monotonicMs() - startMs) / 1000)));
  for (const second of returns) setTimeout(() => reassembly.noteReturn(), second * 1000);
  vi.advanceTimersByTime((expected - 1) * 1000);
  expect(reassembly.isOver).toBe(false);
  vi.advanceTimersByTime(1_000_000);
  expect({ ends, isOver: reassembly.isOver }).toEqual({ ends: [expected], isOver: true });
});
