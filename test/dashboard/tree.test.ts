import fc from "fast-check";
import { expect, test } from "vitest";
import { FleetTree, FOLDING } from "../../src/dashboard/tree.ts";

const member = (name, home, more = {}) => ({ name, path: name, home, phase: "Online", conditions: [], ...more });
const viewOf = (tree, { show = {}, ...query } = {}) =>
  tree.view({ selector: "", labels: "", show: new Map(Object.entries(show)), ...query });
const flatten = (nodes) => nodes.flatMap((node) => [node, ...flatten(node.children)]);
const namesOf = (view) => flatten(view.tops).map(({ name }) => name);

const relays = Array.from({ length: 100 }, (_, n) => member(`relay-${n}`, "root"));
const stores = Array.from({ length: 9899 }, (_, n) => member(`store-${n}`, `relay-${n % 100}`));
stores[7777].phase = "Offline";
const large = new FleetTree([member("root"), ...relays, ...stores]);

test("ten thousand clusters fold to a few, with the one that is offline among them", () => {
  const view = viewOf(large);
  expect(view.fleet).toMatchObject({ total: 10_000, online: 9999, offline: 1 });
  expect(namesOf(view).length).toBeLessThanOrEqual(FOLDING.openedNodes);
  expect(namesOf(view)).toContain("store-7777");
});

test("a selector opens the way to what it matches, and counts what stays folded", () => {
  expect(flatten(viewOf(large, { selector: "store-4242" }).tops).filter(({ matches }) => matches)).toMatchObject([
    { name: "store-4242" },
  ]);
  expect(viewOf(large, { selector: "store-*" }).tops[0].below.matched).toBe(stores.length);
});

test("however much is unfolded, the picture stays within its limit, and says so", () => {
  const view = viewOf(large, {
    show: Object.fromEntries(["root", ...relays.map(({ name }) => name)].map((n) => [n, 999])),
  });
  expect([namesOf(view).length, view.isFull]).toEqual([FOLDING.nodes, true]);
});

test("an adopted cluster is drawn, and summed, under the parent that carries it", () => {
  const resources = { available: { cpu: "2", memory: "1Gi" } };
  const members = [member("root"), member("eu", "root", { phase: "Offline" }), member("us", "root")];
  const [root] = viewOf(new FleetTree([...members, member("paris", "eu", { adoptedBy: "us", resources })])).tops;
  expect(root.children).toMatchObject([
    { name: "eu", children: [] },
    { name: "us", subtreeFree: "2 cpu, 1Gi", children: [{ name: "paris", home: "eu" }] },
  ]);
});

test("clusters with no parent do not crowd out the root and what is amiss below it", () => {
  const awaited = Array.from({ length: 50 }, (_, n) => member(`awaited-${n}`, undefined, { phase: "Unknown" }));
  const view = viewOf(new FleetTree([...awaited, member("root"), ...relays, ...stores]));
  expect(namesOf(view).slice(0, 3)).toEqual(["root", "relay-77", "store-7777"]);
});

test("whatever the parents, loops too, each cluster is either shown once or counted as hidden", () => {
  const parents = fc.array(fc.nat(80), { minLength: 1, maxLength: 80 });
  const show = fc.dictionary(
    fc.nat(80).map((n) => `c${n}`),
    fc.nat(20),
  );
  fc.assert(
    fc.property(parents, show, (homes, show) => {
      const view = viewOf(new FleetTree(homes.map((home, n) => member(`c${n}`, `c${home}`))), { show });
      const hidden = flatten(view.tops).reduce((total, node) => total + (node.hidden?.total ?? 0), 0);
      expect(new Set(namesOf(view)).size).toBe(namesOf(view).length);
      expect(namesOf(view).length + hidden).toBe(homes.length);
    }),
    { seed: 1 },
  );
});
