import fc from "fast-check";
import { expect, test } from "vitest";
import { overlaps, parseCidr } from "../../../src/api/cidr.ts";
import { type Bid, decide, holdingRules, rulesOf } from "../../../src/peering/consumer/policy.ts";
import { withAnswer } from "../../../src/peering/consumer/policy-edit.ts";

const cidr = (text) => parseCidr(text) ?? expect.fail(`${text} is not a range`);
const policy = (spec) => ({ metadata: { name: "default" }, spec });
const bid = (name, fields = {}): Bid => ({
  name,
  path: undefined,
  cost: undefined,
  podCIDR: undefined,
  expired: false,
  unreachable: false,
  wasAccepted: false,
  acceptedPodCIDR: undefined,
  remappedPodCIDR: undefined,
  ...fields,
});
const decided = (bids, spec, own: string[] = []) =>
  Object.fromEntries(decide(bids, spec && rulesOf(policy(spec)), own.map(cidr), []));
const all = { accept: "*" };

test.for([
  [undefined, {}, "Pending", "peer accept paris"],
  [{ accept: "lyon", refuse: " " }, {}, "Pending", "peer accept paris"],
  [{ accept: "eu/**" }, { path: "root/eu/paris" }, "Accepted", "accepts"],
  [{ accept: "eu/**" }, {}, "Pending", "no policy"],
  [{ accept: "paris", refuse: "p*" }, {}, "Refused", "refuses paris"],
  [{ ...all, maxCost: { cpuCost: "9" } }, { cost: { cpuCost: "10" } }, "Refused", "cpuCost of 10"],
  [{ ...all, maxCost: { cpuCost: "0.5" } }, { cost: { cpuCost: "0.50", gpuCost: "9" } }, "Accepted", "accepts"],
  [{ ...all, maxCost: { currency: "EUR" } }, { cost: { cpuCost: "1", currency: "USD" } }, "Refused", "not in EUR"],
  [{ ...all, maxCost: { currency: "EUR" } }, { cost: { cpuCost: "1", currency: "eur" } }, "Accepted", "accepts"],
  [{ ...all, maxCost: { currency: "EUR", cpuCost: "0" } }, {}, "Accepted", "accepts"],
  [{ ...all, maxAccepted: 0 }, {}, "Refused", "limit of 0"],
  [all, { expired: true, wasAccepted: true }, "Expired", "refreshed"],
  [all, { unreachable: true }, "Pending", "returnServer"],
  [all, { podCIDR: "10.0.0.0/99" }, "Refused", "not a CIDR"],
  [{ ...all, reservedSubnets: ["10.0.0.0/24"] }, { podCIDR: "10.0.0.0/8" }, "Refused", "no other of that size"],
] as const)("under %j, an offer with %j is %s", ([spec, fields, phase, why]) => {
  expect(decided([bid("paris", fields)], spec).paris).toMatchObject({ phase, message: expect.stringContaining(why) });
});

test.for([
  [{ accept: "{a" }, "accept: the braces"],
  [{ refuse: "!a" }, "refuse: the selector only excludes"],
  [{ reservedSubnets: ["1.2/3"] }, "reservedSubnets: 1.2/3"],
] as const)("the policy %j cannot be read", ([spec, why]) => {
  expect(() => rulesOf(policy(spec))).toThrow(why);
});

test("places go to those accepted before, then to the oldest, and never to one whose range has no room", () => {
  const bids = [bid("vast", { podCIDR: "0.0.0.0/0" }), bid("old"), bid("young"), bid("in", { wasAccepted: true })];
  expect(decided(bids, { ...all, maxAccepted: 2 }, ["10.244.0.0/16"])).toMatchObject({
    vast: { phase: "Refused" },
    old: { phase: "Accepted" },
    young: { phase: "Refused" },
    in: { phase: "Accepted" },
  });
});

test("while the policy cannot be read, a peer that moves into a reserved range is still remapped", () => {
  const bids = [bid("paris", { wasAccepted: true, podCIDR: "10.1.0.0/16" }), bid("lyon")];
  expect(Object.fromEntries(decide(bids, holdingRules(["paris"], ["10.1.0.0/24", "1.2/3"]), [], []))).toMatchObject({
    paris: { phase: "Accepted", remappedPodCIDR: "10.128.0.0/16" },
    lyon: { phase: "Pending" },
  });
});

test("as peers come, go and change their ranges, no two overlap, and those that did not change stay put", () => {
  const range = fc
    .tuple(fc.constantFrom(0, 1, 128, 129, 244), fc.constantFrom(8, 12, 15, 16, 24))
    .map(([second, prefix]) => `10.${second}.0.0/${prefix}`);
  const step = fc.tuple(fc.constantFrom(..."abcde"), fc.option(fc.oneof(range, fc.constant("fd00::/64"))));
  const property = fc.property(
    fc.array(range, { maxLength: 2 }),
    fc.array(step, { minLength: 10, maxLength: 25 }),
    (barred, steps) => {
      const bids = new Map<string, Bid>();
      for (const [changed, podCIDR] of steps) {
        if (podCIDR) bids.set(changed, bid(changed, { ...bids.get(changed), podCIDR }));
        else bids.delete(changed);
        const decisions = decided([...bids.values()], { ...all, reservedSubnets: barred.slice(1) }, barred.slice(0, 1));
        const taken = barred.map(cidr);
        for (const [name, before] of bids) {
          const { phase, remappedPodCIDR } = decisions[name] ?? {};
          if (before.wasAccepted && name !== changed)
            expect([phase, remappedPodCIDR]).toEqual(["Accepted", before.remappedPodCIDR]);
          const wasAccepted = phase === "Accepted";
          bids.set(name, {
            ...before,
            wasAccepted,
            remappedPodCIDR,
            acceptedPodCIDR: wasAccepted ? before.podCIDR : undefined,
          });
          if (!wasAccepted) continue;
          const shown = cidr(remappedPodCIDR ?? before.podCIDR);
          expect(shown.prefix).toBe(cidr(before.podCIDR).prefix);
          expect(taken.filter((other) => overlaps(other, shown))).toEqual([]);
          taken.push(shown);
        }
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 50 });
});

test.for([
  ["accept", undefined, { accept: "paris" }],
  ["accept", { accept: "Paris", maxAccepted: 1 }, { accept: "Paris", maxAccepted: 1 }],
  ["accept", { accept: "*, !paris", refuse: "paris, !lyon" }, { accept: "*, paris" }],
  ["accept", { refuse: "{paris,lyon}" }, { accept: "paris", refuse: "{paris,lyon}, !paris" }],
  ["accept", { refuse: "eu/**" }, { accept: "paris", refuse: "eu/**, !paris" }],
  ["refuse", { accept: "paris, lyon", refuse: "p*, !paris" }, { accept: "lyon", refuse: "p*, paris" }],
] as const)("to %s paris, %j becomes %j", ([answer, spec, expected]) => {
  expect(withAnswer(policy(spec), answer, { name: "paris", path: undefined })).toEqual(expected);
});

test("an answer that a selector cannot express says why", () => {
  const sender = { name: "paris", path: "root/eu/paris" };
  expect(() => withAnswer(policy({ accept: "*, !eu/*" }), "accept", sender)).toThrow("leaves paris out");
});

test("an answer takes effect for its cluster, and for no other", () => {
  const selector = fc
    .tuple(fc.subarray(["*", "p*", "paris", "lyon", "eu/**", "{paris,porto}"]), fc.subarray(["!paris", "!porto"]))
    .map(([included, excluded]) => (included.length > 0 ? [...included, ...excluded].join(",") : ""));
  const bids = ["paris", "porto", "lyon"].map((name) => bid(name, { path: `root/eu/${name}` }));
  const property = fc.property(selector, selector, fc.constantFrom("accept", "refuse"), (accept, refuse, answer) => {
    const edited = withAnswer(policy({ accept, refuse }), answer, { name: "paris", path: undefined });
    const paris = expect.objectContaining({ phase: answer === "accept" ? "Accepted" : "Refused" });
    expect(decided(bids, edited)).toEqual({ ...decided(bids, { accept, refuse }), paris });
  });
  fc.assert(property, { seed: 1 });
});
