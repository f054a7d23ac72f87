import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { readClusterValues } from "../../../src/delivery/revision/cluster-values.ts";
import { factsFor } from "../../../src/delivery/revision/facts.ts";
import { render } from "../../../src/delivery/revision/render.ts";
import { SAVED_AS } from "../../support/saved-as.ts";
import { $, among, configMap, revisionOf, secretWith } from "./sources.ts";

const PARIS = {
  name: "paris",
  path: "root/eu/paris",
  labels: { "topology.kubernetes.io/region": "eu", size: "large", floor: "3" },
  values: { replicas: 3, on: false, db: { host: "h", ports: [5432] }, "tls.crt": "pem", empty: "", unset: null },
};
const custom = (spec: unknown) => ({ apiVersion: "example.com/v1", kind: "Thing", metadata: { name: "t" }, spec });

async function rendered(manifests: object[], spec = {}, listing: object = PARIS) {
  const revision = await revisionOf(manifests, spec);
  return render(revision, factsFor(revision, listing)).map((json) => JSON.parse(json));
}

describe("placeholders", () => {
  test.each([
    [`${$("name")}.${$("labels.topology.kubernetes.io/region")}`, "paris.eu"],
    [$("labels.floor"), "3"],
    [$("labels.absent:-2"), "2"],
    [$("values.replicas"), 3],
    [$("values.on:-true"), false],
    [$("values.db"), PARIS.values.db],
    [$("values.db.ports.0"), 5432],
    [$("values.tls.crt"), "pem"],
    [`n=${$("values.replicas")} ${$("values.db.ports")}`, "n=3 [5432]"],
    [$("values.empty"), ""],
    [$("values.empty:-x"), "x"],
    [$("values.unset:-http://a:80/$b"), "http://a:80/$b"],
    [$("values.absent:-"), ""],
    [$("values.absent:-2"), 2],
    [$('values.absent:-"2"'), "2"],
    [$("values.absent:-1.10"), "1.10"],
    [`$${$("name")} $${$("value.x")} ${$("name")}`, `${$("name")} ${$("value.x")} paris`],
  ])("%s gives %j", async (text, expected) => {
    expect(await rendered([custom(text)])).toEqual([custom(expected)]);
  });

  test("nothing else with a $ is touched", async () => {
    const text = `$$ $(A) \${HOME} $\${HOME} \${cluster} \${cluster:regex} ${$("id")} $${$("namespace")} $& \${`;
    expect(await rendered([custom(`${text}${$("name")}`)])).toEqual([custom(`${text}paris`)]);
  });

  test("a value is only ever text, whatever it holds", async () => {
    const revision = await revisionOf([custom([`<${$("values.a")}>`, $("values.a")])]);
    const bits = fc.constantFrom($("name"), $("values.a"), "$", "$&", '"', "\\", "\n", "}", ": ", "---", "\ud800");
    fc.assert(
      fc.property(fc.string({ unit: bits }), (a) => {
        const [json] = render(revision, factsFor(revision, { ...PARIS, values: { a } }));
        expect(JSON.parse(json)).toEqual(custom([`<${a}>`, a]));
      }),
      { seed: 1 },
    );
  });

  test("a number is text where Kubernetes takes nothing else, and in a key", async () => {
    const pod = (value: unknown, number: unknown) => ({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: value, labels: { a: value } },
      spec: { priority: number, containers: [{ name: "c", args: [value], env: [{ name: "A", value }] }] },
    });
    const replicas = $("values.replicas");
    expect(await rendered([pod(replicas, replicas), configMap("c", { [`${replicas}.conf`]: replicas })])).toEqual([
      pod("3", 3),
      configMap("c", { "3.conf": "3" }),
    ]);
  });

  test.each(["values.absent", "values.unset", "values.constructor", "values.db.ports.length", "labels.absent"])(
    "%s is missing, and is named with its object and field",
    async (inner) => {
      await expect(rendered([configMap("c", { a: $(inner) })])).rejects.toMatchObject({
        reason: "MissingValue",
        message: `ConfigMap c: data.a needs the ${inner.replace("s.", " ")}, which this cluster lacks`,
      });
    },
  );

  test.each([
    ["a name that is a path", [configMap($("values.a"))], "../hunter2", 'holds "/"'],
    ["two objects one", [configMap($("values.a")), configMap("b")], "b", "come out as one object"],
    ["two keys one", [configMap("c", { [$("values.a")]: "", b: "" })], "b", "two keys of data"],
    ["a number lose digits", [custom($("values.a"))], 2 ** 64, "the value a has a number that is too long"],
    ["an object too large", [custom($("values.a").repeat(40))], "x".repeat(100_000), "limit of 3 MiB"],
    ["the values too many", [custom($("values.a:-x"))], "x".repeat(300_000), "limit of 256 KiB"],
  ])("a value that makes %s fails the cluster", async (_, manifests, a, message) => {
    const error = await rendered(manifests, {}, { ...PARIS, values: { a } }).catch((thrown) => thrown);
    expect(error).toMatchObject({ name: "RenderError", message: expect.stringContaining(message) });
    expect(error.message).not.toContain("hunter2");
  });

  test("no default stands in for values that were withheld from this origin", async () => {
    const listing = { ...PARIS, values: undefined, valuesWithheld: true };
    await expect(rendered([custom($("values.a:-x"))], {}, listing)).rejects.toThrow("limit of 256 KiB");
  });
});

describe("variants", () => {
  const web = (spec: object) => ({
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "web" },
    spec: { template: { spec } },
  });
  const app = {
    name: "app",
    args: ["a"],
    env: [{ name: "A", value: "1" }],
    ports: [{ containerPort: 53 }, { containerPort: 53, protocol: "UDP" }],
  };
  const side = { name: "side" };
  const variant = (name: string, patch: unknown, kind = "Deployment", clusterSelector = "*") => ({
    name,
    clusterSelector,
    patches: [{ target: { kind }, patch }],
  });
  const withContainers = (containers: unknown) =>
    rendered([web({ containers: [app, side] })], { variants: [variant("v", { spec: web({ containers }).spec })] });

  test.each([
    ["a field of one container", [{ name: "side", image: "i" }], [app, { ...side, image: "i" }]],
    ["a new container last", [{ name: "new" }], [app, side, { name: "new" }]],
    ["a list without keys whole", [{ name: "app", args: ["b"] }], [{ ...app, args: ["b"] }, side]],
    ["null as a removal", [{ name: "app", env: null }], [{ ...app, env: undefined }, side]],
    ["$patch: delete", [{ name: "app", $patch: "delete" }], [side]],
    ["$patch: replace", [{ $patch: "replace" }, side], [side]],
    [
      "env by name",
      [{ name: "app", env: [{ name: "B", value: $("name") }] }],
      [{ ...app, env: [...app.env, { name: "B", value: "paris" }] }, side],
    ],
    [
      "ports by number and protocol",
      [{ name: "app", ports: [{ containerPort: 53, protocol: "UDP", name: "dns" }] }],
      [{ ...app, ports: [app.ports[0], { ...app.ports[1], name: "dns" }] }, side],
    ],
  ])("an object merges %s", async (_, patch, containers) => {
    expect(await withContainers(patch)).toEqual([web({ containers })]);
  });

  test("a container without its name is an error, not a replacement", async () => {
    await expect(withContainers([{ image: "i" }])).rejects.toThrow("spec.template.spec.containers needs its name");
  });

  test("those that match apply in order, and a value that they replace is not needed", async () => {
    const add = (value: string) => [{ op: "add", path: "/spec/list/-", value }];
    const variants = [
      variant("first", { spec: { list: ["first"] } }, "Thing", "eu/**"),
      variant("other", add("other"), "Thing", "austin"),
      { ...variant("last", add("last"), "Thing"), clusterLabelSelector: { matchLabels: { size: "large" } } },
      variant("gone", { $patch: "delete" }, "ConfigMap"),
    ];
    const revision = await revisionOf([custom({ list: $("values.absent") }), configMap("c")], { variants });
    const once = render(revision, factsFor(revision, PARIS));
    expect(once.map((json) => JSON.parse(json))).toEqual([custom({ list: ["first", "last"] })]);
    expect(render(revision, factsFor(revision, PARIS))).toEqual(once);
  });

  test.each([
    [{ op: "replace", path: "/data/absent", value: "x" }, "(replace /data/absent) finds no such place"],
    [{ op: "test", path: "/data/a", value: "x" }, "(test /data/a) does not hold"],
    [{ op: "add", path: "/__proto__/a", value: "x" }, "(add /__proto__/a) finds no such place"],
  ])("the JSON patch %j fails by name, and shows no value", async (operation, problem) => {
    const variants = [variant("v", [operation], "ConfigMap")];
    await expect(rendered([configMap("c", { a: "hunter2" })], { variants })).rejects.toMatchObject({
      reason: "BadPatch",
      message: `patch 1 of the variant v (for ConfigMap) fails on ConfigMap c: operation 1 ${problem}`,
    });
  });

  test("a cluster is sent only what its own variants and the manifests use", async () => {
    const variants = [
      variant("mine", { a: $("labels.size") }, "Thing"),
      variant("other", { a: $("values.replicas") }, "Thing", "austin"),
    ];
    const revision = await revisionOf([custom([$("values.db.host"), `$${$("values.on")}`])], { variants });
    expect(factsFor(revision, PARIS)).toEqual({
      name: "paris",
      labels: { size: "large" },
      values: { "db.host": "h" },
      variants: ["mine"],
    });
  });
});

describe("clusterValuesFrom", () => {
  const read = (...secrets) => {
    const clusterValuesFrom = secrets.map(({ metadata: { name } }) => ({ secretRef: { name } }));
    return readClusterValues({ spec: { clusterValuesFrom } }, among(...secrets));
  };

  test("is laid over the Cluster's values in order, and each cluster has only its own", async () => {
    const values = await read(
      secretWith("one", { paris: "db: {user: u, id: 1234567890123456789}", austin: "db: {token: t}", lyon: "" }),
      secretWith("two", { "paris.yaml": SAVED_AS["PowerShell's UTF-16"]("db:\n  user: v\n") }),
    );
    const revision = await revisionOf([custom($("values.db"))]);
    expect(factsFor(revision, PARIS, values.get("paris")).values).toEqual({
      db: { ...PARIS.values.db, user: "v", id: "1234567890123456789" },
    });
  });

  test.each([
    [{ paris: "a: 1\nb: hunter2: x" }, "the key paris of the Secret s, line 2: "],
    [{ paris: "hunter2" }, "the key paris of the Secret s must hold one map"],
    [{ Paris_1: "a: hunter2" }, "the key Paris_1 of the Secret s cannot be a cluster's name"],
  ])("%j is named, and not quoted", async (data, message) => {
    const error = await read(secretWith("s", data)).catch((thrown) => thrown);
    expect(error.message).toContain(message);
    expect(error.message).not.toContain("hunter2");
  });
});
