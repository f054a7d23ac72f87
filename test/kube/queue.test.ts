import { pino } from "pino";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ApiError } from "../../src/kube/errors.ts";
import { WorkQueue, type WorkQueueOptions } from "../../src/kube/queue.ts";
import { aborted, type Clock, sleep, systemClock } from "../../src/runtime/clock.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Fake timers charge a millisecond for an immediate that is set from a timer. Here it is free. */
const clock: Clock = {
  ...systemClock,
  after(delayMs, callback) {
    if (delayMs > 0) return systemClock.after(delayMs, callback);
    let cancelled = false;
    queueMicrotask(() => cancelled || callback());
    return () => {
      cancelled = true;
    };
  },
};

/** A queue on virtual time, and its runs as lines such as `a@100`. */
function start({ reconcile, ...options }: Partial<WorkQueueOptions> = {}) {
  const controller = new AbortController();
  const runs: string[] = [];
  const warnings: string[] = [];
  const queue = new WorkQueue({
    name: "test",
    clock,
    log: pino({ level: "warn" }, { write: (line) => warnings.push(line) }),
    signal: controller.signal,
    random: () => 1,
    reconcile: async (key) => {
      runs.push(`${key}@${performance.now()}`);
      await reconcile?.(key);
    },
    ...options,
  });
  return { queue, runs, warnings, controller };
}

const slow = () => sleep(systemClock, 100, new AbortController().signal);

test("keys run in the order in which they were first added, once each", async () => {
  const { queue, runs } = start({ reconcile: slow });
  for (const key of "abacb") queue.add(key);
  expect(queue.depth).toBe(3);
  await vi.runAllTimersAsync();
  expect(runs).toEqual(["a@0", "b@100", "c@200"]);
});

test("a key added while it runs waits for that run, and holds up no other", async () => {
  const { queue, runs } = start({ reconcile: slow, concurrency: 3 });
  queue.add("a");
  await vi.advanceTimersByTimeAsync(10);
  for (const key of "aab") queue.add(key);
  await vi.runAllTimersAsync();
  expect(runs).toEqual(["a@0", "b@10", "a@100"]);
});

test("a full lane holds up only its own keys, which keep their order", async () => {
  const { queue, runs } = start({ reconcile: slow, concurrency: 3, lanes: { of: (key) => key[0], concurrency: 2 } });
  for (const key of ["a1", "a2", "a3", "a4", "a5", "b1"]) queue.add(key);
  await vi.runAllTimersAsync();
  expect(runs).toEqual(["a1@0", "a2@0", "b1@0", "a3@100", "a4@100", "a5@200"]);
});

test("of several delays for a key, the earliest wins", async () => {
  const { queue, runs } = start();
  for (const delayMs of [500, 200, 900]) queue.addAfter("a", delayMs);
  queue.addAfter("never", Number.POSITIVE_INFINITY);
  await vi.runAllTimersAsync();
  expect(runs).toEqual(["a@200"]);
});

test("a failing key backs off, is warned of once, and starts afresh after a success", async () => {
  const fails = [true, true, true, false, true];
  const { queue, runs, warnings } = start({
    reconcile: () => (fails.shift() ? Promise.reject(new Error("no")) : Promise.resolve()),
  });
  for (let round = 0; round < 2; round++) {
    queue.add("a");
    await vi.runAllTimersAsync();
  }
  expect(runs).toEqual(["a@0", "a@200", "a@600", "a@1400", "a@1400", "a@1600"]);
  expect(warnings).toHaveLength(1);
});

test("a conflict is tried again quickly and quietly", async () => {
  const { queue, runs, warnings } = start({
    reconcile: vi.fn().mockRejectedValueOnce(new ApiError(409, "Conflict", "modified")),
  });
  queue.add("a");
  await vi.runAllTimersAsync();
  expect(runs).toEqual(["a@0", "a@10"]);
  expect(warnings).toEqual([]);
});

test("a rate lets a burst through and spaces out the rest", async () => {
  const { queue, runs } = start({ rate: { perSecond: 10, burst: 2 } });
  for (const key of "abcd") queue.add(key);
  await vi.advanceTimersByTimeAsync(5000);
  for (const key of "efg") queue.add(key);
  await vi.runAllTimersAsync();
  expect(runs).toEqual(["a@0", "b@0", "c@100", "d@200", "e@5000", "f@5000", "g@5100"]);
});

test("after the abort nothing starts and no timer is left", async () => {
  const { queue, runs, controller } = start({
    reconcile: () => aborted(controller.signal).then(() => Promise.reject(new Error("aborted"))),
  });
  queue.add("running");
  queue.add("waiting");
  queue.addAfter("delayed", 1000);
  await vi.advanceTimersByTimeAsync(1);
  controller.abort();
  queue.add("late");
  queue.addAfter("late", 1);
  await queue.settled();
  expect(vi.getTimerCount()).toBe(0);
  expect(runs).toEqual(["running@0"]);
});
