/** Each case is set up twice. `kubectl apply --server-side` changes one copy, and our engine the other. */
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, inject, test } from "vitest";
import { LAST_APPLIED } from "../../src/apply/last-applied.ts";
import { DeadlineClient } from "../../src/commands/executor/deadline-client.ts";
import { applyManifests } from "../../src/commands/executor/manifests.ts";
import { kubernetesShim } from "../../src/commands/executor/shim.ts";
import { stdoutOf } from "../../src/playground/child.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";

const fleet = sharedFleet({ root: { gateway: true } });
const SIDES = ["theirs", "ours"];

const map = (data, metadata = {}) => ({ apiVersion: "v1", kind: "ConfigMap", metadata, data });
const secret = (stringData) => ({ apiVersion: "v1", kind: "Secret", metadata: {}, stringData });
const deployment = (container, spec = {}) => ({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: {},
  spec: {
    selector: { matchLabels: { app: "a" } },
    template: { metadata: { labels: { app: "a" } }, spec: { containers: [{ name: "a", image: "a", ...container }] } },
    ...spec,
  },
});
const service = (...ports) => ({ apiVersion: "v1", kind: "Service", metadata: {}, spec: { clusterIP: "None", ports } });
const hook = (events) => map({ a: "1" }, { annotations: { "helm.sh/hook": events } });
const env = (...names) => ({ env: names.map((name) => ({ name, value: "1" })) });
const OLD = map({ level: "1", debug: "on" });
const NEW = map({ level: "2" });
const [TWO_KEYS, ONE_KEY] = [secret({ kept: "é", retired: "hunter2" }), secret({ kept: "é" })];
const onlyKept = (object) => {
  expect(Object.keys(object.data)).toEqual(["kept"]);
  expect(object.metadata.annotations).toBeUndefined();
};

/** `first` is what happened before, in the order of STEPS. `unlike` checks our copy where it is meant to differ. */
const CASES = {
  fresh: { first: {}, after: NEW, outcome: "Created" },
  same: { first: { earlier: OLD }, after: OLD, outcome: "Unchanged" },
  dropped: { first: { earlier: OLD }, after: NEW, outcome: "Configured" },
  "client-side": { first: { apply: OLD }, after: NEW, outcome: "Configured" },
  "client-side-same": { first: { apply: OLD }, after: OLD, outcome: "Configured" },
  "client-side-lists": {
    first: { apply: deployment(env("A", "B"), { replicas: 3 }) },
    after: deployment({ image: "b", ...env("B") }),
    outcome: "Configured",
  },
  "client-side-invalid": { first: { apply: OLD }, after: map({ "no good": "1" }), outcome: "Failed" },
  "client-side-then-forced": { first: { apply: OLD, earlier: NEW }, after: NEW, outcome: "Configured" },
  "server-side": { first: { serverSide: OLD }, after: NEW, outcome: "Configured" },
  "client-then-server-side": { first: { apply: OLD, serverSide: OLD }, after: NEW, outcome: "Configured" },
  created: { first: { create: OLD }, after: NEW, outcome: "Failed" },
  "created-and-added-to": { first: { create: OLD }, after: map({ more: "1" }), outcome: "Configured" },
  "created-then-applied": { first: { create: OLD, apply: OLD }, after: NEW, outcome: "Configured" },
  "created-then-applied-ports": {
    first: { create: service({ port: 80, name: "a" }), apply: service({ port: 80, name: "a" }) },
    after: service({ port: 80, name: "b" }),
    outcome: "Configured",
  },
  edited: { first: { create: OLD, edit: OLD }, after: map({ debug: "off" }), outcome: "Failed" },
  "applied-then-edited": {
    first: { apply: OLD, edit: OLD },
    after: map({ level: "2", debug: "on" }),
    outcome: "Failed",
  },
  "edited-elsewhere": { first: { apply: OLD, edit: OLD }, after: NEW, outcome: "Configured" },
  helm: { first: { helm: OLD }, after: NEW, outcome: "Failed" },
  "helm-same": { first: { helm: OLD }, after: OLD, outcome: "Unchanged" },
  "secret-created": { first: { create: TWO_KEYS }, after: secret({ kept: "new" }), outcome: "Configured" },
  "secret-same": { first: { earlier: TWO_KEYS }, after: TWO_KEYS, outcome: "Unchanged" },
  "install-hook": { first: {}, after: hook("pre-install,pre-delete"), outcome: "Created" },

  "secret-loses-a-key": { first: { earlier: TWO_KEYS }, after: ONE_KEY, outcome: "Configured", unlike: onlyKept },
  "secret-server-side": { first: { serverSide: TWO_KEYS }, after: ONE_KEY, outcome: "Configured", unlike: onlyKept },
  "secret-client-side": { first: { apply: TWO_KEYS }, after: ONE_KEY, outcome: "Configured", unlike: onlyKept },
  shared: {
    first: { serverSide: map({ theirs: "1" }), earlier: OLD },
    after: NEW,
    outcome: "Configured",
    unlike: (object) => expect(object.data).toEqual({ theirs: "1", level: "2" }),
  },
  "other-probe": {
    first: { apply: deployment({ livenessProbe: { httpGet: { port: 80 } } }) },
    after: deployment({ livenessProbe: { exec: { command: ["true"] } } }),
    outcome: "Configured",
    unlike: (object) => expect(object.spec.template.spec.containers[0].livenessProbe).not.toHaveProperty("httpGet"),
  },
  "being-deleted": {
    first: { earlier: map({ level: "1" }, { finalizers: ["example.com/hold"] }), delete: OLD },
    after: map({ level: "2" }, { finalizers: ["example.com/hold"] }),
    outcome: "Failed",
    unlike: (object) => expect(object.data).toEqual({ level: "1" }),
  },
  "delete-hook": {
    first: {},
    after: hook("pre-delete, Test"),
    outcome: "Skipped",
    unlike: (object) => expect(object).toBeUndefined(),
  },
};

const placed = (object, name, namespace) => ({ ...object, metadata: { ...object.metadata, name, namespace } });
const inputOf = (items) => ({ input: JSON.stringify({ apiVersion: "v1", kind: "List", items }) });
const kubectl = (line, items) => fleet.controlPlane().kubectl([...line.split(" "), "-f", "-"], inputOf(items));
const within = (side, items) => items.filter(({ metadata }) => metadata.namespace === side);
const afters = (side) => Object.entries(CASES).map(([name, { after }]) => placed(after, name, side));
const SERVER_SIDE = "apply --server-side --validate=false";

async function helmInstall(items) {
  const chart = scratchDir("chart");
  mkdirSync(join(chart, "templates"));
  writeFileSync(join(chart, "Chart.yaml"), "apiVersion: v2\nname: a\nversion: 1.0.0\n");
  writeFileSync(join(chart, "templates/all.yaml"), items.map((item) => JSON.stringify(item)).join("\n---\n"));
  const kubeconfig = `--kubeconfig=${fleet.controlPlane().kubeconfig}`;
  await stdoutOf([inject("binaries").helm, "install", "a", chart, kubeconfig], { env: { HOME: chart } });
}

async function edit(items) {
  const home = scratchDir("edit");
  const kubeconfig = `--kubeconfig=${fleet.controlPlane().kubeconfig}`;
  for (const side of SIDES) {
    const names = within(side, items).map(({ metadata }) => `configmap/${metadata.name}`);
    await stdoutOf([inject("binaries").kubectl, kubeconfig, "edit", "--validate=false", "-n", side, ...names], {
      env: { HOME: home, PATH: process.env.PATH, KUBE_EDITOR: "sed -i /debug:..on/s/on/edited/" },
    });
  }
}

const STEPS = {
  helm: helmInstall,
  create: (items) => kubectl("create --validate=false", items),
  apply: (items) => kubectl("apply --validate=false", items),
  serverSide: (items) => kubectl(SERVER_SIDE, items),
  edit,
  /** Each side's own earlier apply. Ours is a bare one, as release 0.1.0 made it. */
  async earlier(items) {
    await kubectl(`${SERVER_SIDE} --force-conflicts`, within("theirs", items));
    for (const item of within("ours", items)) {
      await fleet.client.json({
        method: "PATCH",
        path: `/api/v1/namespaces/ours/${item.kind.toLowerCase()}s/${item.metadata.name}?fieldManager=clustercontroller&force=true`,
        headers: { "content-type": "application/apply-patch+yaml" },
        body: item,
      });
    }
  },
  delete: (items) => kubectl("delete --wait=false", items),
};

function apply(items, options = {}) {
  const shim = kubernetesShim(fleet.client, undefined);
  const { signal } = new AbortController();
  const client = new DeadlineClient({ shim, clock: systemClock, idempotencyKey: "a", timeoutSeconds: 60, signal });
  const manifests = items.map((item) => JSON.stringify(item));
  const manner = { namespace: "default", forceConflicts: false, dryRun: false, timeoutSeconds: 60, ...options };
  return applyManifests({ manifests, ...manner }, client, () => {});
}

async function storedIn(side) {
  const paths = ["configmaps", "secrets", "services"].map((plural) => `/api/v1/namespaces/${side}/${plural}`);
  const lists = await Promise.all(
    [...paths, `/apis/apps/v1/namespaces/${side}/deployments`].map((path) =>
      fleet.client.json({ method: "GET", path }),
    ),
  );
  return Object.fromEntries(lists.flatMap(({ items }) => items).map((item) => [item.metadata.name, item]));
}

function contentOf({ metadata: { labels, annotations, finalizers }, ...rest }) {
  const { [LAST_APPLIED]: text, ...others } = annotations ?? {};
  const { metadata, ...lastApplied } = JSON.parse(text ?? "{}");
  return { ...rest, labels, finalizers, annotations: others, lastApplied, lastName: metadata?.name };
}

const namespace = (name, labels = {}) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
const byName = ({ objects }) => Object.fromEntries(objects.map((object) => [object.name, object]));

describe("beside kubectl", () => {
  const seen = {};

  beforeAll(async () => {
    await apply(SIDES.map((side) => namespace(side)));
    for (const [step, run] of Object.entries(STEPS)) {
      const cases = Object.entries(CASES).filter(([, { first }]) => step in first);
      await run(SIDES.flatMap((side) => cases.map(([name, { first }]) => placed(first[step], name, side))));
    }
    seen.before = await storedIn("ours");
    seen.predicted = await apply(afters("ours"), { dryRun: true });
    seen.afterDryRun = await storedIn("ours");
    seen.answer = await apply(afters("ours"));
    const flags = [...SERVER_SIDE.split(" "), "-f", "-"];
    seen.kubectl = await fleet.controlPlane().tryKubectl(flags, inputOf(afters("theirs")));
    [seen.theirs, seen.ours] = await Promise.all(SIDES.map(storedIn));
  });

  test.each(Object.entries(CASES))("%s", (name, { outcome, unlike }) => {
    const result = byName(seen.answer)[name];
    expect(result.outcome, result.message).toBe(outcome);
    expect(byName(seen.predicted)[name].outcome).toBe(outcome);
    if (outcome === "Failed")
      expect(seen.ours[name].metadata.managedFields).toEqual(seen.before[name].metadata.managedFields);
    if (unlike) {
      unlike(seen.ours[name]);
      expect(() => unlike(seen.theirs[name])).toThrow();
    } else {
      expect(seen.kubectl.stdout.includes(`/${name} serverside-applied`), seen.kubectl.stderr).toBe(
        outcome !== "Failed",
      );
      expect(contentOf(seen.ours[name])).toEqual(contentOf(seen.theirs[name]));
    }
  });

  test("one failure fails the whole, and a conflict names only the fields that are really another's", () => {
    expect([seen.kubectl.code, seen.answer.state]).toEqual([1, "Failed"]);
    for (const answer of [seen.predicted, seen.answer]) {
      expect(byName(answer)["applied-then-edited"].message).toMatch(
        /^Apply failed with 1 conflict.*kubectl-edit.*debug$/,
      );
    }
  });

  test("a dry run changes nothing, not even who owns a field", () => {
    expect(seen.afterDryRun).toEqual(seen.before);
  });

  test("a second apply writes nothing", async () => {
    const applied = afters("ours").filter(
      ({ metadata }) => !["Failed", "Skipped"].includes(CASES[metadata.name].outcome),
    );
    const { objects } = await apply(applied);
    expect(objects.map(({ outcome }) => outcome)).toEqual(applied.map(() => "Unchanged"));
    expect(await storedIn("ours")).toEqual(seen.ours);
  });

  test("kubectl apply can take an object back", async () => {
    await apply([placed(map({ level: "2", added: "1" }), "client-side", "ours")]);
    await kubectl("apply --validate=false", [placed(map({ level: "3" }), "client-side", "ours")]);
    expect((await storedIn("ours"))["client-side"].data).toEqual({ level: "3" });
  });

  test("the warnings are the same, on a dry run too, and a confidential one quotes nothing", async () => {
    await apply([namespace("strict", { "pod-security.kubernetes.io/warn": "baseline" })]);
    const items = [
      placed(deployment({ name: "hunter2", securityContext: { capabilities: { add: ["SYS_ADMIN"] } } }), "a", "strict"),
    ];
    const flags = [...SERVER_SIDE.split(" "), "--dry-run=server", "-f", "-"];
    const { code, stderr } = await fleet.controlPlane().tryKubectl(flags, inputOf(items));
    expect([code, stderr]).toEqual([0, expect.stringContaining("PodSecurity")]);
    expect((await apply(items, { dryRun: true, confidential: true })).objects[0].message).toBe(
      'warning: would violate PodSecurity "baseline:latest" (the rest is withheld, as it may quote a Secret)',
    );
    for (const dryRun of [true, false]) {
      const message = stderr.trim().replace("Warning", "warning");
      expect(await apply(items, { dryRun })).toMatchObject({ state: "Succeeded", objects: [{ message }] });
    }
  });
});

test("unlike kubectl, apply ignores the context's namespace, and refuses two objects with no --- between them", async () => {
  const kubeconfig = join(scratchDir("context"), "kubeconfig");
  copyFileSync(fleet.controlPlane().kubeconfig, kubeconfig);
  const flag = `--kubeconfig=${kubeconfig}`;
  await fleet.kubectl([flag, "config", "set-context", "--current", "--namespace=kube-public"]);
  const [one, two] = ["one", "two"].map((name) => `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\n`);
  await fleet.kubectl([flag, ...SERVER_SIDE.split(" "), "-f", "-"], { input: one + two });
  expect(await storedIn("kube-public")).toHaveProperty("two");
  expect(await storedIn("kube-public")).not.toHaveProperty("one");

  const ours = (input) => fleet.cli(["apply", "root", flag, "-f", "-"], { input });
  expect(await ours(one + two)).toMatchObject({ code: 2 });
  expect((await ours(one)).stdout).toContain("ConfigMap default/one");
});

test("a dry run foresees that a takeover drops a field which is required", async () => {
  await kubectl("apply --validate=false", [placed(deployment({}), "partial", "default")]);
  const items = [placed({ ...deployment({}), spec: { replicas: 2 } }, "partial", "default")];
  for (const dryRun of [true, false]) {
    expect((await apply(items, { dryRun })).objects).toMatchObject([{ outcome: "Failed", code: 422 }]);
  }
});

test("an object in a namespace that is being deleted fails", async () => {
  const items = [placed(OLD, "a", "leaving")];
  await apply([namespace("leaving"), ...items]);
  await fleet.client.json({ method: "DELETE", path: "/api/v1/namespaces/leaving" });
  expect((await apply(items)).objects).toMatchObject([
    { outcome: "Failed", message: expect.stringContaining("its namespace is being deleted") },
  ]);
});

test("a dry run does not judge an object by the CRD that the same set replaces", async () => {
  const version = (name, ...fields) => {
    const properties = Object.fromEntries(fields.map((field) => [field, { type: "string" }]));
    return { name, served: true, storage: name === "v1", schema: { openAPIV3Schema: { type: "object", properties } } };
  };
  const crd = (...versions) => ({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: "gears.example.com" },
    spec: { group: "example.com", scope: "Cluster", names: { kind: "Gear", plural: "gears" }, versions },
  });
  const gear = (name, fields) => ({ apiVersion: `example.com/${name}`, kind: "Gear", metadata: { name }, ...fields });
  await apply([crd(version("v1", "a")), gear("v1", { a: "1" })]);
  expect((await apply([crd(version("v1", "a")), gear("v1", { b: "1" })], { dryRun: true })).state).toBe("Failed");

  const items = [crd(version("v1", "a", "b"), version("v2", "a", "b")), gear("v1", { b: "1" }), gear("v2", { b: "1" })];
  const message = expect.stringContaining("not checked");
  expect((await apply(items, { dryRun: true })).objects).toMatchObject([
    { outcome: "Configured" },
    { outcome: "Configured", message },
    { outcome: "Created", message },
  ]);
  expect((await apply(items)).objects.map(({ outcome }) => outcome)).toEqual(["Configured", "Configured", "Created"]);
});

test("of manifests that the command line carried, only those with a Secret have their reason withheld", async () => {
  const labels = { a: "not valid" };
  const objects = [
    map({}, { labels }),
    { ...secret({}), metadata: { labels } },
    map({ a: "kind: Secret" }, { labels }),
  ];
  const items = objects.map((object) => placed(object, "refused", "default"));
  const quotes = async (options) =>
    (await apply(items, options)).objects.map(({ message }) => message.includes(labels.a));
  expect(await quotes({ confidential: true, onlySecrets: true })).toEqual([true, false, false]);
  expect(await quotes({ confidential: true })).toEqual([false, false, false]);
});

test("a hook is named and fails nothing, inline or in a file", async () => {
  const manifests = [placed(hook("pre-delete"), "cleanup", "default"), placed(NEW, "wanted", "default")];
  const { results } = await fleet.command({ clusterSelector: "root", manifests, rollout: { waitForReady: true } });
  expect(results.root.state).toBe("Succeeded");
  expect(byName(results.root).cleanup).toMatchObject({ outcome: "Skipped", message: expect.stringContaining("hooks") });
  expect(await fleet.cli(["apply", "root", "-f", "-"], inputOf(manifests))).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("Skipping ConfigMap cleanup"),
  });
  expect(await storedIn("default")).not.toHaveProperty("cleanup");
});

test("an inline integer that may have been rounded is refused", async () => {
  const manifests = [placed(deployment({}, { minReadySeconds: 2 ** 53 }), "long", "default")];
  const { status } = await fleet.command({ clusterSelector: "root", manifests });
  expect(status.phase).toBe("Invalid");
  expect(JSON.stringify(status.conditions)).toContain("manifestsFrom");
});

test("an aggregated API that is down is unavailable, not absent", async () => {
  const spec = { group: "down.example.com", version: "v1", groupPriorityMinimum: 1, versionPriority: 1 };
  const service = { namespace: "default", name: "absent" };
  const metadata = { name: "v1.down.example.com" };
  await apply([{ apiVersion: "apiregistration.k8s.io/v1", kind: "APIService", metadata, spec: { ...spec, service } }]);
  const items = [{ apiVersion: "down.example.com/v1", kind: "Thing", metadata: { name: "a" } }];
  const message = expect.stringContaining("the API down.example.com/v1 is unavailable");
  await eventually(async () => expect((await apply(items)).objects).toMatchObject([{ message }]));
  await eventually(async () =>
    expect(await fleet.cli(["get", "root", "things"])).toMatchObject({ code: 1, stderr: message }),
  );
  expect((await fleet.cli(["get", "root", "things.apps"])).stderr).toContain("has no resource type");
});
