import { describe, expect, test } from "vitest";
import { CONSTRAINTS_ANNOTATION } from "../../../src/api/target.ts";
import { Census } from "../../../src/offload/source/census.ts";
import { constraintsOf, labelsForPlacement, rank } from "../../../src/offload/source/placement.ts";
import { rulesOf, traitsOf } from "../../../src/offload/source/pod-rules.ts";

const HOST = "kubernetes.io/hostname";
const NODES = { a: { region: "eu" }, b: { region: "eu" }, c: { region: "us" }, d: {} };
const web = { labelSelector: { matchLabels: { app: "web" } } };
const db = { labelSelector: { matchLabels: { app: "db" } } };
const spread = (topologyKey, more = {}) => ({
  topologySpreadConstraints: [{ topologyKey, maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", ...web, ...more }],
});
const anyway = (topologyKey) => spread(topologyKey, { whenUnsatisfiable: "ScheduleAnyway" });
const must =
  (field) =>
  (...terms) => ({ affinity: { [field]: { requiredDuringSchedulingIgnoredDuringExecution: terms } } });
const [near, apart] = [must("podAffinity"), must("podAntiAffinity")];
const rather = (field, podAffinityTerm) => ({
  affinity: { [field]: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 5, podAffinityTerm }] } },
});
const byRegion = (term) => ({ topologyKey: "region", ...term });
const read = (constraints) => constraintsOf({ [CONSTRAINTS_ANNOTATION]: JSON.stringify(constraints) });

function on(node, { isBound = true, constraints = {}, ...metadata } = {}) {
  const traits = traitsOf({ name: "pod", namespace: "shop", labels: { app: "web", hash: "new" }, ...metadata });
  return { traits, rules: rulesOf(traits, read(constraints)), node, isBound: isBound && node !== undefined };
}
const asking = (node, more = {}) => on(node, { isBound: false, ...more });
const dbOn = (node, more = {}) => on(node, { labels: { app: "db" }, ...more });

/** `a` is this cluster. */
function candidates(census, key, constraints, down = "") {
  const options = Object.entries(NODES).map(([name, labels]) => ({
    name,
    node: { metadata: { name, labels } },
    isLocal: name === "a",
    trouble: name === down ? "it is not ready" : undefined,
    cost: undefined,
    requested: new Map(),
  }));
  const labelsOf = (name) => labelsForPlacement({ metadata: { name, labels: NODES[name] } });
  const pod = { metadata: { name: key }, spec: { containers: [] } };
  const surroundings = { ...census.companyOf(census.get(key)), labelsOf };
  return rank(pod, new Map(), read(constraints), options, surroundings).candidates.join("");
}

const inEurope = { nodeSelector: { region: "eu" } };
const old = { labels: { app: "web", hash: "old" } };
const elsewhere = { namespace: "other" };
const leaving = { deletionTimestamp: "2026-01-01T00:00:00Z" };

test.for([
  ["each virtual node is its own host", spread(HOST), [on("a"), on("c")], "bd"],
  ["a node without the label is left out", spread("region"), [], "abc"],
  ["nodes with one value are one domain", spread("region"), [on("a")], "c"],
  ["a larger maxSkew leaves room", spread("region", { maxSkew: 2 }), [on("a")], "abc"],
  ["an even spread opens every domain", spread("region"), [on("a"), on("c")], "abc"],
  ["too few domains count as an empty one", spread("region", { minDomains: 3 }), [on("a"), on("c")], ""],
  ["a pod that is being placed takes room", spread("region"), [asking("a")], "c"],
  ["a pod that is being placed opens no room", spread("region"), [on("a"), asking("c")], ""],
  ["other apps and namespaces do not count", spread("region"), [dbOn("a"), on("a", elsewhere)], "abc"],
  ["a pod that is being deleted does not count", spread("region"), [on("a", leaving)], "abc"],
  ["matchLabelKeys", spread("region", { matchLabelKeys: ["hash", "absent"] }), [on("a", old), on("c")], "ab"],
  ["a pod that its selector misses adds nothing", spread("region", db), [dbOn("a")], "abc"],
  ["no selector counts nothing", spread("region", { labelSelector: undefined }), [on("a"), on("a")], "abc"],
  ["an empty selector counts nothing", spread("region", { labelSelector: {} }), [on("a"), on("a")], "abc"],
  ["only the selected nodes are domains", { ...spread(HOST), ...inEurope }, [on("a"), on("b")], "ab"],
  ["unless ignored", { ...spread(HOST, { nodeAffinityPolicy: "Ignore" }), ...inEurope }, [on("a"), on("b")], ""],
  ["a target that is down is still a domain", spread("region"), [on("a")], "", "c"],
  ["unless taints are honoured", spread("region", { nodeTaintsPolicy: "Honor" }), [on("a")], "ab", "c"],
  ["ScheduleAnyway only orders", anyway("region"), [on("a"), asking("b"), on("c")], "cabd"],
  ["affinity", near(byRegion(db)), [dbOn("b")], "ab"],
  ["affinity waits for a bound pod", near(byRegion(db)), [dbOn("b", { isBound: false })], ""],
  ["affinity wants one pod for all terms", near(byRegion(db), byRegion(web)), [dbOn("a"), on("a")], ""],
  ["the first of a kind goes to any domain", near(byRegion(web)), [], "abc"],
  ["the second waits for the first", near(byRegion(web)), [asking("c")], ""],
  ["anti-affinity", apart(byRegion(web)), [asking("a"), on("d")], "cd"],
  ["anti-affinity counts a pod that is being deleted", apart(byRegion(web)), [on("a", leaving)], "cd"],
  ["mismatchLabelKeys", apart(byRegion({ ...web, mismatchLabelKeys: ["hash"] })), [on("a"), on("c", old)], "abd"],
  ["namespaces", apart(byRegion({ ...web, namespaces: ["other"] })), [on("a"), on("c", elsewhere)], "abd"],
  ["every namespace", apart(byRegion({ ...web, namespaceSelector: {} })), [on("a"), on("c", elsewhere)], "d"],
  ["another pod's anti-affinity", {}, [dbOn("c", { constraints: apart(byRegion(web)) })], "abd"],
  ["preferred affinity", rather("podAffinity", byRegion(db)), [dbOn("c")], "cabd"],
  ["preferred anti-affinity", rather("podAntiAffinity", byRegion(web)), [on("a")], "cdab"],
])("%s", ([, constraints, others, expected, down]) => {
  // A group is counted when its first rule comes, and kept up from then on.
  for (const isFirst of [true, false]) {
    const census = new Census(() => {});
    if (isFirst) census.set("new", on(undefined, { constraints }));
    for (const [index, other] of others.entries()) census.set(`other-${index}`, other);
    if (!isFirst) census.set("new", on(undefined, { constraints }));
    expect(candidates(census, "new", constraints, down)).toBe(expected);
  }
});

test.for([spread("region"), apart(byRegion(web)), near(byRegion(web))])("a pod is not in its own way: %j", (rule) => {
  const census = new Census(() => {});
  census.set("new", asking("a", { constraints: rule }));
  expect(candidates(census, "new", rule)).toContain("a");
});

describe("pods that wait", () => {
  /** Gives each pod a turn, and more only when it is woken. A target binds its pod once no turn is due. */
  function placeAll(count, constraints, full = "") {
    const due = new Set<string>();
    const census = new Census((key) => due.add(key));
    const unplaced = on(undefined, { constraints });
    for (let index = 0; index < count; index++) {
      census.set(`pod-${index}`, { ...unplaced });
      due.add(`pod-${index}`);
    }
    const asked: string[] = [];
    const bound = {};
    let turns = 0;
    while (due.size > 0 || asked.length > 0) {
      const [key] = due;
      if (key === undefined) {
        const taken = asked.shift();
        const { node } = census.get(taken);
        bound[node] = (bound[node] ?? 0) + 1;
        census.set(taken, { ...unplaced, node, isBound: true });
        continue;
      }
      due.delete(key);
      turns++;
      const [node] = candidates(census, key, constraints);
      if (!node) census.wait(key, "line");
      else census.set(key, { ...unplaced, node });
      if (node && node !== full) asked.push(key);
    }
    return { bound, turns };
  }

  test("are all placed, evenly, in a few turns each", () => {
    const { bound, turns } = placeAll(400, spread(HOST));
    expect(bound).toEqual({ a: 100, b: 100, c: 100, d: 100 });
    expect(turns).toBeLessThan(400 * 5);
  });

  test("do not pass the skew while a domain is full", () => {
    expect(placeAll(20, spread("region"), "c").bound).toEqual({ a: 1 });
  });

  test("follow the first of their kind", () => expect(placeAll(20, near(byRegion(web))).bound).toEqual({ a: 20 }));

  test("are all woken when the last pod that kept them away goes", () => {
    const woken: string[] = [];
    const census = new Census((key) => woken.push(key));
    census.set("db", dbOn("a", { constraints: apart(byRegion(web)) }));
    for (const key of ["one", "two"]) {
      census.set(key, on(undefined));
      census.wait(key, "line");
    }
    census.set("db", undefined);
    expect(woken).toEqual(["one", "two"]);
    expect(candidates(census, "one", {})).toBe("abcd");
  });
});
