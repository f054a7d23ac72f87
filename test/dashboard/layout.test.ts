import fc from "fast-check";
import { expect, test } from "vitest";
import { layOut } from "../../src/dashboard/page/layout.ts";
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
