import { describe, expect, test, vi } from "vitest";
import { footprintOf, imprintOf, mayOverlap } from "../../../src/commands/executor/footprint.ts";
import { MAX_MARKS, Marks } from "../../../src/commands/executor/marks.ts";
import { Claims, objectionTo } from "../../../src/commands/executor/precedence.ts";
import { supersederOf } from "../../../src/commands/supersession.ts";
import { DirectoryStore } from "../../../src/state/directory-store.ts";
import { Dice } from "../../simulation/dice.ts";
import { scratchDir } from "../../support/scratch.ts";

const HOUR_MS = 3_600_000;
const SERVED = {
  ConfigMap: { name: "configmaps", namespaced: true },
  Endpoints: { name: "endpoints", namespaced: true },
  Deployment: { name: "deployments", namespaced: true },
  Mouse: { name: "mice", namespaced: true },
  Namespace: { name: "namespaces", namespaced: false },
  ClusterRole: { name: "clusterroles", namespaced: false },
};
const findKind = async ({ kind }) => SERVED[kind];

const request = (method, url, body?, destination = "api") => ({ destination, method, url, body, timeoutSeconds: 1 });
const object = (apiVersion, kind, name, namespace?, v = 1) => ({ apiVersion, kind, metadata: { name, namespace }, v });
const apply = (...objects) => ({
  manifests: objects.map((each) => JSON.stringify(each)),
  namespace: "shop",
  forceConflicts: false,
  dryRun: false,
  timeoutSeconds: 1,
});
const map = (name, namespace?, v?) => object("v1", "ConfigMap", name, namespace, v);
const role = (name, namespace?, v?) => object("rbac.authorization.k8s.io/v1", "ClusterRole", name, namespace, v);
const MAPS = "/api/v1/namespaces/shop/configmaps";
const ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const SHOP = object("v1", "Namespace", "shop");
const WEB = apply(object("apps/v1", "Deployment", "web"));
const MOUSE = apply(object("zoo.example/v1", "Mouse", "a"));

const empty = DirectoryStore.peek(scratchDir("marks"));
const noMarks = () => Marks.open(empty, {});
const planOf = (command, seq, more = {}) => ({
  write: { origin: "root", name: `w${seq}`, seq, issuedAtMs: seq, turn: seq, ...more },
  touches: footprintOf(command),
});

async function objection(older, later, find = findKind) {
  const marks = await noMarks();
  marks.add(planOf(later, 2));
  return objectionTo(planOf(older, 1), marks, find);
}

// biome-ignore format: a table
describe("whichever of two writes is the older", () => {
  test.for([
    ["two versions of a manifest", apply(map("a")), apply(map("b"), map("a", undefined, 2))],
    ["the default namespace, and the same by name", apply(map("a")), apply(map("a", "shop", 2))],
    ["a manifest and a URL", apply(map("a")), request("PATCH", `${MAPS}/a?fieldManager=x`)],
    ["two API versions", MOUSE, apply(object("zoo.example/v2", "Mouse", "a"))],
    ["an irregular plural", MOUSE, request("PUT", "/apis/zoo.example/v2/namespaces/shop/mice/a")],
    ["a kind that is its own plural", apply(object("v1", "Endpoints", "a")), request("PUT", "/api/v1/namespaces/shop/endpoints/a")],
    ["a subresource", WEB, request("PATCH", "/apis/apps/v1/namespaces/shop/deployments/web/scale")],
    ["a Namespace's subresource", apply(SHOP), request("PUT", "/api/v1/namespaces/shop/finalize")],
    ["a POST of JSON", apply(map("a")), request("POST", MAPS, '{"metadata":{"name":"a","generateName":"b"}}')],
    ["a POST of YAML", apply(map("a")), request("POST", `${MAPS}/`, "---\nmetadata:\n  name: a\n")],
    ["a POST of a Namespace", apply(SHOP), request("POST", "/api/v1/namespaces", "metadata: {name: shop}")],
    ["a cluster-scoped kind under two namespaces", apply(role("a", "x")), apply(role("a", "y"))],
    ["percent-encoding", apply(role("system:é", "x")), request("DELETE", `${ROLES}/system%3A%C3%A9`)],
    ["a collection's DELETE", apply(map("a")), request("DELETE", `${MAPS}?labelSelector=x`)],
    ["a Namespace's DELETE", WEB, request("DELETE", "/api/v1/namespaces/shop")],
    ["a CRD's DELETE", MOUSE, request("DELETE", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/mice.zoo.example")],
    ["an Event in either group", request("PUT", "/api/v1/namespaces/a/events/e"), request("PUT", "/apis/events.k8s.io/v1/namespaces/a/events/e")],
    ["a DELETE whose body overrides its dryRun", apply(map("a")), request("DELETE", `${MAPS}/a?dryRun=All`, "{}")],
    ["a path with two queries", request("POST", "/price?v=1", "", "till"), request("PUT", "/price?v=2", "", "till")],
    ["a very long path", request("POST", `/${"a".repeat(5000)}`), request("POST", `/${"a".repeat(5000)}`)],
  ])("it is superseded: %s", async ([, a, b]) => {
    for (const message of [await objection(a, b), await objection(b, a)]) {
      expect(supersederOf({ state: "Failed", message })).toBe("w2");
    }
  });

  test.for([
    ["two names", apply(map("a")), apply(map("b"))],
    ["two namespaces", apply(map("a")), apply(map("a", "other"))],
    ["two kinds", apply(map("a")), request("PUT", "/api/v1/namespaces/shop/secrets/a")],
    ["two groups", WEB, request("PUT", "/apis/other.example/v1/namespaces/shop/deployments/web")],
    ["the same Namespace in two applications", apply(SHOP, map("a")), apply(SHOP, map("b"))],
    ["the same Namespace with its keys in another order", apply(SHOP), apply({ v: 1, metadata: SHOP.metadata, ...SHOP })],
    ["a ServiceAccount and a token for it", request("PUT", "/api/v1/namespaces/a/serviceaccounts/s"), request("POST", "/api/v1/namespaces/a/serviceaccounts/s/token")],
    ["a Namespace's labels and its contents", apply(map("a")), request("PATCH", "/api/v1/namespaces/shop")],
    ["another Namespace's DELETE", apply(map("a")), request("DELETE", "/api/v1/namespaces/other")],
    ["a Namespace's DELETE and a cluster-scoped kind that names it", apply(role("a", "shop")), request("DELETE", "/api/v1/namespaces/shop")],
    ["another collection's DELETE", WEB, request("DELETE", MAPS)],
    ["two POSTs to a collection", request("POST", MAPS, "metadata: {name: a}"), request("POST", MAPS, "metadata: {name: b}")],
    ["generated names", request("POST", MAPS, "metadata: {generateName: a}"), request("POST", MAPS, "metadata: {generateName: a}")],
    ["bodies that are no objects", request("POST", MAPS, "{]"), request("POST", MAPS, "*a")],
    ["a dry run", apply(map("a")), { ...apply(map("a", undefined, 2)), dryRun: true }],
    ["a dry run by URL", apply(map("a")), request("PATCH", `${MAPS}/a?x=1&dryRun=All`)],
    ["a dry run by a DELETE's body", apply(map("a")), request("DELETE", `${MAPS}/a`, '{"dryRun":["All"]}')],
    ["a Service and its proxy", request("PUT", "/api/v1/namespaces/a/services/s"), request("POST", "/api/v1/namespaces/a/services/s/proxy/x")],
    ["two destinations", request("PUT", `${MAPS}/a`), request("PUT", `${MAPS}/a`, "", "till")],
    ["long paths that end differently", request("POST", `/${"a".repeat(5000)}1`), request("POST", `/${"a".repeat(5000)}2`)],
  ])("it runs: %s", async ([, a, b]) => {
    expect([await objection(a, b), await objection(b, a)]).toEqual([undefined, undefined]);
  });
});

describe("what a write marks", () => {
  const marked = (command, answer) => imprintOf(command, footprintOf(command), answer).map(({ name }) => name);

  test.for([
    ["PATCH", "Succeeded", 200, ["a"]],
    ["PATCH", "Unknown", undefined, ["a"]],
    ["DELETE", "Failed", 404, ["a"]],
    ["PATCH", "Failed", 404, []],
    ["DELETE", "Failed", 403, []],
    ["PUT", "Failed", 409, []],
    ["PUT", "Failed", undefined, []],
  ])("a %s that is %s with %s marks %j", ([method, state, code, names]) => {
    expect(marked(request(method, `${MAPS}/a`), { state, code, body: '{"details":{"name":"a"}}' })).toEqual(names);
  });

  test("a DELETE of a mistyped URL marks nothing, and one by label marks what it deleted, if that is known", () => {
    expect(marked(request("DELETE", `${MAPS}/a`), { state: "Failed", code: 404, body: '{"details":{}}' })).toEqual([]);
    const byLabel = request("DELETE", `${MAPS}?labelSelector=team`);
    const body = JSON.stringify({ items: [map("a"), map("b")] });
    expect(marked(byLabel, { state: "Succeeded", body })).toEqual(["a", "b"]);
    expect(marked(byLabel, { state: "Succeeded", body: '{"items":[]}' })).toEqual([]);
    expect(marked(byLabel, { state: "Succeeded", body: body.slice(0, 30) })).toEqual([undefined]);
    expect(marked(request("DELETE", MAPS), { state: "Succeeded", body })).toEqual([undefined]);
  });

  test("manifests mark all but what was refused or never sent, and what a cut answer leaves out", () => {
    const outcomes = ["Created", "Configured", "Unchanged", "Unknown", "Failed", "Skipped"];
    const command = apply(...outcomes.map((name) => map(name)), role("refused", "x"));
    const objects = [
      ...outcomes.map((name) => ({ apiVersion: "v1", kind: "ConfigMap", namespace: "shop", name, outcome: name })),
      { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", name: "refused", outcome: "Failed" },
    ];
    expect(marked(command, { objects })).toEqual(outcomes.slice(0, 4));
    expect(marked(command, { objects: objects.slice(3, 6), truncated: true })).toEqual([
      ...outcomes.slice(0, 4),
      "refused",
    ]);
  });

  test("a generated name is taken from the answer, and is in its collection even if that is withheld", async () => {
    const post = request("POST", MAPS, "metadata: {generateName: a-}");
    expect(marked(post, { state: "Succeeded", body: '{"metadata":{"name":"a-x"}}' })).toEqual(["a-x"]);
    expect(await objection(request("DELETE", MAPS), post)).toContain("a later write to configmaps shop/a-*");
    expect(await objection(post, request("DELETE", MAPS))).toBeUndefined();
  });
});

test("discovery is asked only about a likely overlap, and its failure stops the write", async () => {
  const down = vi.fn().mockRejectedValue(new Error("it is away"));
  expect(await objection(apply(map("a")), apply(map("b")), down)).toBeUndefined();
  expect(await objection(request("PUT", `${MAPS}/a`), request("PUT", `${MAPS}/a`), down)).toMatch(/^superseded/);
  expect(down).not.toHaveBeenCalled();
  expect(await objection(apply(map("a")), request("PUT", `${MAPS}/a`), down)).toMatch(/^not run.* w2, .*it is away$/);
});

test("a mark from a clock that was put right counts only against writes from that clock, and gives way", async () => {
  const put = request("PUT", "/a");
  const ahead = planOf(put, 100 * HOUR_MS, { turn: 1, name: "ahead" });
  const marks = await noMarks();
  marks.add(ahead);
  expect(await objectionTo(planOf(put, 99 * HOUR_MS, { issuedAtMs: 10 }), marks, findKind)).toContain("by ahead");
  expect(await objectionTo(planOf(put, 10), marks, findKind)).toBeUndefined();
  marks.add(planOf(put, 10));
  marks.add(ahead);
  expect(await objectionTo(planOf(put, 9), marks, findKind)).toContain("by w10");
});

test("a write from before what is remembered is told of retry --force, unless it is a dry run", async () => {
  const marks = await noMarks();
  for (let seq = 2; seq < 1.2 * MAX_MARKS; seq++) marks.add(planOf(request("PUT", `/${seq}`), seq));
  expect(await objectionTo(planOf(request("PUT", "/2"), 1), marks, findKind)).toContain("retry --force runs it");
  expect(await objectionTo(planOf(request("PUT", "/2?dryRun=All"), 1), marks, findKind)).toBeUndefined();
});

test("a claim waits for those that overlap it, and for no other", async () => {
  const claims = new Claims();
  const take = (url) => claims.take(footprintOf(request("PUT", url)));
  const release = await take("/a");
  const granted = vi.fn();
  const waiting = take("/a").then(granted);
  await take("/b");
  await new Promise(setImmediate);
  expect(granted).not.toHaveBeenCalled();
  release();
  await waiting;
});

test("in any order of arrival each object ends as the latest write that ran left it, also after a restart", async () => {
  for (let seed = 1; seed <= 200; seed++) {
    const dice = new Dice(seed);
    const [marks, restarted] = [await noMarks(), await noMarks()];
    const [stored, latest] = [new Map(), new Map()];
    const shuffled = (list) =>
      list
        .map((item) => [dice.random(), item])
        .sort(([a], [b]) => a - b)
        .map(([, item]) => item);
    const ran = [];
    for (const [turn, seq] of shuffled([1, 2, 3, 4, 5, 6, 7, 8]).entries()) {
      const names = shuffled(["a", "b", "c", "d"]).slice(0, dice.between(1, 2));
      const [command, value, changed] = dice.pick([
        ...[1, 2].map((v) => [apply(...names.map((name) => map(name, undefined, v))), v, names]),
        [request("PATCH", `${MAPS}/${names[0]}`), `patch ${seq}`, [names[0]]],
        [request("DELETE", dice.pick([MAPS, "/api/v1/namespaces/shop"])), "gone", ["a", "b", "c", "d"]],
      ]);
      const plan = planOf(command, seq, { turn });
      for (const a of plan.touches) {
        for (const b of ran.flatMap(({ touches }) => touches)) expect(mayOverlap(a, b)).toBe(mayOverlap(b, a));
      }
      if (await objectionTo(plan, marks, findKind)) {
        expect(
          changed.some((name) => latest.get(name)?.seq > seq),
          `seed ${seed}`,
        ).toBe(true);
        continue;
      }
      marks.add(plan);
      ran.push(plan);
      for (const name of changed) {
        stored.set(name, value);
        if (!(latest.get(name)?.seq > seq)) latest.set(name, { seq, value });
      }
    }
    for (const [name, { value }] of latest) expect(stored.get(name), `seed ${seed}`).toBe(value);
    for (const plan of shuffled(ran)) restarted.add(plan);
    const held = (of) =>
      of
        .after({ seq: 0, issuedAtMs: 0 })
        .map(({ write, touch }) => JSON.stringify([write, touch]))
        .sort();
    expect(held(restarted), `seed ${seed}`).toEqual(held(marks));
  }
});
