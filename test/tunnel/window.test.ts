import { expect, test } from "vitest";
import { LIMITS } from "../../src/tunnel/protocol.ts";
import { Window } from "../../src/tunnel/window.ts";

/** A sender that always has more, on a path whose buffers take everything. */
function saturated() {
  let [nowMs, freeAtMs] = [0, 0];
  const window = new Window({ monotonicMs: () => nowMs });
  const echoesAtMs: number[] = [];
  /** Gives the share of the path's rate that was used, and how long a frame sent at the end would queue. */
  return (seconds: number, { bytesPerSecond, tripMs }) => {
    const endMs = nowMs + seconds * 1000;
    let sent = 0;
    while (nowMs < endMs) {
      for (;;) {
        if (window.takeAsk()) echoesAtMs.push(freeAtMs + tripMs);
        if (!window.admits()) break;
        const bytes = Math.min(window.stepBytes, LIMITS.fragmentBytes);
        window.sent(bytes);
        sent += bytes;
        freeAtMs = Math.max(freeAtMs, nowMs) + (bytes / bytesPerSecond) * 1000;
      }
      nowMs = Math.max(nowMs, echoesAtMs.shift() ?? expect.fail("the window is shut, and no echo is due"));
      window.echoed();
    }
    return { use: sent / (bytesPerSecond * seconds), queueMs: freeAtMs - nowMs };
  };
}

const THIN = { bytesPerSecond: 8000, tripMs: 100 };
const FAST = { bytesPerSecond: 10_000_000, tripMs: 2 };
const SATELLITE = { bytesPerSecond: 5_000_000, tripMs: 700 };

test.for([
  ["thin", THIN],
  ["fast", FAST],
  ["long", SATELLITE],
] as const)("a %s link is soon full, and its queue stays short", ([, path]) => {
  const run = saturated();
  run(6, path);
  const { use, queueMs } = run(120, path);
  expect(use).toBeGreaterThan(0.95);
  expect(queueMs).toBeLessThan(3000);
});

test.for([
  ["thins", { ...THIN, bytesPerSecond: 200_000 }, THIN],
  ["widens", THIN, FAST],
  ["lengthens", FAST, { ...SATELLITE, tripMs: 2000 }],
] as const)("the window follows a link that %s", ([, before, after]) => {
  const run = saturated();
  run(5, before);
  run(90, after);
  const { use, queueMs } = run(60, after);
  expect(use).toBeGreaterThan(0.9);
  expect(queueMs).toBeLessThan(3000 + after.tripMs);
});
