import { describe, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { claim, config, crd, object, outcomes, PRUNE, STEP, sites, stateOf } from "./site.ts";

const open = sites("shed");
const DONE = { deleting: [], failures: [] };
const marksOf = ({ metadata }) =>
  Object.keys({ ...metadata.labels, ...metadata.annotations }).filter((key) => key.startsWith("owner."));
const namespaceOf = ({ namespace }, labels = {}, annotations = {}) => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name: namespace, labels, annotations },
});

describe("pruning", () => {
  test("only what is still its own goes, and what holds data stays unless it is annotated", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([
      ...["stays", "goes", "unmarked", "copied"].map((name) => config(name)),
      config("guarded", {}, { [PRUNE]: "false" }),
      claim("data"),
      claim("scratch", { [PRUNE]: "true" }),
      crd("kept.example.com"),
      namespaceOf(site),
    ]);
    await site.patch("configmaps/unmarked", { metadata: { labels: null, annotations: null } });
    const { labels, annotations } = (await site.get("configmaps/copied")).metadata;
    await site.remove("configmaps/copied");
    await site.create("configmaps", { metadata: { name: "copied", labels, annotations } });
    await site.patch("persistentvolumeclaims/scratch", { metadata: { finalizers: null } });

    const { surplus } = await shop.deliver([config("stays")]);
    expect(surplus.map((key) => key.split("/").at(-1)).sort()).toEqual(["goes", "scratch"]);
    const writes = await site.writesOf(async () => expect(await shop.prune()).toEqual(DONE));
    const deleted = writes.filter(({ method }) => method === "DELETE").map(({ url }) => url.split("/").at(-1));
    expect([deleted, shop.names()]).toEqual([["goes", "scratch"], ["stays"]]);
    for (const place of ["configmaps/guarded", "configmaps/copied", "persistentvolumeclaims/data"]) {
      expect(marksOf(await site.get(place))).toEqual([]);
    }
  });

  test("an object that is replaced between the look and the delete is spared", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([config("first", {}, { [STEP]: "1" }), config("second")]);
    await shop.want([]);
    const stale = await site.get("configmaps/second");
    await site.remove("configmaps/second");
    await site.create("configmaps", config("second"));
    site.proxy.inject({ status: 200, body: stale }, { when: ({ url }) => url.endsWith("/second") });
    expect(await shop.prune()).toEqual(DONE);
    expect([await site.get("configmaps/first"), marksOf(await site.get("configmaps/second"))]).toEqual([undefined, []]);
  });

  test("an entry lasts until its delete is confirmed, and earlier steps wait for that", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([config("operator"), config("held", {}, { [STEP]: "1" })]);
    await site.patch("configmaps/held", { metadata: { finalizers: ["example.com/hold"] } });
    const waiting = { deleting: [`ConfigMap ${site.namespace}/held`], failures: [] };
    expect(await shop.end("Remove")).toEqual(waiting);
    expect(await site.writesOf(async () => expect(await shop.end("Remove")).toEqual(waiting))).toEqual([]);
    expect(outcomes(await shop.pass())).toEqual({ operator: "Unchanged", held: "Terminating" });
    await site.patch("configmaps/held", { metadata: { finalizers: null } });
    expect([await shop.end("Remove"), shop.names(), await site.get("configmaps/operator")]).toEqual([
      DONE,
      [],
      undefined,
    ]);
  });

  test("Keep ends ownership, and changes nothing else", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([config("settings")]);
    expect([await shop.end("Keep"), shop.names()]).toEqual([DONE, []]);
    const kept = await site.get("configmaps/settings");
    expect([kept.data, marksOf(kept)]).toEqual([{ a: "1" }, []]);
  });

  test.for([
    ["an object of its goal", true],
    ["an object that must stay", true],
    ["another owner's object", true],
    ["nothing that stays", false],
  ])("a Namespace that may be pruned holds %s", async ([held, stays]) => {
    const site = open();
    const shop = site.owner();
    const annotations = { [PRUNE]: `${held !== "an object that must stay"}` };
    await shop.deliver([namespaceOf(site, {}, { [PRUNE]: "true" }), config("inside", {}, annotations)]);
    if (held === "another owner's object") await site.owner("other").deliver([config("theirs")]);
    site.restart();
    await shop.want(held === "an object of its goal" ? [config("inside")] : []);
    await shop.prune();
    expect((await site.get(`/api/v1/namespaces/${site.namespace}`)).status.phase).toBe(
      stays ? "Active" : "Terminating",
    );
  });

  test("an API that is missing is not taken for absence, unless its CRD is gone", async () => {
    const site = open();
    const [shop, kinds] = [site.owner(), site.owner("kinds")];
    const group = "missing.example.com";
    const serve = async (...served) => {
      await kinds.deliver([crd(group, { served })]);
      await eventually(async () => {
        const { versions = [] } = (await site.get(`/apis/${group}`)) ?? {};
        expect(versions.map(({ version }) => version)).toEqual(served);
        for (const one of ["v1", "v2"]) {
          const resources = (await site.get(`/apis/${group}/${one}`))?.resources ?? [];
          expect(resources.length > 0).toBe(served.includes(one));
        }
      });
    };
    const widgets = ["one", "two"].map((name) => object(`${group}/v1`, "Widget", name));
    await serve("v1");
    await shop.deliver(widgets);

    site.proxy.inject({ status: 503 }, { when: ({ url }) => url.startsWith(`/apis/${group}`), times: 99 });
    expect(outcomes(await shop.deliver(widgets))).toEqual({ one: "Unreachable", two: "Unreachable" });
    expect(await shop.prune()).toEqual(DONE);
    await shop.want(widgets.slice(1));
    expect([(await shop.prune()).failures.length, shop.names()]).toEqual([1, ["one", "two"]]);
    site.proxy.heal();
    site.proxy.inject({ status: 404 }, { when: ({ url }) => url.endsWith("/widgets/one") });
    expect([(await shop.prune()).failures.length, shop.names()]).toEqual([1, ["one", "two"]]);
    await serve();
    expect([(await shop.prune()).failures.length, shop.names()]).toEqual([1, ["one", "two"]]);

    await serve("v2");
    expect([await shop.prune(), shop.names()]).toEqual([DONE, ["two"]]);
    expect((await site.get(`/apis/${group}/v2/widgets`)).items).toHaveLength(1);
    await site.remove(`/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.${group}`);
    await eventually(async () => expect([await shop.end("Remove"), shop.names()]).toEqual([DONE, []]));
  });
});

describe("owners", () => {
  test("of two that come at once, one has the object, and the other names it and can never delete it", async () => {
    const site = open();
    const owners = [site.owner("a"), site.owner("b")];
    for (const owner of owners) await owner.want([config("shared", { by: owner.name })]);
    const passes = await Promise.all(owners.map((owner) => owner.pass()));
    expect(passes.map((pass) => outcomes(pass).shared).sort()).toEqual(["Applied", "Owned"]);
    const [first, second] = outcomes(passes[0]).shared === "Applied" ? owners : owners.toReversed();
    expect(stateOf(await second.pass(), "shared").message).toBe(`it belongs to ${first.name}`);
    expect(await site.writesOf(() => second.end("Remove"))).toEqual([]);
    first.lapse();
    expect(outcomes(await second.deliver([config("shared")]))).toEqual({ shared: "Applied" });
  });

  test.for(["the heir", "the old owner"])("an object that moves keeps its UID when %s acts first", async (first) => {
    const site = open();
    const [from, to] = [site.owner("from"), site.owner("to")];
    await from.deliver([config("moves", { a: "1", old: "1" })]);
    const uid = await site.uidOf("configmaps/moves");
    await from.want([]);
    await to.want([config("moves", { a: "2" })]);
    const acts = [() => to.pass(), () => from.prune()];
    for (const act of first === "the heir" ? acts : acts.toReversed()) await act();
    const moved = await site.get("configmaps/moves");
    expect([moved.metadata.uid, moved.data, Object.values(moved.metadata.annotations)]).toEqual([
      uid,
      { a: "2" },
      [to.name],
    ]);
    expect([from.names(), to.inventory.entries[0].uid]).toEqual([[], uid]);
  });

  test("a Namespace is shared, and goes only with its last owner", async () => {
    const site = open();
    const [a, b] = [site.owner("a"), site.owner("b")];
    const path = `/api/v1/namespaces/${site.namespace}`;
    const declared = (labels) => [namespaceOf(site, labels, { [PRUNE]: "true" })];
    await a.deliver(declared({ a: "1" }));
    expect(outcomes(await b.deliver(declared({ a: "2" })))).toEqual({ [site.namespace]: "Owned" });
    await b.deliver(declared({ b: "1" }));
    expect(await site.writesOf(() => Promise.all([a.pass(), b.pass()]))).toEqual([]);
    await a.end("Remove");
    expect(await site.get(path)).toMatchObject({
      metadata: { labels: { a: "1", b: "1" } },
      status: { phase: "Active" },
    });
    await b.end("Remove");
    expect((await site.get(path)).status.phase).toBe("Terminating");
  });
});

test("nothing is applied that could not be recorded first", async () => {
  const site = open();
  const shop = site.owner();
  await shop.want([config("settings")]);
  const save = () => Promise.reject(new Error("the store is full"));
  expect(await site.writesOf(() => expect(shop.pass({}, { save })).rejects.toThrow("the store is full"))).toEqual([]);
});
