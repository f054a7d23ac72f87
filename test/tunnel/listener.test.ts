import { once } from "node:events";
import { connect } from "node:net";
import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import { WebSocket } from "ws";
import { LOOPBACK } from "../../src/playground/ports.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { dialer } from "../../src/tunnel/dial.ts";
import { Listener } from "../../src/tunnel/listener.ts";
import { LIMITS, TIMEOUTS } from "../../src/tunnel/protocol.ts";
import { secureContextOf } from "../../src/tunnel/secure.ts";
import { eventually } from "../support/eventually.ts";
import { lower } from "./lowered.ts";

async function startListener(clock = systemClock) {
  const stopping = new AbortController();
  const { signal } = stopping;
  const warnings: string[] = [];
  const log = pino({ level: "warn" }, { write: (line) => warnings.push(JSON.parse(line).msg) });
  const secureContext = () => secureContextOf();
  const beginTls = vi.fn(secureContext);
  const listener = new Listener(
    { secureContext: beginTls, accept: async () => {} },
    { clock, log, signal, random: Math.random },
  );
  const port = await listener.listen({ host: LOOPBACK, port: 0 });
  onTestFinished(() => {
    stopping.abort();
    listener.close();
  });
  const address = `${LOOPBACK}:${port}`;
  return {
    port,
    warnings,
    beginTls,
    dial: (onAnswer?) => dialer({ secureContext, outerCa: undefined, lifetime: signal })(address, signal, onAnswer),
    /** A WebSocket that never begins TLS. */
    async stall() {
      const webSocket = new WebSocket(`ws://${address}`);
      await once(webSocket, "open");
      return webSocket;
    },
  };
}

test("past the limit of handshakes a dial is told that the parent is busy, until a place is free or stale", async () => {
  lower(LIMITS, { handshakes: 2 });
  let nowMs = 0;
  const { dial, stall, warnings } = await startListener({ ...systemClock, monotonicMs: () => nowMs });
  const [oldest, second] = [await stall(), await stall()];
  await expect(dial()).rejects.toThrow("it is busy (HTTP 503)");
  expect(warnings).toEqual(["refused a connection: too many handshakes in progress"]);

  second.terminate();
  const third = await eventually(stall);
  nowMs += TIMEOUTS.crowdedHandshakeMs + 1;
  await Promise.all([stall(), once(oldest, "close")]);
  expect(third.readyState).toBe(WebSocket.OPEN);
});

test("a crowd is answered at once, and its handshakes start one at a time, with a pause after each", async () => {
  const due: { delayMs: number; ring(): void }[] = [];
  const after = (delayMs, ring) => {
    const timer = { delayMs, ring };
    due.push(timer);
    return () => due.includes(timer) && due.splice(due.indexOf(timer), 1);
  };
  const { dial, beginTls } = await startListener({ ...systemClock, monotonicMs: () => 0, after });
  await Promise.all([1, 2, 3].map(() => new Promise((onAnswer, reject) => dial(onAnswer).catch(reject))));
  expect(beginTls).not.toHaveBeenCalled();
  for (const [index, delayMs] of [0, TIMEOUTS.handshakePaceMs, TIMEOUTS.handshakePaceMs].entries()) {
    expect(due).toMatchObject([{ delayMs }]);
    due[0].ring();
    expect(beginTls).toHaveBeenCalledTimes(index + 1);
  }
  expect(due).toEqual([]);
});

test.for([
  ["sends nothing", ""],
  ["never ends its headers", "GET / HTTP/1.1\r\nHost: a\r\n"],
])("a connection that %s is closed when its time is up", async ([, text]) => {
  lower(TIMEOUTS, { handshakeMs: 300 });
  const socket = connect((await startListener()).port, LOOPBACK);
  socket.write(text);
  expect((await socket.toArray()).join("")).toMatch(/^HTTP\/1.1 408 /);
});

test("a WebSocket that never begins TLS is closed when its time is up", async () => {
  const { stall } = await startListener();
  lower(TIMEOUTS, { handshakeMs: 300 });
  const webSocket = await stall();
  await eventually(() => expect(webSocket.readyState).toBe(WebSocket.CLOSED), { timeoutMs: 10_000 });
});

test("a WebSocket message over the limit ends its connection", async () => {
  const webSocket = await (await startListener()).stall();
  webSocket.send(Buffer.alloc(LIMITS.messageBytes + 1));
  await eventually(() => expect(webSocket.readyState).toBe(WebSocket.CLOSED), { timeoutMs: 10_000 });
});

test("past the limit of links a connection is dropped, and the log says why", async () => {
  lower(LIMITS, { links: 1 });
  const { stall, warnings } = await startListener();
  const first = await stall();
  await expect(stall()).rejects.toThrow(/ECONNRESET|socket hang up/);
  expect(warnings).toEqual(["refused a connection: too many links"]);
  expect(first.readyState).toBe(WebSocket.OPEN);
});
