import { pino } from "pino";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Ledger } from "../../../src/commands/executor/ledger.ts";
import { bothStores, entriesOf } from "../../state/stores.ts";

const HOUR_MS = 3_600_000;
const SUCCEEDED = { state: "Succeeded", code: 201, body: "made", atMs: 1000 } as const;
const FAILED = { state: "Failed", code: 500, atMs: 1000 } as const;
const CUT_OFF = { unknown: expect.stringContaining("stopped after the write began") };

function grantOf(run, fields = {}) {
  const times = { issuedAtMs: 1, expiresAtMs: 60_000, keepUntilMs: HOUR_MS, joinedByMs: 0 };
  return { run: run.repeat(32), digest: "", attempt: 0, clusters: ["paris"], ...times, ...fields };
}

/** The ledger of a daemon that has just started, on a clock that moves only when it is told to. */
async function start(store, pinTime = async () => {}) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  let nowMs = 0;
  const timers = new Set<{ dueMs: number; callback(): void }>();
  const after = (delayMs, callback) => {
    const timer = { dueMs: nowMs + delayMs, callback };
    timers.add(timer);
    return () => void timers.delete(timer);
  };
  const ledger = await Ledger.open({
    clock: { wallMs: () => nowMs, monotonicMs: () => nowMs, after },
    log: pino({ enabled: false }),
    signal: stop.signal,
    random: Math.random,
    store,
    provenTimeMs: () => nowMs,
    pinTime,
  });
  return Object.assign(ledger, {
    /** Resolves when the sweep is over, which shows in its asking for the next. */
    async sweepAt(timeMs) {
      nowMs = timeMs;
      for (const timer of [...timers]) if (timer.dueMs <= nowMs && timers.delete(timer)) timer.callback();
      await expect.poll(() => timers.size).toBe(1);
    },
    async record(grant, outcome) {
      expect(await ledger.begin("root", grant)).toBeUndefined();
      await ledger.finish("root", grant, outcome);
    },
  });
}

describe.for(bothStores())("a ledger in $kind", ({ emptyStore }) => {
  const grant = grantOf("a");

  test("answers a repeat after a restart, but not for another origin's run of the same ID", async () => {
    const store = await emptyStore();
    await (await start(store)).record(grant, SUCCEEDED);
    const restarted = await start(store);
    expect(await restarted.recall("root", grant)).toEqual(SUCCEEDED);
    expect(await restarted.recall("eu", grant)).toBeUndefined();
    expect(restarted.latestGrantMs("root")).toBe(grant.issuedAtMs);
  });

  test("does not know what became of a write that a crash cut off", async () => {
    const store = await emptyStore();
    await (await start(store)).begin("root", grant);
    expect(await (await start(store)).recall("root", grant)).toEqual(CUT_OFF);
  });

  test("lets only one of two replicas begin a write", async () => {
    const store = await emptyStore();
    const replicas = [await start(store), await start(store)];
    const answers = await Promise.all(replicas.map((ledger) => ledger.begin("root", grant)));
    expect(answers.filter(Boolean)).toEqual([CUT_OFF]);
  });

  test("lets a write begin when only the store's confirmation was lost", async () => {
    const store = await emptyStore();
    const ledger = await start(store);
    const create = store.create.bind(store);
    vi.spyOn(store, "create").mockImplementationOnce(async (name, text) => {
      await create(name, text);
      throw new Error("connection reset");
    });
    await expect(ledger.begin("root", grant)).rejects.toThrow("connection reset");
    expect(await ledger.recall("root", grant)).toBeUndefined();
    expect(await ledger.begin("root", grant)).toBeUndefined();
  });

  test("lets a retry follow a failure, and never a success", async () => {
    const ledger = await start(await emptyStore());
    const attempt = (attempt) => grantOf("a", { attempt });
    await ledger.record(attempt(0), FAILED);
    expect(await ledger.recall("root", attempt(1))).toBeUndefined();
    await ledger.record(attempt(1), SUCCEEDED);
    for (const n of [0, 1, 2]) expect(await ledger.recall("root", attempt(n))).toEqual(SUCCEEDED);
  });

  test("answers from memory while the store will not take the outcome, and stores it later", async () => {
    const store = await emptyStore();
    const ledger = await start(store);
    vi.spyOn(store, "write").mockRejectedValueOnce(new Error("the store is away"));
    await ledger.record(grant, SUCCEEDED);
    expect(await ledger.recall("root", grant)).toEqual(SUCCEEDED);
    await ledger.record(grantOf("b"), FAILED);
    expect(await (await start(store)).recall("root", grant)).toEqual(SUCCEEDED);
  });

  test("keeps a torn entry for ever, and does not take it for a write that never began", async () => {
    const store = await emptyStore();
    await (await start(store)).record(grant, SUCCEEDED);
    const [[name, text]] = Object.entries(await entriesOf(store, "ledger"));
    await store.write(name, text.slice(0, 50));
    const restarted = await start(store);
    await restarted.sweepAt(1000 * HOUR_MS);
    expect(await restarted.recall("root", grant)).toEqual({ unknown: "its ledger entry is unreadable" });
    expect(await store.read(name)).toBe(text.slice(0, 50));
  });

  test("sweeps each entry once its time has passed, and only when that time cannot be turned back", async () => {
    const store = await emptyStore();
    const earlier = await start(store);
    const lasting = grantOf("b", { keepUntilMs: 9 * HOUR_MS });
    await earlier.record(grant, SUCCEEDED);
    await earlier.record(lasting, SUCCEEDED);
    const pinTime = vi.fn(async () => {}).mockRejectedValueOnce(new Error("the store is away"));
    const ledger = await start(store, pinTime);
    const leftAt = async (hours) => {
      await ledger.sweepAt(hours * HOUR_MS);
      return Object.keys(await entriesOf(store, "ledger")).length;
    };
    expect(await leftAt(1)).toBe(2);
    expect(await leftAt(2)).toBe(2);
    expect(await leftAt(3)).toBe(1);
    expect(await ledger.recall("root", lasting)).toEqual(SUCCEEDED);
    expect(await leftAt(10)).toBe(0);
  });
});
