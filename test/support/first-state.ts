import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import type { Launched } from "./launch.ts";

const PATIENCE_MS = 10_000;
const POLL_MS = 100;
const ADMISSION = "admissionregistration.k8s.io/v1";

/** An API server makes these a moment after it is ready. */
const MADE_LAST = ["services/specs/default/kubernetes", "namespaces/kube-node-lease"];
/** It keeps these up to date by itself. */
const ITS_OWN = /^(leases\/kube-system\/apiserver-|masterleases\/|peerserverleases\/)/;
/** Its authorizer and its admission plugins read these from caches. */
const CACHED = [
  "/api/v1/namespaces",
  "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
  "/apis/rbac.authorization.k8s.io/v1/rolebindings",
  "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
  "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
  "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
];

/**
 * Notes all that a new API server holds, and gives a function that brings it back to that, or rejects. It writes to
 * etcd itself, so no kind is forgotten, and no finalizer or webhook stands in the way.
 */
export async function noteFirstState({ plane, etcd }: Launched): Promise<() => Promise<void>> {
  const prefix = `/${plane.name}/`;
  const call = async (method: string, body: object) => {
    const response = await fetch(`${etcd.url}/v3/kv/${method}`, { method: "POST", body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`etcd refused a ${method}: ${await response.text()}`);
    return await response.json();
  };
  const encode = (key: string) => Buffer.from(key).toString("base64");
  const revisions = async (keysOnly = true) => {
    const { kvs } = await call("range", {
      key: encode(prefix),
      range_end: encode(`/${plane.name}0`),
      keys_only: keysOnly,
    });
    const entries = kvs.map((kv) => [Buffer.from(kv.key, "base64").toString().slice(prefix.length), kv]);
    return new Map<string, { value: string; mod_revision: string }>(entries.filter(([key]) => !ITS_OWN.test(key)));
  };
  const served = async () => {
    const client = new KubeClient(loadKubeconfig({ path: plane.kubeconfig }));
    const names = async (path: string) => {
      const { items, groups } = await client.json({ method: "GET", path });
      return (groups ?? items.map(({ metadata }) => metadata)).map(({ name }) => name).sort();
    };
    const paths = ["/apis", ...CACHED.map((path) => `${path}?resourceVersion=0`)];
    return await Promise.all(paths.map(names)).finally(() => client.close());
  };

  await until("finish starting", async () => {
    const keys = await revisions();
    return MADE_LAST.every((key) => keys.has(key));
  });
  const first = await revisions(false);
  const firstServed = await served();

  /** Gives whether there was nothing to undo. */
  const undo = async (): Promise<boolean> => {
    const now = await revisions();
    const added = [...now.keys()].filter((key) => !first.has(key));
    const changed = [...first].filter(([key, kv]) => now.get(key)?.mod_revision !== kv.mod_revision);
    // etcd takes 128 operations in a transaction.
    for (let at = 0; at < added.length; at += 100) {
      const success = added.slice(at, at + 100).map((key) => ({ request_delete_range: { key: encode(prefix + key) } }));
      await call("txn", { success });
    }
    for (const [key, kv] of changed) {
      kv.mod_revision = (await call("put", { key: encode(prefix + key), value: kv.value })).header.revision;
    }
    return added.length + changed.length === 0;
  };
  const empty = () => until("empty", async () => (await undo()) && isDeepStrictEqual(await served(), firstServed));
  return async () => {
    await empty();
    await untilPoliciesReload(plane.kubeconfig);
    await empty();
  };
}

/**
 * An API server obeys deleted admission policies until it next loads them all. It has done so once it obeys a newer one.
 * That one lingers in turn, but it matches nothing else.
 */
async function untilPoliciesReload(kubeconfig: string): Promise<void> {
  const metadata = { name: randomUUID() };
  const { name } = metadata;
  const rule = { operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["namespaces"] };
  const matchConstraints = { resourceRules: [{ ...rule, resourceNames: [name] }] };
  const client = new KubeClient(loadKubeconfig({ path: kubeconfig }));
  const create = (apiVersion: string, kind: string, plural: string, spec: object) =>
    client.resource({ apiVersion, kind, plural, namespaced: false }).create({ metadata, spec });
  try {
    await create(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", {
      matchConstraints,
      validations: [{ expression: "false" }],
    });
    await create(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", {
      policyName: name,
      validationActions: ["Deny"],
    });
    // Admission comes before the check that the name is free.
    await until("load its admission policies", () =>
      create("v1", "Namespace", "namespaces", {}).then(
        () => false,
        (error) => error.message.includes(`ValidatingAdmissionPolicy '${name}'`),
      ),
    );
  } finally {
    client.close();
  }
}

async function until(what: string, check: () => Promise<boolean>): Promise<void> {
  const deadline = performance.now() + PATIENCE_MS;
  while (!(await check())) {
    if (performance.now() > deadline) throw new Error(`the API server did not ${what}`);
    await setTimeout(POLL_MS);
  }
}
