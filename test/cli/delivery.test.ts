import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { eventually } from "../support/eventually.ts";
import { configMap, deliveringFleet, directoryOf, ended } from "./delivering.ts";

const { fleet, cli, stored, packed, textIn } = deliveringFleet();

test("an app is delivered, changed, rolled back and removed, also where a cluster is away", async () => {
  const values = directoryOf({ "root.yaml": "city: Home", "paris.yaml": "city: Paris" });
  const secret = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: shop}\nstringData: {password: hunter2}\n";
  const [first, second] = ["one", "two"].map((word) => configMap("shop", `${word} \${cluster.values.city}`) + secret);

  const created = await cli(`deliver shop * -f - --cluster-values ${values} -o json`, first);
  expect(created).toMatchObject(ended(0, "2 of 2 ready"));
  const ready = { state: "Ready", revision: 1 };
  expect(JSON.parse(created.stdout)).toEqual({
    name: "shop",
    phase: "Ready",
    revision: 1,
    clusters: { paris: ready, root: ready },
  });
  expect(await textIn("paris", "shop")).toBe("one Paris");
  expect(JSON.stringify(await stored("shop"))).not.toContain("hunter2");

  const before = await packed("shop");
  expect(await cli("deliver shop -f -", second)).toMatchObject(ended(0, "Ready at revision 2"));
  expect(await textIn("paris", "shop")).toBe("two Paris");
  const after = await packed("shop");
  expect([after.length, after.filter((name) => before.includes(name))]).toEqual([
    2,
    [expect.stringMatching(/^values-/)],
  ]);
  const rendered = parseAllDocuments((await cli("delivery render shop root --revision 1")).stdout);
  expect(rendered.map((each) => each.toJS())).toMatchObject([{ data: { text: "one Home" } }, { kind: "Secret" }]);

  const fewer = await cli(`deliver shop --cluster-values ${directoryOf({ "root.yaml": "city: Home" })} --dry-run`);
  expect(fewer).toMatchObject(ended(0, "has no values for paris"));

  expect(await cli("delivery rollback shop")).toMatchObject(ended(0, "Ready at revision 3"));
  expect(await textIn("paris", "shop")).toBe("one Paris");
  expect((await cli("delivery history shop")).stdout).toMatch(/^3 .* rollback to 1$/m);
  expect(await cli("deliver shop -f -", second)).toMatchObject(ended(1, /not delivered.*rollback shop --to 2/s));
  expect(await cli("deliver shop -n other")).toMatchObject(ended(2, "would end the rollback of shop to revision 1"));
  expect(await cli("deliver shop -n other -f - --dry-run", second)).toMatchObject(ended(0, "This is a dry run"));

  await fleet.daemon("paris").stop();
  await fleet.untilPhase("Offline", "paris");
  const without = await cli("deliver shop -f - -o json", configMap("shop", "three"));
  expect(without).toMatchObject(ended(0, /Offline.*: paris/));
  expect(JSON.parse(without.stdout).clusters).toMatchObject({
    paris: { offline: true, revision: 3 },
    root: { revision: 4 },
  });
  expect(await cli("delivery remove shop")).toMatchObject(ended(0, /ConfigMap shop.*shop removed\nOffline.*: paris/s));
  expect([await textIn("root", "shop"), await stored("shop"), await packed("shop")]).toEqual(["", undefined, []]);
  await fleet.daemon("paris").start();
  await eventually(async () => expect(await textIn("paris", "shop")).toBe(""));
  await fleet.untilPhase("Online", "paris");
});

test("a halt says what to type, and only that passes it", async () => {
  const many = Array.from({ length: 8 }, (_, index) => configMap(`many-${index}`));
  expect((await cli("deliver many paris -f -", many.join(""))).code).toBe(0);
  expect(await cli("deliver many -f -", many[0])).toMatchObject(ended(1, /7 of 8.*promote many --allow-removal/s));
  expect(await cli("delivery remove many --dry-run")).toMatchObject(ended(0, "Removing 8 objects"));
  expect(await cli("delivery promote many")).toMatchObject(ended(1, "--allow-removal"));
  expect(await textIn("paris", "many-7")).toBe("one");
  expect(await cli("delivery promote many --allow-removal")).toMatchObject(ended(0, "Ready at revision 2"));
  expect(await textIn("paris", "many-7")).toBe("");
  expect(await cli("delivery remove many")).toMatchObject(ended(0, /many removed\n$/));
  expect(await textIn("paris", "many-0")).toBe("");
});
