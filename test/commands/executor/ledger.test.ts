import { pino } from "pino";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { pruneStoredAnswers } from "../../../src/commands/executor/answer-pruner.ts";
import { Ledger } from "../../../src/commands/executor/ledger.ts";
import { MAX_SPARE_BYTES } from "../../../src/commands/executor/ledger-upkeep.ts";
import { MAX_MARKS, Marks } from "../../../src/commands/executor/marks.ts";
import { digestOf } from "../../../src/runtime/digest.ts";
import { StoreRefusal } from "../../../src/state/store.ts";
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
  const runtime = {
    clock: { wallMs: () => nowMs, monotonicMs: () => nowMs, after },
    log: pino({ enabled: false }),
    signal: stop.signal,
    random: Math.random,
  };
  const ledger = await Ledger.open({ ...runtime, store, provenTimeMs: () => nowMs, pinTime });
  const goTo = (timeMs) => {
    nowMs = timeMs;
    for (const timer of [...timers]) if (timer.dueMs <= nowMs && timers.delete(timer)) timer.callback();
  };
  return Object.assign(ledger, {
    runtime,
    goTo,
    /** Resolves when the sweep is over, which shows in its asking for the next. */
    async sweepAt(timeMs) {
      goTo(timeMs);
      await expect.poll(() => timers.size).toBe(1);
    },
    async record(grant, outcome, imprint?) {
      expect(await ledger.begin("root", grant, imprint)).toBeUndefined();
      await ledger.finish("root", grant, outcome, imprint);
    },
  });
}

const LARGE = { ...SUCCEEDED, body: "x".repeat(200_000) };
const BODILESS = {
  state: "Succeeded",
  code: 201,
  atMs: 1000,
  truncated: true,
  message: expect.stringMatching(/no longer keeps the body/),
};
const FIRST = { seq: 0, issuedAtMs: HOUR_MS };

const nth = (n, fields = {}) => grantOf("a", { run: digestOf(`${n}`).slice(0, 32), issuedAtMs: n, ...fields });
const imprint = (seq, ...paths) => ({
  write: { origin: "root", name: `w${seq}`, seq, issuedAtMs: seq, turn: seq },
  touches: paths.map((path) => ({ path })),
});
const marksOf = ({ marks }) => marks.after(FIRST).map(({ write, touch }) => `${write.name} ${touch.path}`);
const bytesIn = async (store) => Object.values(await entriesOf(store, "ledger")).join("").length;

/** From now on the store refuses every write until this many of its documents are deleted, as a full disk does. */
function fill(store, excess) {
  const [write, remove] = [store.write.bind(store), store.delete.bind(store)];
  const deleted: string[] = [];
  vi.spyOn(store, "delete").mockImplementation((name) => remove(name).then(() => void deleted.push(name)));
  const limit = { excess };
  vi.spyOn(store, "write").mockImplementation(async (name, text) => {
    if (deleted.length < limit.excess) throw new StoreRefusal("no space left on device");
    await write(name, text);
  });
  return limit;
}

describe.for(bothStores())("a ledger in $kind", ({ emptyStore }) => {
  const grant = grantOf("a");

  test("that was emptied is put back, so that after a restart no write runs twice or undoes a later one", async () => {
    const store = await emptyStore();
    const ledger = await start(store);
    await ledger.record(nth(1), SUCCEEDED, imprint(1, "/lost"));
    for (const name of Object.keys(await entriesOf(store, "ledger"))) await store.delete(name);
    await ledger.record(nth(2), SUCCEEDED);
    await ledger.putBack();
    const restarted = await start(store);
    expect(await restarted.recall("root", nth(1))).toMatchObject({ state: "Unknown" });
    expect(await restarted.recall("root", nth(2))).toEqual(SUCCEEDED);
    expect(marksOf(restarted)).toEqual(["w1 /lost"]);
  });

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

  test("keeps what a write planned if it was cut off, and what it did if it ended, also after the sweep", async () => {
    const store = await emptyStore();
    const ledger = await start(store);
    await ledger.begin("root", nth(1), imprint(1, "/cut"));
    await ledger.begin("root", nth(2), imprint(2, "/written", "/refused"));
    await ledger.finish("root", nth(2), FAILED, imprint(2, "/written"));
    const restarted = await start(store);
    expect(marksOf(restarted)).toEqual(["w2 /written", "w1 /cut"]);
    await restarted.sweepAt(2 * HOUR_MS);
    expect(await entriesOf(store, "ledger")).toEqual({});
    expect(marksOf(await start(store))).toEqual(["w2 /written", "w1 /cut"]);
  });

  test.for([
    ["many", (n) => `/${n}`, MAX_MARKS],
    ["long", (n) => [1, 2, 3, 4].map((part) => digestOf(`${n}.${part}`)).join(""), 3000],
  ])("forgets the oldest of too %s names, and remembers that it has", async ([, pathOf, atLeast]) => {
    const store = await emptyStore();
    const { marks } = await start(store);
    const count = MAX_MARKS + 50;
    for (let seq = 1; seq <= count; seq++) marks.add(imprint(seq, pathOf(seq)));
    await marks.save();
    const reopened = (await start(store)).marks;
    const kept = reopened.after(FIRST).length;
    expect(kept).toBeGreaterThanOrEqual(atLeast);
    expect(kept).toBeLessThanOrEqual(MAX_MARKS);
    expect(reopened.isBeyondHorizon({ ...FIRST, seq: count - kept - 1 })).toBe(true);
    expect(reopened.isBeyondHorizon({ ...FIRST, seq: count - kept })).toBe(false);
  });

  test("past its limit takes the bodies of the oldest answers, and keeps their states and marks", async () => {
    const store = await emptyStore();
    const ledger = await start(store);
    for (let n = 1; n <= 50; n++) await ledger.record(nth(n), LARGE, imprint(n, `/${n}`));
    await expect.poll(() => bytesIn(store)).toBeLessThan(MAX_SPARE_BYTES);
    const restarted = await start(store);
    expect(await restarted.recall("root", nth(1))).toEqual(BODILESS);
    expect(await restarted.recall("root", nth(50))).toEqual(LARGE);
    expect(marksOf(restarted)).toHaveLength(50);
  });

  test("past its limit lightens writes that never ended too", async () => {
    const store = await emptyStore();
    const crashed = await start(store);
    const paths = Array.from({ length: 1000 }, (_, n) => `/${n}`.padEnd(250, "x"));
    for (let n = 1; n <= 35; n++) await crashed.begin("root", nth(n), imprint(n, ...paths));
    expect(await bytesIn(store)).toBeGreaterThan(MAX_SPARE_BYTES);
    (await start(store)).goTo(60_000);
    await expect.poll(() => bytesIn(store)).toBeLessThan(MAX_SPARE_BYTES);
    expect(await (await start(store)).recall("root", nth(1))).toEqual(CUT_OFF);
  });

  test("drops the large bodies that the origin has stored, asks a silent origin less often, and then nothing", async () => {
    const store = await emptyStore();
    const earlier = await start(store);
    await earlier.record(nth(1), LARGE);
    await earlier.record(nth(2), LARGE);
    await earlier.record(nth(3), SUCCEEDED);
    const ledger = await start(store);
    const storedAmong = vi.fn().mockRejectedValue(new Error("root does not serve stored"));
    pruneStoredAnswers(ledger, storedAmong, ledger.runtime);
    let nowMs = 0;
    const pass = async (seconds) => {
      for (const endMs = nowMs + seconds * 1000; nowMs < endMs; nowMs += 1000) {
        ledger.goTo(nowMs);
        await new Promise(setImmediate);
      }
    };
    await pass(120);
    expect(storedAmong.mock.calls.length).toBeOneOf([3, 4, 5]);
    expect(storedAmong.mock.lastCall[1]).toHaveLength(2);

    storedAmong.mockImplementation(async (_origin, answers) => answers.filter(({ run }) => run === nth(1).run));
    await pass(300);
    await expect.poll(() => bytesIn(store)).toBeLessThan(210_000);
    expect(await ledger.recall("root", nth(1))).toEqual(BODILESS);
    expect(await ledger.recall("root", nth(2))).toEqual(LARGE);

    await ledger.dropBodies(ledger.largeAnswers());
    storedAmong.mockClear();
    await pass(2400);
    expect(storedAmong).not.toHaveBeenCalled();
  });

  test("frees a full store, and until the time is pinned deletes only what holds no mark", async () => {
    const store = await emptyStore();
    const earlier = await start(store);
    await earlier.record(nth(1), LARGE, imprint(1, "/a"));
    await earlier.record(nth(2), SUCCEEDED, imprint(2, "/b"));
    await earlier.record(nth(3), SUCCEEDED, imprint(3, "/b"));
    fill(store, 1);
    let leftWhenPinned: string[] = [];
    const ledger = await start(store, async () => {
      await store.write("beacon", "now");
      leftWhenPinned = Object.values(await entriesOf(store, "ledger")).map(
        (text) => JSON.parse(text).data.imprint.write.name,
      );
    });
    await ledger.sweepAt(48 * HOUR_MS);
    expect(leftWhenPinned.sort()).toEqual(["w1", "w3"]);
    expect(await entriesOf(store, "ledger")).toEqual({});
    expect(marksOf(await start(store))).toEqual(["w3 /b", "w1 /a"]);
  });

  test("empties a store that takes no write at all, and stores the marks and the time once it does", async () => {
    const store = await emptyStore();
    await (await start(store)).record(nth(1), SUCCEEDED, imprint(1, "/a"));
    const limit = fill(store, 100);
    const ledger = await start(store, () => store.write("beacon", "now"));
    await ledger.sweepAt(48 * HOUR_MS);
    expect(await entriesOf(store, "ledger")).toEqual({});
    limit.excess = 0;
    await ledger.sweepAt(48 * HOUR_MS + 60_000);
    expect(await store.read("beacon")).toBe("now");
    expect(marksOf(await start(store))).toEqual(["w1 /a"]);
  });

  test("with damaged marks takes every earlier write for one that may be superseded", async () => {
    const store = await emptyStore();
    await store.write("marks", '{"vers');
    const marks = await Marks.open(store, { clock: { wallMs: () => 5000 }, log: pino({ enabled: false }) });
    expect([4999, 5000].map((seq) => marks.isBeyondHorizon({ seq, issuedAtMs: 6000 }))).toEqual([true, false]);
  });
});
