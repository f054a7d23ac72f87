import { afterEach, describe, expect, test } from "vitest";
import { clusters } from "../../src/api/cluster.ts";
import { RETRY_ANNOTATION } from "../../src/api/cluster-controller.ts";
import { configMaps, DEFAULT_NAMESPACE, namespaces, secretData, secrets } from "../../src/api/core.ts";
import { crdNameOf, customResourceDefinitions } from "../../src/api/crd.ts";
import {
  ALLOW_REMOVAL_ANNOTATION,
  deliveries,
  PROMOTE_ANNOTATION,
  REMOVAL_FINALIZER,
  REMOVE_ANNOTATION,
  ROLLBACK_ANNOTATION,
} from "../../src/api/delivery.ts";
import { packSource } from "../../src/delivery/revision/pack.ts";
import { HISTORY_LABEL } from "../../src/delivery/revision/store.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";

const STORES = ["lyon", "paris"];
const store = { controlPlane: true, labels: { shop: "yes" } } as const;
const fleet = sharedFleet({
  root: { controlPlane: {}, flags: ["--metrics-listen=127.0.0.1:0"] },
  lyon: store,
  paris: store,
  kiosk: {},
});
const BY_LABEL = { clusterLabelSelector: { matchLabels: { shop: "yes" } } };

const objects = () => fleet.client.resource(deliveries, DEFAULT_NAMESPACE);
const rootSecrets = () => fleet.client.resource(secrets, DEFAULT_NAMESPACE);
const maps = (count: number, text = "one") =>
  Array.from({ length: count }, (_, index) => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: `map-${index}` },
    data: { text },
  }));
const sourceOf = (count: number, text?: string) => ({ source: { manifests: maps(count, text) } });
const create = (name: string, spec: object) =>
  objects().create({ metadata: { name }, spec: { ...BY_LABEL, namespace: name, ...sourceOf(1), ...spec } });
const edit = (name: string, spec: object) => objects().patch(name, { spec });
const annotate = (name: string, key: string, value: string) =>
  objects().patch(name, { metadata: { annotations: { [key]: value } } });
const label = (name: string, shop: string) =>
  fleet.client.resource(clusters).patch(name, { metadata: { labels: { shop } } });
const untilGone = (name: string) => eventually(async () => expect(await objects().get(name)).toBeUndefined());

function until(name: string, expected: object) {
  return eventually(
    async () => {
      const { metadata, status } = await objects().get(name);
      expect(status, JSON.stringify(status)).toMatchObject({ ...expected, observedGeneration: metadata.generation });
      return status;
    },
    { timeoutMs: 60_000 },
  );
}

/** Each delivered object in these clusters, as `uid text`. */
async function census(namespace: string, names = STORES): Promise<string[]> {
  const path = '-o=jsonpath={range .items[*]}{.metadata.uid} {.data.text}{"\\n"}{end}';
  const get = ["get", configMaps.plural, "-n", namespace, "--field-selector=metadata.name!=kube-root-ca.crt", path];
  const lists = await Promise.all(names.map((name) => fleet.controlPlane(name).kubectl(get)));
  return lists.flatMap((list) => list.split("\n").filter(Boolean));
}
const textsIn = async (namespace: string) => (await census(namespace)).map((line) => line.split(" ")[1]);
const reasonsOf = async (name: string) =>
  (
    await fleet.kubectl([
      "get",
      "events",
      "-n",
      DEFAULT_NAMESPACE,
      `--field-selector=involvedObject.name=${name}`,
      "-o=jsonpath={..reason}",
    ])
  ).split(" ");

async function metrics(): Promise<string> {
  const { port } = fleet
    .daemon("root")
    .records()
    .findLast(({ msg }) => msg === "serving metrics");
  return (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
}

/** A new delivery has gone all the way, so whatever the root had to say to these clusters before has been said. */
let probes = 0;
async function flush(): Promise<void> {
  const name = `probe-${++probes}`;
  await create(name, { clusterSelector: STORES.join(), clusterLabelSelector: undefined });
  await until(name, { phase: "Ready", ready: 2 });
  await objects().delete(name);
}

afterEach(async () => {
  for (const { metadata } of await objects().list()) {
    await objects().delete(metadata.name);
    await untilGone(metadata.name);
  }
});

describe("revisions", () => {
  test("follow the source's Secret, roll back until it changes again, and go with the Delivery", async () => {
    const put = (text: string) =>
      rootSecrets().apply({
        metadata: { name: "menu" },
        data: secretData({ "all.json": JSON.stringify(maps(1, text)[0]) }),
      });
    await create("menu", { source: { secretRef: { name: "menu", key: "all.json" } }, historyLimit: 2 });
    expect((await until("menu", { phase: "Invalid" })).conditions[0].reason).toBe("MissingSecret");
    await put("soup");
    await until("menu", { phase: "Ready", revision: 1, ready: 2 });
    const { metadata } = await put("cake");
    await until("menu", { phase: "Ready", revision: 2, observedSource: metadata.resourceVersion });
    expect(await textsIn("menu")).toEqual(["cake", "cake"]);

    await annotate("menu", ROLLBACK_ANNOTATION, "a:1");
    const history = [{ revision: 2 }, { revision: 3, rollbackOf: 1 }];
    await until("menu", { phase: "Ready", revision: 3, handled: { rollback: "a:1" }, history });
    await fleet.daemon("root").restart("SIGKILL");
    await annotate("menu", ROLLBACK_ANNOTATION, "b:1");
    await until("menu", { phase: "Ready", revision: 3, handled: { rollback: "b:1" } });
    expect(await textsIn("menu")).toEqual(["soup", "soup"]);
    await put("fish");
    await until("menu", { phase: "Ready", revision: 4 });
    await eventually(async () =>
      expect(await reasonsOf("menu")).toEqual(expect.arrayContaining(["NewRevision", "RolledBack", "RollbackRefused"])),
    );
    expect(await metrics()).toMatch(/delivery_revision\{[^}]*delivery="menu"[^}]*\} 4/);

    const before = await census("menu");
    await objects().delete("menu");
    await eventually(async () =>
      expect(await rootSecrets().list({ labelSelector: `${HISTORY_LABEL}=menu` })).toEqual([]),
    );
    await flush();
    expect(await census("menu")).toEqual(before);
  });

  test("a missing value fails that cluster by name, and a change of values is noticed", async () => {
    const put = (values) => rootSecrets().apply({ metadata: { name: "tills" }, data: secretData(values) });
    await put({ lyon: "till: secret-a" });
    await create("tills", {
      ...sourceOf(1, `\${cluster.values.till}`),
      clusterValuesFrom: [{ secretRef: { name: "tills" } }],
    });
    const failed = { state: "Failed", reason: "MissingValue", names: ["paris"] };
    await until("tills", { phase: "Degraded", clusters: [{ state: "Ready", names: ["lyon"] }, failed] });
    await annotate("tills", RETRY_ANNOTATION, "again");
    await until("tills", { phase: "Degraded", handled: { retry: "again" } });
    await fleet.client.resource(clusters).patch("paris", { spec: { values: { till: "b" } } });
    await until("tills", { phase: "Ready", revision: 1 });
    await put({ lyon: "till: secret-c" });
    await eventually(async () => expect(await textsIn("tills")).toEqual(["secret-c", "b"]));
    expect(JSON.stringify(await objects().get("tills")) + fleet.daemon("root").logs()).not.toMatch(/secret-[ac]/);
  });

  test("bad Deliveries say why, and hold up no other", async () => {
    await fleet.client
      .resource(deliveries, "default")
      .create({ metadata: { name: "astray" }, spec: { ...BY_LABEL, ...sourceOf(1) } });
    const patches = [{ target: { kind: "Deployment" }, patch: {} }];
    const bad = {
      hen: [{ dependsOn: ["egg"] }, "DependencyCycle"],
      egg: [{ dependsOn: ["hen"] }, "DependencyCycle"],
      patched: [{ variants: [{ name: "big", clusterSelector: "*", patches }] }, "BadVariant"],
      sparing: [{ clusterSelector: "*,!pariss" }, "InvalidSelector"],
    };
    for (const [name, [spec]] of Object.entries(bad)) await create(name, spec);
    await create("narrow", { clusterSelector: "kiosk,lyon", clusterLabelSelector: undefined });
    const groups = [
      { state: "Ready", names: ["lyon"] },
      { state: "Unsupported", names: ["kiosk"] },
    ];
    await until("narrow", { phase: "Degraded", clusters: groups });
    for (const [name, [, reason]] of Object.entries(bad)) {
      expect((await until(name, { phase: "Invalid" })).conditions[0].reason).toBe(reason);
    }
    const astray = await fleet.client.resource(deliveries, "default").get("astray");
    expect(astray.status.conditions[0]).toMatchObject({
      reason: "WrongNamespace",
      message: expect.stringContaining(DEFAULT_NAMESPACE),
    });
    await edit("egg", { dependsOn: null });
    await until("hen", { phase: "Ready" });
  });

  test("a revision whose Secrets are deleted is made anew, and a pack goes with its Delivery", async () => {
    const files = [{ path: "map.json", text: JSON.stringify(maps(1)[0]) }];
    const { secretRef, secrets: parts } = await packSource(files, { name: "packed", namespace: DEFAULT_NAMESPACE });
    for (const part of parts) await rootSecrets().create(part);
    await create("packed", { source: { secretRef }, clusterSelector: "lyon" });
    await until("packed", { phase: "Ready", revision: 1 });
    await rootSecrets().deleteAll({ labelSelector: `${HISTORY_LABEL}=packed` });
    await fleet.daemon("root").restart();
    await edit("packed", { clusterSelector: "*" });
    await until("packed", { phase: "Ready", revision: 2, ready: 2 });
    await objects().delete("packed");
    await eventually(async () => expect(await rootSecrets().get(secretRef.name)).toBeUndefined());
  });

  test("a suspended one sends nothing until it is resumed", async () => {
    await create("paused", {});
    await until("paused", { phase: "Ready" });
    await edit("paused", { suspend: true, ...sourceOf(1, "two") });
    await until("paused", { phase: "Suspended", revision: 2, clusters: [{ state: "Waiting", revision: 1 }] });
    expect(await textsIn("paused")).toEqual(["one", "one"]);
    await edit("paused", { suspend: false });
    await until("paused", { phase: "Ready" });
    expect(await textsIn("paused")).toEqual(["two", "two"]);
  });

  test("the root has no object for a delivery and a cluster, and a restart writes none of its objects", async () => {
    const stored = async () => {
      const all = [...(await rootSecrets().list()), await objects().get("quiet")];
      const ours = all.filter(({ metadata }) => /quiet|delivering|journal|retired/.test(metadata.name));
      return ours.map(({ metadata }) => `${metadata.name} ${metadata.resourceVersion}`);
    };
    const names = async () =>
      (await fleet.kubectl(["get", "secrets,configmaps,leases,deliveries", "-A", "-o=name"])).split("\n");
    await create("quiet", { clusterSelector: "lyon" });
    await until("quiet", { phase: "Ready", ready: 1 });
    await eventually(async () => expect((await names()).join()).not.toContain("retired"));
    const forOne = await names();
    await edit("quiet", { clusterSelector: "*" });
    await until("quiet", { phase: "Ready", ready: 2 });
    expect(await names()).toEqual(forOne);

    const before = await stored();
    // The root calls it offline only once the time for dialling is over.
    await fleet.daemon("kiosk").stop();
    await fleet.daemon("root").restart("SIGKILL");
    await fleet.untilPhase("Offline", "kiosk");
    await fleet.daemon("kiosk").start();
    await fleet.untilPhase("Online", "kiosk");
    expect(await stored()).toEqual(before);
  });
});

describe("a removal that was asked for", () => {
  test("reaches a cluster that was offline, after a restart of the root", async () => {
    const { metadata } = await create("gone", {});
    await until("gone", { phase: "Ready", ready: 2 });
    await fleet.daemon("paris").stop();
    await until("gone", { phase: "Ready", offline: 1 });
    const annotations = { [REMOVE_ANNOTATION]: metadata.uid };
    await objects().patch("gone", { metadata: { annotations, finalizers: [REMOVAL_FINALIZER] } });
    await objects().delete("gone");
    await untilGone("gone");
    expect(await census("gone", ["lyon"])).toEqual([]);
    await fleet.daemon("root").restart("SIGKILL");
    await fleet.daemon("paris").start();
    await eventually(async () => expect(await census("gone")).toEqual([]));
  });

  test("counts towards the day's, also after a restart", async () => {
    await create("trickle", { onDelete: "Remove" });
    await until("trickle", { phase: "Ready", ready: 2 });
    await edit("trickle", { clusterSelector: "paris" });
    await until("trickle", { phase: "Ready", selected: 1 });
    expect(await census("trickle")).toHaveLength(1);
    await fleet.daemon("root").restart("SIGKILL");
    await edit("trickle", { clusterSelector: "none-*" });
    const { halt } = await until("trickle", { phase: "Halted", halt: { reason: "MassRemoval" } });
    expect(await census("trickle")).toHaveLength(1);
    await annotate("trickle", ALLOW_REMOVAL_ANNOTATION, halt.id);
    await eventually(async () => expect(await census("trickle")).toEqual([]));
  });
});

describe("no workload is removed by", () => {
  async function delivered(name: string): Promise<() => Promise<void>> {
    await create(name, { onDelete: "Remove", ...sourceOf(8) });
    await until(name, { phase: "Ready", ready: 2 });
    const before = await census(name);
    expect(before).toHaveLength(16);
    return async () => {
      await flush();
      expect(await census(name)).toEqual(before);
    };
  }

  test("an empty or shrunken source, until that is allowed", async () => {
    const expectIntact = await delivered("shrunk");
    await edit("shrunk", sourceOf(0));
    await until("shrunk", { phase: "Invalid", revision: 1 });
    await edit("shrunk", sourceOf(1));
    const { halt } = await until("shrunk", {
      phase: "Halted",
      halt: { message: "revision 2 would prune 7 of 8 objects" },
    });
    await annotate("shrunk", PROMOTE_ANNOTATION, halt.id);
    await expectIntact();
    await annotate("shrunk", ALLOW_REMOVAL_ANNOTATION, halt.id);
    await until("shrunk", { phase: "Ready", revision: 2 });
    expect(await census("shrunk")).toHaveLength(2);
  });

  test("a source that shrinks in two steps, of which the first was rolled back", async () => {
    await create("halved", { ...sourceOf(12), rollout: { onFailure: "Rollback" } });
    await until("halved", { phase: "Ready", rollout: { stable: 1 } });
    const refused = { ...maps(1)[0], metadata: { name: "refused" }, data: { "no key": "" } };
    await edit("halved", { source: { manifests: [...maps(6), refused] } });
    await until("halved", { phase: "RolledBack" });
    await edit("halved", sourceOf(2));
    await until("halved", { phase: "Halted", halt: { message: "revision 3 would prune 10 of 12 objects" } });
    expect(await census("halved")).toHaveLength(24);
  });

  test("a typo in the selector", async () => {
    const expectIntact = await delivered("typo");
    await edit("typo", { clusterLabelSelector: { matchLabels: { shop: "yse" } } });
    await until("typo", { phase: "Halted", selected: 0, clusters: [{ leaving: true, names: STORES }] });
    await expectIntact();
    await edit("typo", { onDelete: "Keep" });
    await until("typo", { phase: "Waiting", kept: STORES });
    await edit("typo", BY_LABEL);
    await until("typo", { phase: "Ready", ready: 2 });
    await expectIntact();
  });

  test("another Delivery that takes the name of one that was kept, while the root and a cluster are off", async () => {
    await create("heir", sourceOf(3));
    await until("heir", { phase: "Ready", ready: 2 });
    const before = await census("heir");
    await Promise.all(["root", "paris"].map((name) => fleet.daemon(name).stop()));
    await objects().delete("heir");
    await create("heir", sourceOf(1));
    await fleet.daemon("root").start();
    await until("heir", { revision: 1, ready: 1 });
    await fleet.daemon("paris").start();
    await until("heir", { phase: "Ready", ready: 2 });
    expect(await census("heir")).toEqual(before);
  });

  test("a Cluster that lost its labels", async () => {
    const expectIntact = await delivered("frozen");
    await fleet.client.resource(clusters).delete("paris");
    await until("frozen", {
      phase: "Waiting",
      clusters: [{ names: ["lyon"] }, { reason: "LabelsLost", names: ["paris"] }],
    });
    await label("paris", "yes");
    await until("frozen", { phase: "Ready", ready: 2 });
    await expectIntact();
  });

  test.each(["running", "stopped"])("a CRD that is deleted while the daemon is %s", async (state) => {
    const name = `crd-${state}`;
    const expectIntact = await delivered(name);
    const crds = fleet.client.resource(customResourceDefinitions);
    const { uid } = (await objects().get(name)).metadata;
    if (state === "stopped") await fleet.daemon("root").stop();
    await crds.delete(crdNameOf(deliveries));
    if (state === "stopped") await fleet.daemon("root").start();
    await eventually(async () => expect((await objects().get(name)).metadata.uid).not.toBe(uid), { timeoutMs: 60_000 });
    await until(name, { phase: "Ready", revision: 1 });
    await expectIntact();
  });

  test.each(["running", "stopped"])("a restore from an old backup while the daemon is %s", async (state) => {
    const name = `restored-${state}`;
    await create(name, { onDelete: "Remove", clusterSelector: "lyon", ...sourceOf(1) });
    await until(name, { phase: "Ready" });
    const snapshot = await fleet.controlPlane().snapshot();
    await edit(name, { clusterSelector: "*", ...sourceOf(3, "two") });
    await until(name, { phase: "Ready", revision: 2, ready: 2 });
    await create(`${name}-later`, { onDelete: "Remove" });
    await until(`${name}-later`, { phase: "Ready" });
    const all = async () => [...(await census(name)), ...(await census(`${name}-later`))];
    const before = await all();

    if (state === "stopped") await fleet.daemon("root").stop();
    await fleet.controlPlane().restore(snapshot);
    if (state === "stopped") await fleet.daemon("root").start();
    await until(name, { phase: "Halted", halt: { reason: "FleetAhead" } });
    // Edits that overtake the lost revisions do not pass it.
    for (const text of ["three", "four"]) await edit(name, { clusterSelector: "*", ...sourceOf(3, text) });
    await flush();
    await until(name, { phase: "Halted", halt: { reason: "FleetAhead" } });
    expect(await all()).toEqual(before);
    expect(await metrics()).toMatch(/deliveries_orphaned [1-9]/);

    const { code, stderr } = await fleet.cli(["delivery", "promote", name]);
    expect([code, stderr]).toEqual([state === "running" ? 1 : 0, expect.stringMatching(/^FleetAhead: .*promoted/s)]);
    if (state === "running") {
      // This daemon knows that clusters have a revision which it can no longer weigh the next against.
      const second = await until(name, { halt: { reason: "MassRemoval" }, clusters: [{ reason: "Halted" }] });
      await annotate(name, ALLOW_REMOVAL_ANNOTATION, second.halt.id);
    }
    await until(name, { phase: "Ready", ready: 2 });
    expect(await census(name)).toEqual(before.slice(0, 6).map((line) => line.replace("two", "four")));
  });

  // Nothing here ends a namespace's deletion, so this comes last.
  test("the deletion of the daemon's namespace", async () => {
    await delivered("doomed");
    const before = await census("doomed");
    await fleet.client.resource(namespaces).delete(DEFAULT_NAMESPACE);
    await objects().delete("doomed");
    await untilGone("doomed");
    await eventually(() =>
      expect(fleet.daemon("root").records()).toContainEqual(
        expect.objectContaining({
          delivery: `${DEFAULT_NAMESPACE}/doomed`,
          msg: expect.stringContaining("has no Delivery here"),
        }),
      ),
    );
    expect(await census("doomed")).toEqual(before);
  });
});
