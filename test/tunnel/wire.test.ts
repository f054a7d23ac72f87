import fc from "fast-check";
import { expect, test } from "vitest";
import { type Frame, LIMITS, laneOf } from "../../src/tunnel/protocol.ts";
import { Inbox, Outbox } from "../../src/tunnel/wire.ts";

const request = (body: string): Frame => ({ type: "request", from: "a", to: "b", id: "", hops: 0, service: "s", body });
const requestOf = (bytes: number) => request("x".repeat(bytes - JSON.stringify(request("")).length));
const heartbeat: Frame = { type: "heartbeat" };

function drain(outbox: Outbox) {
  const fragments: Buffer[] = [];
  for (let fragment = outbox.shift(); fragment; fragment = outbox.shift()) fragments.push(fragment);
  return Buffer.concat(fragments);
}

function bytesOf(...frames) {
  const outbox = new Outbox();
  for (const frame of frames) outbox.push(frame);
  return drain(outbox);
}

function admitted() {
  const inbox = new Inbox();
  inbox.frameBytes = LIMITS.frameBytes;
  return inbox;
}

test("frames arrive whole and in their lane's order, however sends interleave and the bytes are cut", () => {
  const text = fc.string({ unit: "binary", maxLength: 8 });
  const frame = fc.oneof(
    text.map((message): Frame => ({ type: "bye", reason: "Left", message })),
    fc.tuple(text, fc.nat(2000)).map(([unit, times]) => request(unit.repeat(times))),
    fc
      .tuple(fc.integer({ min: 1, max: 2 }), fc.integer({ min: -1, max: 1 }))
      .map(([fragments, extra]) => requestOf(fragments * LIMITS.fragmentBytes + extra)),
  );
  const cut = fc.oneof(fc.integer({ min: 1, max: 5 }), fc.integer({ min: 1, max: 40_000 }));
  const property = fc.property(fc.array(fc.tuple(frame, fc.boolean())), fc.array(cut), (sends, cuts) => {
    const outbox = new Outbox();
    const early = sends.flatMap(([sent, writable]) => {
      outbox.push(sent);
      return (writable && outbox.shift()) || [];
    });
    const bytes = Buffer.concat([...early, drain(outbox)]);
    const inbox = admitted();
    let offset = 0;
    const received = [...cuts, bytes.length].flatMap((length) => {
      offset += length;
      return [...inbox.read(bytes.subarray(offset - length, offset))];
    });
    const byLane = (frames: Frame[]) => frames.toSorted((a, b) => laneOf(a) - laneOf(b));
    expect(byLane(received)).toEqual(byLane(sends.map(([sent]) => sent)));
    expect(outbox.bytes).toBe(0);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("frames arrive when their bytes come one at a time", () => {
  const frames = [heartbeat, request("é🌳".repeat(3000))];
  const inbox = admitted();
  expect([...bytesOf(...frames)].flatMap((byte) => [...inbox.read(Buffer.of(byte))])).toEqual(frames);
});

test("a control frame overtakes a large frame that has begun to leave", () => {
  const large = requestOf(5 * LIMITS.fragmentBytes);
  const outbox = new Outbox();
  const inbox = admitted();
  const next = () => [...inbox.read(outbox.shift() ?? expect.fail("the outbox is empty"))];
  outbox.push(large);
  expect(next()).toEqual([]);
  outbox.push(request("later"));
  outbox.push(heartbeat);
  expect(next()).toEqual([heartbeat]);
  expect([...inbox.read(drain(outbox))]).toEqual([large, request("later")]);
});

test("on a paced link smaller frames pass larger ones, and a farewell passes none", () => {
  const [large, medium, small] = [requestOf(200_000), requestOf(20_000), requestOf(200)];
  const farewell: Frame = { type: "bye", reason: "Shutdown", message: "" };
  const outbox = Object.assign(new Outbox(), { paced: true });
  const inbox = admitted();
  const received: Frame[] = [];
  for (const frame of [large, medium, small, farewell]) outbox.push(frame);
  expect(outbox.overtakenSpeakers()).toEqual(new Set(["a"]));
  while (outbox.bytes > 0) received.push(...inbox.read(outbox.shift(4096)));
  expect(received).toEqual([small, medium, large, farewell]);
  expect(outbox.overtakenSpeakers()).toEqual(new Set());
});

test("the frames and fields of a later release are ignored", () => {
  const hello = { type: "hello", version: 7, capabilities: ["teleport"], heartbeatMs: 1000 };
  const bytes = bytesOf({ ...hello, novel: 1 }, { type: "teleport" }, { type: "constructor" }, request("after"));
  expect([...admitted().read(bytes)]).toEqual([hello, request("after")]);
});

test.for([
  ["an unknown lane", Buffer.of(9, 1, 0, 0), /unknown lane 9/],
  ["a short fragment that is not the last", Buffer.of(1, 0, 0, 1), /wrong length/],
  ["a long fragment", Buffer.of(1, 1, 255, 255), /wrong length/],
  ["text that is not JSON", Buffer.of(1, 1, 0, 1, 123), /not a typed JSON object/],
  ["a frame without a type", bytesOf({}), /not a typed JSON object/],
  ["a known frame with a wrong field", bytesOf({ ...request(""), hops: -1 }), /request frame.*hops/],
] as const)("%s is refused", ([, bytes, cause]) => {
  expect(() => [...admitted().read(bytes)]).toThrow(cause);
});

test("a stranger may send only small frames", () => {
  expect([...new Inbox().read(bytesOf(requestOf(LIMITS.smallFrameBytes)))]).toHaveLength(1);
  const larger = bytesOf(requestOf(LIMITS.smallFrameBytes + 1));
  expect(() => [...new Inbox().read(larger)]).toThrow(`over the limit of ${LIMITS.smallFrameBytes} bytes`);
  expect([...admitted().read(larger)]).toHaveLength(1);
});
