import { expect, test, vi } from "vitest";
import { ANNOUNCEMENTS_PER_TURN, FrameQueue, MAX_WAITING_BYTES } from "../../src/tree/frame-queue.ts";

const routes = (count: number, withdraw = []) => ({ type: "routes", announce: [...Array(count).keys()], withdraw });

function setUp(handle = (_frame) => {}) {
  const due = new Set<() => void>();
  const clock = {
    monotonicMs: () => 0,
    after(_delayMs, callback) {
      due.add(callback);
      return () => due.delete(callback);
    },
  };
  const handled = [];
  const intake = new FrameQueue({ clock, signal: new AbortController().signal }, (frame, link) => {
    handled.push({ link: link.name, ...frame });
    handle(frame);
  });
  const linkOf = (name: string) => {
    const link = { name, close: vi.fn(() => intake.forget(link)) };
    return link;
  };
  const turn = () => [...due][0]?.();
  const finish = () => {
    while (due.size > 0) turn();
  };
  return { intake, handled, turn, finish, eu: linkOf("eu"), us: linkOf("us") };
}

test("a subtree is taken a few at a time, and holds up only its own link, whose order stays", () => {
  const { intake, handled, turn, finish, eu, us } = setUp();
  intake.take(routes(25, ["gone"]), eu);
  intake.take({ type: "results" }, eu);
  intake.take(routes(1), us);
  expect(handled).toMatchObject([{ link: "us" }]);
  turn();
  expect(handled.map(({ announce }) => announce.length)).toEqual([1, ANNOUNCEMENTS_PER_TURN]);
  finish();
  const fromEu = handled.slice(1);
  expect(fromEu.flatMap(({ announce = [] }) => announce)).toEqual(routes(25).announce);
  expect(fromEu.map(({ withdraw, type }) => withdraw ?? type)).toEqual([[], [], ["gone"], "results"]);
});

test("a frame that is wrong closes its link, and the rest of that link's are dropped", () => {
  const { intake, handled, finish, eu } = setUp(() => expect.fail("forged"));
  intake.take(routes(25), eu);
  finish();
  expect(eu.close.mock.calls).toEqual([["ProtocolError", "forged"]]);
  expect(handled).toHaveLength(1);
});

test("past the limit nothing more waits, and nothing is lost", () => {
  const { intake, handled, eu } = setUp();
  intake.take(routes(20), eu);
  intake.take({ type: "data", bytes: { length: MAX_WAITING_BYTES } }, eu);
  expect(handled.map(({ type }) => type)).toEqual(["routes", "routes", "data"]);
});
