import fc from "fast-check";
import { expect, test } from "vitest";
import { covering, firstFree, formatCidr, overlaps, parseCidr, remapAddress } from "../../src/api/cidr.ts";

const cidr = (text) => parseCidr(text) ?? expect.fail(`${text} is not a range`);
const shown = (range) => range && formatCidr(range);
/** Small enough to check address by address. */
const small = fc
  .tuple(fc.nat(255), fc.integer({ min: 24, max: 32 }))
  .map(([host, bits]) => cidr(`10.0.0.${host}/${bits}`));
const addressesOf = ({ first, prefix }) =>
  Array.from({ length: 2 ** (32 - prefix) }, (_, index) => first + BigInt(index));

test.for([
  ["10.244.3.7/16", "10.244.0.0/16"],
  ["255.255.255.255/0", "0.0.0.0/0"],
  ["FD00:0:0:1::5/64", "fd00:0:0:1::/64"],
  ["", undefined],
  ["10.0.0.0", undefined],
  ["10.1/16", undefined],
  ["010.0.0.0/8", undefined],
  ["10.0.0.0/33", undefined],
  ["fd00::/129", undefined],
] as const)("%j reads as %s", ([text, expected]) => {
  expect(shown(parseCidr(text))).toBe(expected);
});

test("ranges overlap just when they share an address, and never across families", () => {
  const property = fc.property(small, small, (a, b) => {
    const inB = new Set(addressesOf(b));
    expect(overlaps(a, b)).toBe(addressesOf(a).some((address) => inB.has(address)));
  });
  fc.assert(property, { seed: 1 });
  expect(overlaps(cidr("0.0.0.0/0"), cidr("::/0"))).toBe(false);
});

test.for([
  [[], undefined],
  [["10.244.0.0/24", "10.244.2.0/24"], "10.244.0.0/22"],
  [["10.244.1.0/24", "fd00::/64", "10.244.0.0/16"], "10.244.0.0/16"],
  [["10.0.0.0/24", "192.168.0.0/24"], "0.0.0.0/0"],
] as const)("%j are covered by %s", ([texts, expected]) => {
  expect(shown(covering(texts.map(cidr)))).toBe(expected);
});

test("the first free range is the one that trying each in turn finds", () => {
  const property = fc.property(small, fc.integer({ min: 24, max: 32 }), fc.array(small), (pool, prefix, taken) => {
    const size = 2n ** BigInt(32 - prefix);
    const starts = prefix < pool.prefix ? [] : addressesOf(pool).filter((first) => first % size === 0n);
    const candidates = starts.map((first) => ({ ...pool, first, prefix }));
    expect(firstFree(pool, prefix, taken)).toEqual(
      candidates.find((one) => !taken.some((other) => overlaps(one, other))),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a free range is found beyond a vast taken one", () => {
  expect(shown(firstFree(cidr("fd00::/8"), 112, [cidr("fd00::/9")]))).toBe("fd80::/112");
});

test.for([
  ["10.244.3.7", "10.244.0.0/16", "10.128.0.0/16", "10.128.3.7"],
  ["fd01::1:2", "fd01::/64", "fd02::/64", "fd02::1:2"],
  ["192.168.0.1", "10.244.0.0/16", "10.128.0.0/16", "192.168.0.1"],
  ["fd01::1", "10.244.0.0/16", "10.128.0.0/16", "fd01::1"],
  ["10.244.3.7", "10.244.0.0/16", "10.128.0.0/24", "10.244.3.7"],
  ["10.244.3.7", "10.244.0.0/16", "fd02::/112", "10.244.3.7"],
  ["", "10.244.0.0/16", "10.128.0.0/16", ""],
] as const)("%j, mapped from %s to %s, is %j", ([address, from, to, expected]) => {
  expect(remapAddress(address, from, to)).toBe(expected);
});
