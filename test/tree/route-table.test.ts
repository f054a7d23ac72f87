import fc from "fast-check";
import { expect, test } from "vitest";
import { RouteTable } from "../../src/tree/route-table.ts";

const HOMES = {
  eu: "root/eu",
  us: "root/us",
  paris: "root/eu/paris",
  lyon: "root/eu/lyon",
  kiosk: "root/eu/paris/kiosk",
  till: "root/eu/paris/kiosk/till",
};

const member = (name) => ({ name, path: (HOMES[name] ?? name).split("/"), key: `key of ${name}`, joinedAtMs: 0 });

function says(name, parent, epoch = 1, instance = "first") {
  return { member: member(name), parent, epoch, instance, signed: { signature: `${name} ${parent} ${epoch}` } };
}

/** The root's table, in which a link is the name of its child. */
function rootTable(revoked = new Set()) {
  const table = new RouteTable({ self: () => member("root"), peerOf: member, isRevoked: (key) => revoked.has(key) });
  const routes = () => Object.fromEntries([...table.values()].map((r) => [r.announcement.member.name, r.link]));
  return { table, routes };
}

const underEu = [says("eu", "root"), says("paris", "eu"), says("kiosk", "paris"), says("till", "kiosk")];

test("every cluster of a subtree, at any depth, lies behind the child that leads to it", () => {
  const { table, routes } = rootTable();
  table.update("eu", underEu, []);
  table.update("us", [says("us", "root")], []);
  expect(routes()).toEqual({ eu: "eu", paris: "eu", kiosk: "eu", till: "eu", us: "us" });
});

test.for([
  ["one that attached elsewhere", [says("us", "root"), says("paris", "eu", 9)]],
  ["another child of the root", [says("us", "root"), says("eu", "root", 9), says("paris", "eu", 9)]],
  ["a parent that is no higher", [says("us", "root"), says("eu", "us", 9), says("paris", "eu", 9)]],
  ["a loop", [says("us", "root"), says("paris", "kiosk", 9), says("kiosk", "paris", 9)]],
])("a relay cannot claim a cluster through %s", ([, claims]) => {
  const { table, routes } = rootTable();
  table.update("eu", underEu, []);
  table.update("us", claims, []);
  expect(routes()).toEqual({ eu: "eu", paris: "eu", kiosk: "eu", till: "eu", us: "us" });
});

test("a relay that moves takes its subtree along, and late news from its old parent removes nothing", () => {
  const { table, routes } = rootTable();
  table.update("eu", underEu, []);
  table.update("us", [says("us", "root"), says("paris", "us", 2), says("kiosk", "paris"), says("till", "kiosk")], []);
  const moved = { eu: "eu", us: "us", paris: "us", kiosk: "us", till: "us" };
  expect(routes()).toEqual(moved);
  table.update(
    "eu",
    [],
    ["paris", "kiosk", "till"].map((name) => ({ name, reason: "LinkClosed" })),
  );
  expect(routes()).toEqual(moved);
});

test("a closed link gives its own cause for its child, and ParentLost for those beneath", () => {
  const { table } = rootTable();
  table.update("eu", underEu.slice(0, 2), []);
  expect(table.remove("eu", "HeartbeatTimeout")).toMatchObject([
    { name: "eu", route: undefined, reason: "HeartbeatTimeout" },
    { name: "paris", route: undefined, reason: "ParentLost" },
  ]);
  expect(table.size).toBe(0);
});

test("a revoked relay carries nothing", () => {
  const revoked = new Set();
  const { table, routes } = rootTable(revoked);
  table.update("eu", underEu, []);
  revoked.add(member("paris").key);
  table.review();
  expect(routes()).toEqual({ eu: "eu" });
});

test("the link of another daemon with the same key and an earlier epoch is outbid", () => {
  const { table } = rootTable();
  table.update("eu", [says("eu", "root"), says("paris", "eu", 5)], []);
  const changes = table.update("us", [says("us", "root"), says("paris", "us", 2, "restored")], []);
  expect(changes.find(({ name }) => name === "paris")).toMatchObject({ route: { link: "eu" }, outbid: ["us"] });
});

test("the routes depend only on what each link now claims, not on how it came to", () => {
  const name = fc.constantFrom(...Object.keys(HOMES));
  const parent = fc.constantFrom("root", ...Object.keys(HOMES));
  const step = fc.record({ link: fc.constantFrom("eu", "us"), name, parent: fc.option(parent, { freq: 5 }) });
  const property = fc.property(fc.array(step, { minLength: 20, maxLength: 80 }), (steps) => {
    const [stepwise, atOnce] = [rootTable(), rootTable()];
    const claims = { eu: new Map(), us: new Map() };
    for (const [epoch, { link, name, parent }] of steps.entries()) {
      const announced = parent ? [says(name, parent, epoch)] : [];
      stepwise.table.update(link, announced, parent ? [] : [{ name, reason: "LinkClosed" }]);
      claims[link].set(name, announced);
    }
    for (const link of ["us", "eu"]) atOnce.table.update(link, [...claims[link].values()].flat(), []);
    expect(stepwise.routes()).toEqual(atOnce.routes());
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
