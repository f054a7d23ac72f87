import { randomUUID } from "node:crypto";
import { readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import * as z from "zod";
import { systemClock } from "../../src/runtime/clock.ts";
import { DirectoryStore } from "../../src/state/directory-store.ts";
import { encodeDocument, readOrCreate, UnreadableState } from "../../src/state/document.ts";
import { Saver } from "../../src/state/saver.ts";
import { StoreRefusal } from "../../src/state/store.ts";
import { scratchDir } from "../support/scratch.ts";
import { bothStores, entriesOf } from "./stores.ts";

const format = { version: 1, schema: z.string(), cure: "restore it" };
const whole = encodeDocument(format, "the key");

describe.for(bothStores())("a store in $kind", ({ emptyStore }) => {
  test("gives back the last text written, until it is deleted", async () => {
    const store = await emptyStore();
    expect(await store.read("key")).toBeUndefined();
    for (const text of ["a long first text", "é\u0000🙂", ""]) {
      await store.write("key", text);
      expect(await store.read("key")).toBe(text);
    }
    await store.delete("key");
    await store.delete("key");
    expect(await store.read("key")).toBeUndefined();
  });

  test("lets one of many racing creations win", async () => {
    const store = await emptyStore();
    const texts = ["a", "b", "c", "d", "e", "f"];
    const won = await Promise.all(texts.map((text) => store.create("key", text)));
    expect(texts.filter((_, index) => won[index])).toEqual([await store.read("key")]);
  });

  test("gives racing replicas the same document", async () => {
    const store = await emptyStore();
    const keys = await Promise.all([1, 2, 3, 4].map(() => readOrCreate(store, "key", format, randomUUID)));
    expect(new Set(keys).size).toBe(1);
  });

  test("scans a whole family, over more than a page, and no other", async () => {
    const store = await emptyStore();
    const family = Object.fromEntries(Array.from({ length: 105 }, (_, n) => [`ledger-${n}-0`, `entry ${n}`]));
    for (const [name, text] of Object.entries({ ...family, ledgers: "no", "notices-0": "no" })) {
      await store.create(name, text);
    }
    expect(await entriesOf(store, "ledger")).toEqual(family);
  });

  test.for([
    ["empty", ""],
    ["torn", whole.slice(0, 40)],
    ["altered", whole.replace("the key", "the kex")],
    ["newer", encodeDocument({ ...format, version: 2 }, "the key")],
  ])("never replaces a document that is %s, and says where it is", async ([, text]) => {
    const store = await emptyStore();
    await store.write("key", text);
    const error = await readOrCreate(store, "key", format, () => "a new key").catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UnreadableState);
    expect(error.message).toContain(store.locate("key"));
    expect(await store.read("key")).toBe(text);
  });
});

describe("a state directory", () => {
  test("is private, and holds no draft after a write, a lost race or a crash", async () => {
    const dir = join(scratchDir(), "state");
    const store = await DirectoryStore.open(dir);
    await store.create("key", "first");
    await store.create("key", "second");
    await store.write("key", "third");
    expect(readdirSync(dir)).toEqual(["key.json"]);
    expect([dir, store.locate("key")].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);

    writeFileSync(join(dir, `.draft-${randomUUID()}`), "half of");
    await DirectoryStore.open(dir);
    expect(readdirSync(dir)).toEqual(["key.json"]);
  });

  test("that was removed refuses writes, and is not made anew", async () => {
    const dir = scratchDir();
    const store = await DirectoryStore.open(dir);
    rmSync(dir, { recursive: true });
    await expect(store.create("ledger-1", "begun")).rejects.toThrow(StoreRefusal);
  });
});

test("an entry that the store refuses does not keep the others from being saved", async () => {
  const store = await DirectoryStore.open(scratchDir());
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const runtime = { clock: systemClock, log: pino({ enabled: false }), signal: stop.signal, random: Math.random };
  const saver = new Saver(store, runtime);
  const write = store.write.bind(store);
  const nearlyFull = vi
    .spyOn(store, "write")
    .mockImplementation((name, text) => (text.length > 10 ? Promise.reject(new StoreRefusal()) : write(name, text)));

  saver.save("ledger-1", "too large for the room that is left");
  saver.save("ledger-2", "small");
  await expect(saver.flush()).rejects.toThrow(StoreRefusal);
  expect(await entriesOf(store, "ledger")).toEqual({ "ledger-2": "small" });

  nearlyFull.mockRestore();
  await saver.flush();
  expect(await store.read("ledger-1")).toContain("too large");
});
