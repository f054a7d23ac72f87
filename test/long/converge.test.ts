import { expect, test } from "vitest";
import { MAX_AT_ONCE } from "../../src/apply/converge/api.ts";
import { config, isWrite, outcomes, RECREATE, STEP, sites } from "../apply/converge/site.ts";

const open = sites("many");
const DONE = { deleting: [], failures: [] };

test("5,000 objects are applied, compared and removed over a few connections, with a few saves", async () => {
  const site = open();
  const shop = site.owner();
  const manifests = Array.from({ length: 5000 }, (_, index) => config(`c${index}`, { a: "x".repeat(1000) }));
  expect(new Set(Object.values(outcomes(await shop.deliver(manifests))))).toEqual(new Set(["Applied"]));
  expect(await site.writesOf(() => shop.pass())).toEqual([]);
  expect(await shop.end("Remove")).toEqual(DONE);
  expect((await site.get("configmaps")).items).toEqual([]);
  expect(shop.saves).toBe(3);
  expect(new Set(site.proxy.requests.map(({ clientPort }) => clientPort)).size).toBeLessThanOrEqual(MAX_AT_ONCE * 2);
}, 600_000);

test.for(["finishes the change", "removes it all"])(
  "after a crash at any write or save, nothing is lost, made twice or left over when it then %s",
  async (sequel) => {
    const frozen = (a) => ({ ...config("frozen", { a }, { [RECREATE]: "true" }), immutable: true });
    const uids = async (site) =>
      Object.fromEntries((await site.get("configmaps")).items.map(({ metadata }) => [metadata.name, metadata.uid]));
    let crashes = 0;
    for (; ; crashes++) {
      const site = open();
      const shop = site.owner();
      await shop.deliver([config("changes"), config("dropped"), config("repaired"), frozen("1")]);
      await site.remove("configmaps/repaired");
      const before = await uids(site);
      await shop.want([
        config("changes", { a: "2" }),
        config("repaired"),
        frozen("2"),
        config("new", {}, { [STEP]: "1" }),
      ]);

      const life = new AbortController();
      let left = crashes;
      const dies = () => left-- === 0 && !life.abort(new Error("crashed"));
      site.proxy.inject("reset", { when: (seen) => isWrite(seen) && (life.signal.aborted || dies()), times: 99 });
      const save = async (inventory) => {
        dies();
        life.signal.throwIfAborted();
        await shop.save(inventory);
      };
      const doomed = { signal: life.signal, save };
      const error = await shop
        .pass({}, doomed)
        .then(() => shop.prune(doomed))
        .then(() => undefined, String);
      site.proxy.heal();
      if (!life.signal.aborted) break;
      expect(error).toContain("crashed");

      site.restart();
      const atCrash = await uids(site);
      expect(shop.names()).toEqual(expect.arrayContaining(Object.keys(atCrash)));
      if (sequel === "finishes the change") {
        await shop.pass();
        expect(await shop.prune()).toEqual(DONE);
        const after = await uids(site);
        expect(Object.keys(after)).toEqual(["changes", "frozen", "new", "repaired"]);
        const made = Object.entries(atCrash).filter(([name, uid]) => uid !== before[name]);
        expect(after).toMatchObject({ changes: before.changes, ...Object.fromEntries(made) });
        await shop.pass();
        expect(Object.fromEntries(shop.inventory.entries.map(({ name, uid }) => [name, uid]))).toEqual(
          await uids(site),
        );
      } else {
        expect(await shop.end("Remove")).toEqual(DONE);
        expect([await uids(site), shop.names()]).toEqual([{}, []]);
      }
    }
    expect(crashes).toBeGreaterThan(8);
  },
);
