import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { crdOf, customResourceDefinitions, REVISION_ANNOTATION, SCHEMA_REVISION } from "../../src/api/crd.ts";
import { KINDS } from "../../src/api/kinds.ts";
import { installCrds } from "../../src/daemon/crds.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { borrowControlPlane } from "../support/control-planes.ts";
import { eventually } from "../support/eventually.ts";
import { scratchDir } from "../support/scratch.ts";

const options = { install: true, log: pino({ level: "silent" }), signal: new AbortController().signal };
let plane;
let client;
let crds;

beforeAll(async () => {
  plane = await borrowControlPlane("crds");
  client = new KubeClient(loadKubeconfig({ path: plane.kubeconfig }));
  crds = client.resource(customResourceDefinitions);
  await Promise.all([1, 2, 3].map(() => installCrds(client, KINDS, options)));
});

afterAll(async () => {
  client?.close();
  await plane?.close();
});

const kindIn = (group) => ({ ...KINDS[0], apiVersion: `${group}.example.com/v1alpha1`, shortNames: undefined });

/** Installs the kind as another version or product would: with no printer columns of ours. */
async function preinstall(kind, metadata) {
  const crd = crdOf({ ...kind, columns: [] });
  const { name } = crd.metadata;
  await crds.create({ ...crd, metadata: { name, ...metadata } });
  return name;
}

test("replicas that race install every kind, and a later start writes nothing", async () => {
  for (const kind of KINDS) expect(await client.resource(kind).list()).toEqual([]);
  const before = await crds.list();
  expect(await installCrds(client, KINDS, options)).toEqual({ foreign: [] });
  expect(await crds.list()).toEqual(before);
});

test("kubectl explains the fields, and the API server enforces the rules", async () => {
  await eventually(async () => {
    expect(await plane.kubectl(["explain", "ccs.spec.clusterSelector"])).toContain("Globs with commas");
    expect(await plane.kubectl(["explain", "ccl.status.conditions.reason"])).toContain("in one word");
  });
  const input = stringify({
    apiVersion: "clustercontroller.io/v1alpha1",
    kind: "ClusterController",
    metadata: { name: "everywhere" },
    spec: { url: "/version" },
  });
  await expect(plane.kubectl(["create", "-f", "-"], { input })).rejects.toThrow('"*" selects every cluster');
});

test("an older CRD is upgraded, and keeps what others put on it", async () => {
  const kind = kindIn("older");
  const labels = { "app.kubernetes.io/managed-by": "Helm" };
  const name = await preinstall(kind, { labels, annotations: { [REVISION_ANNOTATION]: "0", team: "edge" } });
  await Promise.all([1, 2, 3].map(() => installCrds(client, [kind], options)));
  expect(await crds.get(name)).toMatchObject({
    metadata: { generation: 2, labels, annotations: { [REVISION_ANNOTATION]: `${SCHEMA_REVISION}`, team: "edge" } },
    spec: crdOf(kind).spec,
  });
});

test("a newer CRD and another product's are left alone, and only the latter is reported", async () => {
  const kinds = [kindIn("newer"), kindIn("foreign")];
  const newer = await preinstall(kinds[0], { annotations: { [REVISION_ANNOTATION]: `${SCHEMA_REVISION + 1}` } });
  const foreign = await preinstall(kinds[1], {});
  expect(await installCrds(client, kinds, options)).toEqual({ foreign: [foreign] });
  for (const name of [newer, foreign]) expect((await crds.get(name)).metadata.generation).toBe(1);
});

test("with no right on CRDs, it works if told not to install them, and otherwise names the cure", async () => {
  await plane.kubectl(["create", "serviceaccount", "nobody"]);
  const kubeconfig = parse(readFileSync(plane.kubeconfig, "utf8"));
  kubeconfig.users[0].user = { token: (await plane.kubectl(["create", "token", "nobody"])).trim() };
  const path = join(scratchDir(), "kubeconfig");
  writeFileSync(path, stringify(kubeconfig));
  const nobody = new KubeClient(loadKubeconfig({ path }));
  const managed = { ...options, install: false };

  expect(await installCrds(nobody, KINDS, managed)).toEqual({ foreign: [] });
  await expect(installCrds(nobody, [kindIn("absent")], managed)).rejects.toThrow(
    /serve Cluster.*clustercontroller crds/,
  );
  await expect(installCrds(nobody, KINDS, options)).rejects.toThrow(/forbidden.*--no-install-crds/);
  nobody.close();
});
