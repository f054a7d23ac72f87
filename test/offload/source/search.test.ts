import { expect, test } from "vitest";
import { Search } from "../../../src/offload/source/search.ts";

const full = { reason: "no room", mayGrow: true };
const refused = { reason: "not allowed", mayGrow: false };

function after(answers) {
  const search = new Search();
  for (const [node, answer] of Object.entries(answers)) search.refused(node, answer);
  return search;
}

test.for([
  ["the best target is asked first", {}, { node: "a" }],
  ["one that said no is passed over", { a: full }, { node: "b" }],
  ["when all are full, the pod waits in the last", { a: full, b: full }, { node: "b", retryAtMs: 30_000 }],
  ["it does not wait where it was refused", { a: full, b: refused }, { node: "a", retryAtMs: 30_000 }],
  ["when all refuse, it waits nowhere", { a: refused, b: refused }, { node: undefined, retryAtMs: 30_000 }],
])("%s", ([, answers, next]) => expect(after(answers).next(["a", "b"], 0)).toEqual(next));

test("a new target is asked without waiting for the next round", () => {
  const search = after({ a: full });
  search.next(["a"], 0);
  expect(search.next(["a", "b"], 1)).toEqual({ node: "b" });
});

test("the only candidate keeps the pod from round to round", () => {
  const search = after({ a: full });
  search.next(["a"], 0);
  expect(search.next(["a"], 30_000)).toEqual({ node: "a", retryAtMs: 90_000 });
});

test("a new round asks the others, but not the target where the pod has been waiting all along", () => {
  const search = after({ a: full, b: full });
  search.next(["a", "b"], 0);
  expect(search.next(["a", "b"], 30_000)).toEqual({ node: "a" });
  expect([search.reasonOf("a"), search.reasonOf("b")]).toEqual([undefined, "no room"]);
});

test("a change of rank does not take a waiting pod from an autoscaler", () => {
  const search = after({ a: full, b: full });
  search.next(["a", "b"], 0);
  expect(search.next(["b", "a"], 1).node).toBe("b");
  expect(search.next(["a"], 2).node).toBe("a");
});

test("rounds grow from 30 s to five minutes", () => {
  const search = new Search();
  let nowMs = 0;
  const waits = Array.from({ length: 6 }, () => {
    expect(search.next(["a"], nowMs)).toEqual({ node: "a" });
    search.refused("a", refused);
    const waitMs = search.next(["a"], nowMs).retryAtMs - nowMs;
    nowMs += waitMs;
    return waitMs / 1000;
  });
  expect(waits).toEqual([30, 60, 120, 240, 300, 300]);
});
