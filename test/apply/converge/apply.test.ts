import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { STRETCH } from "../../../src/apply/converge/pass.ts";
import { eventually } from "../../support/eventually.ts";
import { isWatch } from "../../support/fault-proxy.ts";
import { scratchDir } from "../../support/scratch.ts";
import { claim, config, crd, deployment, job, object, outcomes, RECREATE, STEP, sites, stateOf } from "./site.ts";

const open = sites("converge");
const secret = (name, stringData, rest = {}) => object("v1", "Secret", name, { stringData, ...rest });
const service = (name, spec = {}) => object("v1", "Service", name, { spec: { ports: [{ port: 80 }], ...spec } });
const hpa = (name, apiVersion = "autoscaling/v2") =>
  object(apiVersion, "HorizontalPodAutoscaler", "scaler", {
    spec: { maxReplicas: 9, scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name } },
  });
const setImage = (image) => [{ op: "replace", path: "/spec/template/spec/containers/0/image", value: image }];

/** Makes the site's namespace, with a webhook that sets the fields which `changesTo` gives by their pointers. */
async function mutate(site, rules, changesTo) {
  const [cert, key] = ["crt", "key"].map((name) => join(scratchDir("webhook"), name));
  const flags = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hook".split(" ");
  const files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key];
  execFileSync("openssl", [...flags, ...files], { stdio: "ignore" });
  const server = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, async (request, response) => {
    const { apiVersion, kind, request: review } = await json(request);
    const changes = Object.entries(changesTo(review.object)).map(([path, value]) => ({ op: "add", path, value }));
    const answer = { uid: review.uid, allowed: true, patchType: "JSONPatch", patch: btoa(JSON.stringify(changes)) };
    response.end(JSON.stringify({ apiVersion, kind, response: answer }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
  const webhook = {
    name: "mutate.example.com",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: readFileSync(cert, "base64") },
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": site.namespace } },
    rules: rules.map((rule) => ({ ...rule, apiVersions: ["v1"] })),
  };
  await site.create(hooks, { metadata: { name: site.namespace }, webhooks: [webhook] });
  onTestFinished(async () => {
    await site.remove(`${hooks}/${site.namespace}`);
    server.close().closeAllConnections();
  });
  await site.makeNamespace();
}

describe("comparing", () => {
  test("a second pass writes and saves nothing, whatever the server adds or rewrites, and after a restart too", async () => {
    const site = open();
    const shop = site.owner();
    const resources = { limits: { cpu: "1000m", memory: "1024Mi" } };
    const manifests = [deployment("web", {}, { resources, ports: [{ containerPort: 80 }] }), service("front")];
    const first = await shop.deliver([...manifests, secret("key", { a: "b" }), config("empty", {})]);
    expect(outcomes(first)).toEqual({ web: "Applied", front: "Applied", key: "Applied", empty: "Applied" });
    expect((await site.get("deployments/web")).spec.template.spec.containers[0].resources.limits.cpu).toBe("1");
    expect(shop.inventory.entries.find(({ name }) => name === "web").uid).toBe(await site.uidOf("deployments/web"));

    const { saves } = shop;
    site.restart();
    expect(await site.writesOf(() => shop.pass())).toEqual([]);
    expect(new Set(Object.values(outcomes(await shop.pass())))).toEqual(new Set(["Unchanged"]));
    expect(shop.saves).toBe(saves);
  });

  test("what a webhook changes or stamps anew on each write is no drift", async () => {
    const site = open();
    let stamps = 0;
    const rules = [{ apiGroups: [""], resources: ["configmaps"], operations: ["CREATE", "UPDATE"] }];
    await mutate(site, rules, () => ({ "/data/a": "mirrored", "/data/stamp": `${++stamps}` }));
    await eventually(async () => {
      const made = await site.create("configmaps", { metadata: { generateName: "probe-" }, data: { a: "1" } });
      expect(made.data.a).toBe("mirrored");
    });

    const shop = site.owner();
    await shop.deliver([config("settings", { a: "1", b: "1" })]);
    expect(await site.writesOf(() => shop.pass())).toEqual([]);
    await site.patch("configmaps/settings", { data: { b: "2" } });
    expect(stateOf(await shop.pass(), "settings")).toMatchObject({
      outcome: "Repaired",
      message: "it differs in data.b",
    });
  });

  test("what a webhook set for good when an object was made is no drift, and runs no Job again", async () => {
    const site = open();
    const rules = [{ apiGroups: ["", "batch"], resources: ["jobs", "persistentvolumeclaims"], operations: ["CREATE"] }];
    await mutate(site, rules, ({ kind }) =>
      kind === "Job"
        ? { "/spec/template/spec/containers/0/image": "mirror/app:1" }
        : { "/spec/storageClassName": "local" },
    );
    await eventually(async () => {
      const made = await site.create("jobs", { ...job(""), metadata: { generateName: "probe-" } });
      expect(made.spec.template.spec.containers[0].image).toBe("mirror/app:1");
    });

    const shop = site.owner();
    const data = claim("data", undefined, { storageClassName: "fast" });
    await shop.deliver([job("migrate", {}, { note: "ours" }), data]);
    const uid = await site.uidOf("jobs/migrate");
    await site.endJob("migrate");
    const quiet = async () => expect(outcomes(await shop.pass())).toEqual({ migrate: "Unchanged", data: "Unchanged" });
    expect(await site.writesOf(quiet)).toEqual([]);

    await site.patch("jobs/migrate", { metadata: { annotations: { note: "theirs" } } });
    expect(outcomes(await shop.pass()).migrate).toBe("Repaired");
    expect((await site.get("jobs/migrate")).metadata).toMatchObject({ uid, annotations: { note: "ours" } });
    expect(await site.writesOf(quiet)).toEqual([]);

    await shop.deliver([job("migrate", { image: "app:2" }), data]);
    expect(await site.uidOf("jobs/migrate")).not.toBe(uid);
  });

  test("drift is named with its writer, and repaired only where that is allowed", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([deployment("web"), config("lost"), config("next")]);
    await site.patch("deployments/web", setImage("app:other"));
    await site.patch("deployments/web", { metadata: { labels: { theirs: "1" } } });
    await site.remove("configmaps/lost");
    await shop.want([deployment("web"), config("lost"), config("next", { a: "2" })]);

    const drifted = { web: "Drifted", lost: "Drifted" };
    const look = async () =>
      expect(outcomes(await shop.pass({ writes: "none" }))).toEqual({ ...drifted, next: "Waiting" });
    expect(await site.writesOf(look)).toEqual([]);
    expect(outcomes(await shop.pass({ writes: "changes" }))).toEqual({ ...drifted, next: "Applied" });
    const some = await shop.pass({ writes: (key) => key.endsWith("/lost") });
    expect(outcomes(some)).toEqual({ web: "Drifted", lost: "Repaired", next: "Unchanged" });
    expect(stateOf(some, "web").writers).toEqual(["someone"]);
    expect((await shop.preview([deployment("web")]))[0].before.spec.template.spec.containers[0].image).toBe(
      "app:other",
    );

    expect(outcomes(await shop.pass()).web).toBe("Repaired");
    const { metadata, spec } = await site.get("deployments/web");
    expect([metadata.labels.theirs, spec.template.spec.containers[0].image]).toEqual(["1", "app:1"]);
  });

  test("a pass does not save for each object that it makes, or makes again", async () => {
    const site = open();
    const shop = site.owner();
    const names = Array.from({ length: 12 }, (_, index) => `c${index}`);
    await shop.deliver(names.map((name) => config(name)));
    await site.remove("configmaps");
    expect(Object.values(outcomes(await shop.pass()))).toEqual(names.map(() => "Repaired"));
    expect(shop.saves).toBe(4);
  });

  test("a refused dry run stops no apply, and causes none", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([config("settings")]);
    site.proxy.inject({ status: 400 }, { when: ({ url }) => url.includes("dryRun"), times: 99 });
    expect(outcomes(await shop.deliver([config("settings", { a: "2" })]))).toEqual({ settings: "Applied" });
    expect(await site.writesOf(() => shop.pass())).toEqual([]);
    await site.patch("configmaps/settings", { data: { a: "3" } });
    expect(outcomes(await shop.pass())).toEqual({ settings: "Repaired" });
  });

  test("a refusal stops no other object, and quotes no Secret", async () => {
    const shop = open().owner();
    const pass = await shop.deliver([
      config("good"),
      secret("bad", { a: ["hunter2"] }),
      object("no.io/v1", "No", "no"),
    ]);
    expect(outcomes(pass)).toEqual({ good: "Applied", bad: "Refused", no: "NotServed" });
    expect(JSON.stringify(pass)).not.toContain("hunter2");
  });

  test("as a user, it has only that user's rights", async () => {
    const pass = await open("nobody")
      .owner()
      .deliver([config("settings")]);
    expect(stateOf(pass, "settings")).toMatchObject({
      reason: "Refused",
      message: expect.stringContaining('"nobody"'),
    });
  });
});

describe("fields that are others'", () => {
  test("replicas are left to an autoscaler, and repaired without one", async () => {
    const site = open();
    const shop = site.owner();
    const both = (image) => ["web", "fixed"].map((name) => deployment(name, { replicas: 2 }, { image }));
    const replicas = () =>
      Promise.all(["web", "fixed"].map(async (n) => (await site.get(`deployments/${n}`)).spec.replicas));
    await shop.deliver([...both("app:1"), hpa("web")]);
    await site.patch("deployments/web", { spec: { replicas: 7 } }, "/scale");
    expect(await site.writesOf(() => shop.pass())).toEqual([]);
    await site.patch("deployments/fixed", { spec: { replicas: 7 } }, "/scale");
    await shop.deliver([...both("app:2"), hpa("web")]);
    expect(await replicas()).toEqual([7, 2]);
  });

  test("replicas stay when a revision stops naming them, though other fields go", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([deployment("web", { replicas: 4, minReadySeconds: 5 })]);
    for (const image of ["app:2", "app:3"]) {
      await shop.deliver([deployment("web", {}, { image })]);
      const { replicas, minReadySeconds } = (await site.get("deployments/web")).spec;
      expect([replicas, minReadySeconds]).toEqual([4, undefined]);
    }
    expect(await site.writesOf(() => shop.pass())).toEqual([]);
  });

  test("ignored fields are set at first, and then left alone", async () => {
    const site = open();
    const shop = site.owner();
    const ignore = [
      { kind: "Deployment", paths: ["/spec/template/spec/containers/0/image"] },
      { kind: "ConfigMap", name: "settings", paths: ["/data/a", "/data/gone", "/data/dropped"] },
    ];
    await shop.deliver([deployment("web"), config("settings", { a: "1", b: "1", gone: "1", dropped: "1" })], {
      ignore,
    });
    await site.patch("deployments/web", setImage("app:theirs"));
    await site.patch("configmaps/settings", { data: { a: "theirs", gone: null } });
    expect(await site.writesOf(() => shop.pass())).toEqual([]);
    await shop.deliver([deployment("web", { replicas: 2 }), config("settings", { a: "2", b: "2", gone: "2" })], {
      ignore,
    });
    expect((await site.get("configmaps/settings")).data).toEqual({ a: "theirs", b: "2", dropped: "1" });
    expect((await site.get("deployments/web")).spec.template.spec.containers[0].image).toBe("app:theirs");
  });

  test("the rules of an aggregated ClusterRole are its controller's, and so is an ignored key of a Secret", async () => {
    const site = open();
    const shop = site.owner();
    const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { a: "b" } }] };
    const role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "gathers", { aggregationRule, rules: [] });
    await shop.deliver([role, secret("key", { a: "1" })], { ignore: [{ kind: "Secret", paths: ["/stringData/a"] }] });
    const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }];
    await site.patch("/apis/rbac.authorization.k8s.io/v1/clusterroles/gathers", { rules });
    await site.patch("secrets/key", { stringData: { a: "2" } });
    expect(await site.writesOf(() => shop.pass())).toEqual([]);
  });

  test("an object from kubectl apply is adopted in place, and a later kubectl apply keeps its own fields", async () => {
    const site = open();
    const shop = site.owner();
    const kubectl = (manifest) =>
      site.plane.kubectl(["apply", "-n", site.namespace, "--validate=false", "-f", "-"], {
        input: JSON.stringify(manifest),
      });
    await site.makeNamespace();
    await kubectl(deployment("web", { replicas: 3, minReadySeconds: 5 }));
    const uid = await site.uidOf("deployments/web");
    expect(outcomes(await shop.deliver([deployment("web", {}, { image: "app:2" })]))).toEqual({ web: "Applied" });
    const { metadata, spec } = await site.get("deployments/web");
    expect([metadata.uid, spec.replicas, spec.minReadySeconds]).toEqual([uid, 3, undefined]);
    await site.patch("deployments/web", { spec: { replicas: 5 } }, "/scale");
    expect(await site.writesOf(() => shop.pass())).toEqual([]);

    await kubectl(deployment("web", { minReadySeconds: 9 }, { image: "app:hotfix" }));
    expect(outcomes(await shop.pass())).toEqual({ web: "Repaired" });
    const repaired = (await site.get("deployments/web")).spec;
    expect([repaired.minReadySeconds, repaired.template.spec.containers[0].image]).toEqual([9, "app:2"]);
  });
});

describe("immutable fields", () => {
  const frozen = (a, annotations = undefined) => ({ ...config("frozen", { a }, annotations), immutable: true });
  const set = (serviceName) => ({ ...deployment("db", { serviceName }), kind: "StatefulSet" });

  test("a change fails and names the field, and a claim is not recreated even when asked", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([frozen("1"), set("a"), claim("data")]);
    const changed = claim("data", { [RECREATE]: "true" }, { accessModes: ["ReadWriteMany"] });
    await shop.want([frozen("2"), set("b"), changed]);
    const writes = await site.writesOf(async () => {
      const pass = await shop.pass();
      expect(outcomes(pass)).toEqual({ frozen: "Immutable", db: "Immutable", data: "Immutable" });
      expect(stateOf(pass, "frozen").message).toMatch(/^data cannot be changed; .*recreate/);
      expect(stateOf(pass, "db").message).toMatch(/^spec.serviceName cannot be changed/);
      expect(stateOf(pass, "data").message).toMatch(/^spec.accessModes\[0\] .* never recreated/);
    });
    expect(writes.filter(({ method }) => method === "DELETE")).toEqual([]);
  });

  test("with the annotation it is made again, unless the new one would be refused", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([frozen("1")]);
    const uid = await site.uidOf("configmaps/frozen");
    const asked = frozen("2", { [RECREATE]: "true" });
    expect(outcomes(await shop.deliver([{ ...asked, data: { "no good": "2" } }]))).toEqual({ frozen: "Refused" });
    expect(await site.uidOf("configmaps/frozen")).toBe(uid);
    expect(outcomes(await shop.deliver([asked]))).toEqual({ frozen: "Applied" });
    const { metadata, data } = await site.get("configmaps/frozen");
    expect([metadata.uid === uid, data.a, shop.inventory.entries[0].uid]).toEqual([false, "2", metadata.uid]);
  });
});

describe("steps and Jobs", () => {
  test("a step waits for the one before, and a failed Job runs again only on a retry", async () => {
    const site = open();
    const shop = site.owner();
    const first = await shop.deliver([config("after"), job("migrate", {}, { [STEP]: "-1" })]);
    expect(outcomes(first)).toEqual({ migrate: "Applied", after: "Waiting" });
    expect([stateOf(first, "migrate").health, await site.get("configmaps/after")]).toEqual(["progressing", undefined]);
    await site.endJob("migrate", "Failed");
    expect(stateOf(await shop.pass(), "migrate")).toMatchObject({ outcome: "Unchanged", health: "failed" });
    expect(stateOf(await shop.pass({ rerunsFailedJobs: true }), "migrate").health).toBe("progressing");
    await site.endJob("migrate");
    expect(outcomes(await shop.pass({ rerunsFailedJobs: true }))).toEqual({ migrate: "Unchanged", after: "Applied" });
  });

  test("a Job runs once for each content, and is no drift once it is cleaned up", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([job("migrate")]);
    await site.endJob("migrate");
    const uid = await site.uidOf("jobs/migrate");
    expect(outcomes(await shop.deliver([job("migrate", { image: "app:2" })]))).toEqual({ migrate: "Applied" });
    expect(await site.uidOf("jobs/migrate")).not.toBe(uid);
    await site.endJob("migrate");
    await shop.pass();
    await site.remove("jobs/migrate");
    site.restart();
    expect(await site.writesOf(() => shop.pass())).toEqual([]);
    expect(stateOf(await shop.pass(), "migrate")).toMatchObject({ outcome: "Unchanged", health: "healthy" });
    expect(await shop.preview([job("migrate", { image: "app:2" })])).toEqual([]);
    expect(outcomes(await shop.deliver([job("migrate", { image: "app:3" })]))).toEqual({ migrate: "Applied" });
  });

  test("a Job that went between two passes is judged by how it ended", async () => {
    const site = open();
    const shop = site.owner();
    const names = ["good", "bad", "stopped", "forgotten"];
    await shop.deliver(names.map((name) => job(name, { ttlSecondsAfterFinished: 0 })));
    await site.endJob("good");
    await site.endJob("bad", "Failed");
    for (const name of names) await site.remove(`jobs/${name}`);
    site.proxy.inject({ status: 410 }, { when: (seen) => isWatch(seen) && seen.url.includes("forgotten") });
    const pass = await shop.pass();
    expect(names.map((name) => `${stateOf(pass, name).outcome} ${stateOf(pass, name).health}`)).toEqual([
      "Unchanged healthy",
      "Unchanged failed",
      "Repaired progressing",
      "Unchanged failed",
    ]);
  });

  test("a watch remembers how a Job ended, for when its history is gone", async () => {
    const site = open();
    const shop = site.owner();
    await shop.deliver([job("migrate", { ttlSecondsAfterFinished: 0 })]);
    const told = shop.watch();
    await site.endJob("migrate");
    await eventually(() => expect(told).toEqual(["migrate"]));
    await site.remove("jobs/migrate");
    site.proxy.inject({ status: 410 }, { when: isWatch, times: 99 });
    expect(stateOf(await shop.pass(), "migrate")).toMatchObject({ outcome: "Unchanged", health: "healthy" });
  });

  test("a custom kind comes with its CRD, and follows the health rules", async () => {
    const site = open();
    const shop = site.owner();
    const widget = object("health.example.com/v1", "Widget", "one", { spec: { size: 1 } });
    const manifests = [widget, crd("health.example.com", { scope: "Cluster" }), config("after", {}, { [STEP]: "1" })];
    const pass = await shop.deliver(manifests, { health: [{ kind: "Widget", ready: "Issued", failed: "Denied" }] });
    expect(stateOf(pass, "one")).toMatchObject({ label: "Widget one", outcome: "Applied", health: "progressing" });
    const report = (type) =>
      site.patch("/apis/health.example.com/v1/widgets/one", { status: { conditions: [{ type, status: "True" }] } });
    await report("Denied");
    expect(stateOf(await shop.pass(), "one").health).toBe("failed");
    await report("Issued");
    expect(outcomes(await shop.pass()).after).toBe("Applied");
  });

  test("an object whose kind came later answers to the key that it had before", async () => {
    const site = open();
    const shop = site.owner();
    const keys = await shop.want([object("late.example.com/v1", "Widget", "one")]);
    const [{ key }] = (await shop.pass()).objects;
    await site.owner("kinds").deliver([crd("late.example.com", { scope: "Cluster" })]);
    await eventually(async () =>
      expect((await shop.pass({ only: new Set([key]) })).objects).toMatchObject([{ key, health: "healthy" }]),
    );
    expect(keys).toContain((await shop.pass()).objects[0].key);
  });
});

test("a change of apiVersion is the same object", async () => {
  const site = open();
  const shop = site.owner();
  await shop.deliver([hpa("web", "autoscaling/v1")]);
  const [{ uid }] = shop.inventory.entries;
  expect((await shop.deliver([hpa("web")])).surplus).toEqual([]);
  expect(await site.writesOf(() => shop.prune())).toEqual([]);
  expect(shop.inventory.entries).toMatchObject([{ apiVersion: "autoscaling/v2", uid }]);
  expect(await site.writesOf(() => shop.pass())).toEqual([]);
});

test("a preview shows what would come, change and go, masks Secrets, and writes nothing", async () => {
  const site = open();
  const shop = site.owner();
  const fresh = [config("old"), crd("preview.example.com"), object("preview.example.com/v1", "Widget", "one")];
  expect((await shop.preview(fresh)).map(({ before, problem }) => before ?? problem)).toEqual(Array(3).fill(undefined));
  await shop.deliver([config("same"), config("old"), claim("data"), secret("key", { a: "hunter1", b: "hunter2" })]);
  const next = [
    config("same"),
    config("new"),
    secret("key", { a: "hunter3", b: "hunter2" }),
    service("bad", { type: "No" }),
  ];
  const writes = await site.writesOf(async () => {
    const differences = await shop.preview(next);
    expect(differences.map(({ label, before, after }) => [label.split("/")[1], before?.data, after?.data])).toEqual([
      ["new", undefined, { a: "1" }],
      ["key", { a: "*** (before)", b: "***" }, { a: "*** (after)", b: "***" }],
      ["bad", undefined, undefined],
      ["old", { a: "1" }, undefined],
    ]);
    expect(differences[2].problem).toContain("spec.type");
    expect(JSON.stringify(differences)).not.toMatch(/hunter|aHVudGVy|managedFields|owner\./);
    expect(await shop.preview(undefined)).toHaveLength(3);
  });
  expect(writes).toEqual([]);
});

test("after a restart, a watch tells only of what has gone or changes, and a long pass sees to that first", async () => {
  const site = open();
  const shop = site.owner();
  const names = Array.from({ length: 2 * STRETCH + 2 }, (_, index) => `c${index}`);
  const [edited, deleted] = names.slice(-2);
  await shop.deliver(names.map((name) => config(name)));
  await site.remove(`configmaps/${deleted}`);
  site.restart();
  const told = shop.watch();
  await eventually(() => expect(told).toEqual([deleted]));
  await site.patch(`configmaps/${edited}`, { data: { a: "2" } });
  await eventually(() => expect(told).toEqual([deleted, edited]));

  const changed = new Set(told.map((name) => `/ConfigMap/${site.namespace}/${name}`));
  const { objects } = await shop.pass({ changed });
  expect(objects.flatMap(({ outcome }, index) => (outcome === "Repaired" ? index : []))).toEqual([
    STRETCH,
    STRETCH + 1,
  ]);
  expect([objects.length, changed.size, told.length]).toEqual([names.length, 0, 2]);
});

test("a watch tells of what changed since the pass and after it, and of nothing else", async () => {
  const site = open();
  const shop = site.owner();
  await shop.deliver(["quiet", "edited", "deleted", "later", "unmarked"].map((name) => config(name)));
  await site.patch("configmaps/edited", { data: { a: "2" } });
  await site.remove("configmaps/deleted");
  const told = shop.watch();
  await eventually(() => expect(told.toSorted()).toEqual(["deleted", "edited"]));
  await site.create("configmaps", config("stranger"));
  await site.patch("configmaps/later", { data: { a: "2" } });
  await site.patch("configmaps/unmarked", { metadata: { labels: null } });
  await eventually(() => expect(told.slice(2)).toEqual(["later", "unmarked"]));
});
