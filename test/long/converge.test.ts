import { expect, test } from "vitest";
import { MAX_AT_ONCE } from "../../src/apply/converge/api.ts";
import { config, outcomes, sites } from "../apply/converge/site.ts";

const open = sites("many");

test("5,000 objects are applied, compared and removed over a few connections, with a few saves", async () => {
  const site = open();
  const shop = site.owner();
  const manifests = Array.from({ length: 5000 }, (_, index) => config(`c${index}`, { a: "x".repeat(1000) }));
  const timed = async (what, work) => {
    const start = performance.now();
    const result = await work();
    console.log(`${what}: ${Math.round(performance.now() - start)} ms`);
    return result;
  };
  expect(new Set(Object.values(outcomes(await timed("apply", () => shop.deliver(manifests)))))).toEqual(
    new Set(["Applied"]),
  );
  expect(await timed("compare", () => site.writesOf(() => shop.pass()))).toEqual([]);
  expect(await timed("remove", () => shop.end("Remove"))).toEqual({ deleting: [], failures: [] });
  expect((await site.get("configmaps")).items).toEqual([]);
  expect(shop.saves).toBe(3);
  expect(new Set(site.proxy.requests.map(({ clientPort }) => clientPort)).size).toBeLessThanOrEqual(MAX_AT_ONCE * 2);
}, 600_000);
