import fc from "fast-check";
import { expect, test } from "vitest";
import { amountsOf } from "../../src/kube/amounts.ts";
import { allocate } from "../../src/peering/broker/allocation.ts";
import { wishOf } from "../../src/peering/broker/wish.ts";

function provider(name, available, { allocatable = available, cost, labels, lent = {}, path = `root/${name}` } = {}) {
  const lentTo = (peer) => amountsOf(lent[peer]);
  return { name, path, labels, cost, lentTo, available: amountsOf(available), allocatable: amountsOf(allocatable) };
}

function wish(name, requestedResources, spec = {}) {
  return wishOf({
    metadata: { name },
    spec: { requester: "austin", namespaces: ["batch"], requestedResources, ...spec },
  });
}

function booking(provider, requester, resources) {
  return { provider, requester, resources: amountsOf(resources) };
}

const cpu = (cores) => ({ cpu: String(cores) });
const priced = (cpuCost) => ({ cost: { cpuCost } });
const NO_CPU = "none of the 1 provider(s) has enough cpu free";
const NO_PROVIDER = "no provider matches, is online and has fresh figures";

test.each([
  {
    rule: "the cheapest wins over the emptiest, and one without prices comes last",
    providers: [
      provider("unpriced", cpu(64)),
      provider("dear", cpu(2), priced("0.2")),
      provider("cheap", cpu(2), { ...priced("0.1"), allocatable: cpu(64) }),
    ],
    wishes: [wish("a", cpu(2)), wish("b", cpu(2)), wish("c", cpu(2))],
    expected: { a: "cheap", b: "dear", c: "unpriced" },
  },
  {
    rule: "at one price the emptiest wins, counting what was just booked",
    providers: [provider("oslo", cpu(6), { allocatable: cpu(8) }), provider("paris", cpu(4))],
    wishes: [wish("a", cpu(2)), wish("b", cpu(2))],
    expected: { a: "paris", b: "oslo" },
  },
  {
    rule: "GPUs come from one pool under both names",
    providers: [provider("oslo", cpu(8)), provider("paris", { gpu: "2" })],
    wishes: [wish("a", { "nvidia.com/gpu": "1" }), wish("b", { gpu: "1" }), wish("c", { "nvidia.com/gpu": "1" })],
    expected: { a: "paris", b: "paris", c: "none of the 2 provider(s) has enough gpu free" },
  },
  {
    rule: "a higher priority goes first, and then the older",
    providers: [provider("paris", cpu(4))],
    wishes: [wish("old", cpu(2)), wish("new", cpu(2)), wish("urgent", cpu(2), { priority: 1 })],
    expected: { urgent: "paris", old: "paris", new: NO_CPU },
  },
  {
    rule: "one that waits keeps lower priorities off a provider that could hold it",
    providers: [provider("paris", cpu(2), { allocatable: cpu(4) })],
    wishes: [wish("small", cpu(1)), wish("big", cpu(4), { priority: 1 })],
    expected: { big: NO_CPU, small: "it waits behind big, which has a higher priority" },
  },
  {
    rule: "one that can never fit holds nobody up",
    providers: [provider("paris", cpu(2))],
    wishes: [wish("small", cpu(1)), wish("huge", cpu(400), { priority: 1 })],
    expected: { huge: NO_CPU, small: "paris" },
  },
  {
    rule: "selectors narrow the providers, and no cluster provides for itself",
    providers: [
      provider("austin", cpu(8)),
      provider("oslo", cpu(8), { labels: { power: "hydro" } }),
      provider("paris", cpu(8), { path: "root/eu/paris" }),
    ],
    wishes: [
      wish("path", cpu(1), { clusterSelector: "eu/**" }),
      wish("label", cpu(1), { clusterLabelSelector: { matchLabels: { power: "hydro" } } }),
      wish("self", cpu(1), { clusterSelector: "austin" }),
    ],
    expected: { path: "paris", label: "oslo", self: NO_PROVIDER },
  },
  {
    rule: "a booking's running pods count once",
    providers: [provider("paris", cpu(5), { allocatable: cpu(8), lent: { lima: cpu(3) } })],
    bookings: [booking("paris", "lima", cpu(4))],
    wishes: [wish("a", cpu(4)), wish("b", { cpu: "1m" })],
    expected: { a: "paris", b: NO_CPU },
  },
  {
    rule: "one that waits names all that is lacking",
    providers: [provider("paris", { cpu: "1", memory: "1Gi", gpu: "1" })],
    wishes: [wish("a", { memory: "2Gi", cpu: "2", gpu: "1" })],
    expected: { a: "none of the 1 provider(s) has enough cpu, memory free" },
  },
])("$rule", ({ providers, bookings = [], wishes, expected }) => {
  const outcomes = [...allocate(providers, bookings, wishes)];
  expect(Object.fromEntries(outcomes.map(([name, outcome]) => [name, Object.values(outcome)[0]]))).toEqual(expected);
});

test.each([
  [{ cpu: "0" }, {}, /asks for nothing/],
  [{ gpu: "2", "nvidia.com/gpu": "-1" }, {}, /negative amount of nvidia/],
  [{ cpu: "1", memory: "1e999" }, {}, /1e999/],
  [cpu(1), { duration: "10ms" }, /between 1s and 3650d/],
  [cpu(1), { duration: "soon" }, /soon/],
])("a request for %j with %j is refused with its cause", (resources, spec, cause) => {
  expect(() => wish("bad", resources, spec)).toThrow(cause);
});

test("turn after turn, as booked pods start, no more is booked than is free, and none of top priority waits in vain", () => {
  const KINDS = ["cpu", "gpu"];
  const amounts = (max) => fc.record({ cpu: fc.integer({ min: 1, max }), gpu: fc.nat(max / 2) });
  const asked = fc.record({
    resources: amounts(6),
    requester: fc.constantFrom("austin", "lima", "p0"),
    priority: fc.nat(2),
    runs: fc.boolean(),
  });
  const sites = fc.array(fc.record({ free: amounts(20), price: fc.nat(2) }), { minLength: 1, maxLength: 4 });
  const turns = fc.array(fc.array(asked, { maxLength: 12 }), { minLength: 1, maxLength: 5 });
  const sum = (some) =>
    Object.fromEntries(KINDS.map((kind) => [kind, some.reduce((total, { resources }) => total + resources[kind], 0)]));
  const less = (from, some) => Object.fromEntries(KINDS.map((kind) => [kind, from[kind] - sum(some)[kind]]));
  let booked = 0;
  const property = fc.property(sites, turns, (sites, turns) => {
    const held = [];
    const heldIn = (index) => held.filter((one) => one.provider === `p${index}`);
    for (const turn of turns) {
      const providers = sites.map(({ free, price }, index) => {
        const running = heldIn(index).filter(({ runs }) => runs);
        const lent = Object.fromEntries(
          running.map(({ requester }) => [requester, sum(running.filter((one) => one.requester === requester))]),
        );
        return provider(`p${index}`, less(free, running), { allocatable: free, lent, ...priced(String(price)) });
      });
      const outcomes = allocate(
        providers,
        held.map((one) => booking(one.provider, one.requester, one.resources)),
        turn.map(({ resources, requester, priority }, index) => wish(`w${index}`, resources, { requester, priority })),
      );
      const answered = turn.map((one, index) => ({ ...one, ...outcomes.get(`w${index}`) }));
      held.push(...answered.filter((one) => "provider" in one));
      for (const [index, { free }] of sites.entries()) {
        const left = less(free, heldIn(index));
        expect(Math.min(...KINDS.map((kind) => left[kind]))).toBeGreaterThanOrEqual(0);
        const couldGoHere = (one) =>
          one.waiting &&
          one.priority === 2 &&
          one.requester !== `p${index}` &&
          KINDS.every((kind) => one.resources[kind] <= left[kind]);
        expect(answered.filter(couldGoHere)).toEqual([]);
      }
    }
    booked += held.length;
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
  expect(booked).toBeGreaterThan(100);
});
