import fc from "fast-check";
import { expect, test } from "vitest";
import { homeOf, layOut } from "../../src/dashboard/page/layout.ts";
import { FleetTree } from "../../src/dashboard/tree.ts";

test("whatever the tree's shape, the cards of a column are in reading order, and none covers another", () => {
  fc.assert(
    fc.property(fc.array(fc.nat(6), { minLength: 1, maxLength: 40, size: "max" }), (homes) => {
      const members = homes.map((home, n) => {
        return { name: `c${n}`, path: `c${n}`, home: n ? `c${home % n}` : undefined, phase: "Online", conditions: [] };
      });
      const { tops } = new FleetTree(members).view({ selector: "", labels: "", show: new Map() });
      const feet = new Map();
      for (const { level, down, height } of layOut(tops).spots) {
        expect(down - height / 2).toBeGreaterThan(feet.get(level) ?? 0);
        feet.set(level, down + height / 2);
      }
    }),
    { seed: 1 },
  );
});

test.for([
  [{}, "france"],
  [{ eu: 1 }, "eu/rest"],
  [{ eu: 0 }, "eu"],
])("with the folds %j, the line to an adopted cluster's home begins at %s", ([show, key]) => {
  const members = Object.entries({ root: undefined, eu: "root", belgium: "eu", france: "eu", paris: "france" }).map(
    ([name, home]) => {
      return {
        name,
        home,
        path: name,
        phase: "Online",
        conditions: [],
        adoptedBy: name === "paris" ? "root" : undefined,
      };
    },
  );
  const { tops } = new FleetTree(members).view({ selector: "", labels: "", show: new Map(Object.entries(show)) });
  const { spots } = layOut(tops);
  const byKey = new Map(spots.map((spot) => [spot.key, spot]));
  expect(spots.flatMap((spot) => homeOf(spot, byKey)?.key ?? [])).toEqual([key]);
});
