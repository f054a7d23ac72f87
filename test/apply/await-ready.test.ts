import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { applyAll } from "../../src/apply/apply.ts";
import { awaitReady } from "../../src/apply/await-ready.ts";
import { DeadlineClient } from "../../src/commands/executor/deadline-client.ts";
import { sendRequest } from "../../src/commands/executor/request.ts";
import { kubernetesShim, socketShim } from "../../src/commands/executor/shim.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { startControlPlane } from "../support/control-planes.ts";
import { eventually } from "../support/eventually.ts";
import { isWatch, startFaultProxy } from "../support/fault-proxy.ts";
import { startShim } from "../support/shim.ts";

const JOBS = "/apis/batch/v1/namespaces/default/jobs";
const RBAC = "rbac.authorization.k8s.io";
let plane: Awaited<ReturnType<typeof startControlPlane>>;
let admin: KubeClient;

beforeAll(async () => {
  plane = await startControlPlane("health", { controllerManager: true });
  admin = new KubeClient(loadKubeconfig({ path: plane.kubeconfig }));
  await eventually(() => read("/api/v1/namespaces/default/serviceaccounts/default"), { timeoutMs: 90_000 });
});

afterAll(async () => {
  admin?.close();
  await plane?.close();
});

const read = (path) => admin.json<{ items: { metadata: { name: string } }[] }>({ method: "GET", path });
const patch = (path, body) =>
  admin.json({ method: "PATCH", path, headers: { "content-type": "application/merge-patch+json" }, body });
const containers = [{ name: "a", image: "a" }];
const job = (name, spec = {}) => ({
  apiVersion: "batch/v1",
  kind: "Job",
  metadata: { name },
  spec: { backoffLimit: 0, template: { spec: { restartPolicy: "Never", containers } }, ...spec },
});
const fleeting = (name) => job(name, { ttlSecondsAfterFinished: 0 });

function clientOf(shim = kubernetesShim(admin, undefined), timeoutSeconds = 40) {
  const { signal } = new AbortController();
  return new DeadlineClient({ shim, clock: systemClock, idempotencyKey: "key", timeoutSeconds, signal });
}

async function apply(...manifests) {
  const options = { namespace: "default", forceConflicts: false, dryRun: false };
  const texts = manifests.map((manifest) => JSON.stringify(manifest));
  const objects = await applyAll(texts, options, clientOf());
  expect(objects.filter(({ stored }) => !stored)).toEqual([]);
  return objects;
}

/** The causes and the notes, by name. */
async function wait(objects, client = clientOf(), options = {}) {
  const told = {};
  const onNote = ({ name }, note) => Object.assign(told, { [name]: `note: ${note}` });
  for (const [{ name }, cause] of await awaitReady(objects, client, { onNote, ...options })) told[name] = cause;
  return told;
}

/** Does a kubelet's part. The rest is the controller manager's. */
function endPodOf(name, phase = "Succeeded") {
  return eventually(async () => {
    const { items } = await read(`/api/v1/namespaces/default/pods?labelSelector=job-name=${name}`);
    await patch(`/api/v1/namespaces/default/pods/${items[0]?.metadata.name}/status`, { status: { phase } });
  });
}

const untilGone = (name) => eventually(() => expect(read(`${JOBS}/${name}`)).rejects.toThrow("not found"));

async function proxied() {
  const proxy = await startFaultProxy(plane);
  const client = new KubeClient(loadKubeconfig({ path: proxy.kubeconfig }));
  onTestFinished(async () => {
    client.close();
    await proxy.close();
  });
  return { proxy, client: clientOf(kubernetesShim(client, undefined)) };
}

test("Jobs that ended and were removed before the wait began are seen as they ended", async () => {
  const [good, bad] = await apply(fleeting("good"), fleeting("bad"));
  await Promise.all([endPodOf("good"), endPodOf("bad", "Failed")]);
  await Promise.all([untilGone("good"), untilGone("bad")]);
  const told = await Promise.all([wait([good]), wait([bad]), wait([bad], clientOf(), { mayQuote: true })]);
  expect(told).toEqual([
    {},
    { bad: "written, but it failed: BackoffLimitExceeded" },
    { bad: expect.stringMatching(/BackoffLimitExceeded: Job has reached/) },
  ]);
});

test("an expired or a broken watch loses no other Job's end", async () => {
  const { proxy, client } = await proxied();
  const objects = await apply(job("old"), fleeting("new"));
  await endPodOf("new");
  await untilGone("new");
  proxy.inject({ status: 410 }, { when: isWatch });
  proxy.inject("reset", { when: isWatch });
  const told = wait(objects, client);
  await expect.poll(() => proxy.requests.filter(isWatch).length).toBeGreaterThan(3);
  await endPodOf("old");
  expect(await told).toEqual({});
});

test("another object of the same name does not count", async () => {
  const objects = await apply(job("twin"));
  await admin.json({ method: "DELETE", path: `${JOBS}/twin?propagationPolicy=Background` });
  await apply(job("twin", { suspend: true }));
  const { proxy, client } = await proxied();
  proxy.inject({ status: 403 }, { when: isWatch, times: 9 });
  expect(await Promise.all([wait(objects), wait(objects, client)])).toEqual([
    { twin: "written, but it was deleted before it was seen to be ready" },
    { twin: "written, but it was replaced before it was seen to be ready" },
  ]);
});

test("a user who may get but not watch is served by reads", async () => {
  const metadata = { name: "getter" };
  const apiVersion = `${RBAC}/v1`;
  const roleRef = { apiGroup: RBAC, kind: "Role", name: "getter" };
  await apply(
    { apiVersion, kind: "Role", metadata, rules: [{ apiGroups: ["batch"], resources: ["jobs"], verbs: ["get"] }] },
    { apiVersion, kind: "RoleBinding", metadata, roleRef, subjects: [{ kind: "User", name: "getter" }] },
  );
  const objects = await apply(job("got"));
  const told = wait(objects, clientOf(kubernetesShim(admin, "getter")));
  await endPodOf("got");
  expect(await told).toEqual({});
});

test("a shim that gives whole answers carries a watch, and one that never answers it is hung up on", async () => {
  const [whole, deaf] = await Promise.all([startShim(), startShim()]);
  onTestFinished(async () => void (await Promise.all([whole.stop(), deaf.stop()])));
  const forward = async ({ method, url }) => {
    const { status, body } = await admin.request({ method, path: url });
    return { code: status, body };
  };
  let hangUps = 0;
  whole.answer(forward);
  deaf.answer((request, response) =>
    request.url.includes("watch=") ? void response.on("close", () => hangUps++) : forward(request),
  );
  const [first, second] = await apply(fleeting("whole"), job("deaf"));
  const polled = wait([second], clientOf(socketShim(deaf.socket)));
  await Promise.all([endPodOf("whole"), endPodOf("deaf")]);
  await untilGone("whole");
  expect(await wait([first], clientOf(socketShim(whole.socket)))).toEqual({});
  expect(await polled).toEqual({});
  await expect.poll(() => hangUps).toBe(1);
});

test("objects in many namespaces share one watch", async () => {
  const names = Array.from({ length: 12 }, (_, index) => `site-${index}`);
  const objects = await apply(
    ...names.map((name) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name } })),
    ...names.map((namespace) => ({
      ...job("", { completions: 0, parallelism: 1 }),
      metadata: { name: "a", namespace },
    })),
  );
  const { proxy, client } = await proxied();
  expect(await wait(objects, client)).toEqual({});
  expect(new Set(proxy.requests.map(({ url }) => url.split("?")[0]))).toEqual(new Set(["/apis/batch/v1/jobs"]));
  expect(new Set(proxy.requests.map(({ clientPort }) => clientPort)).size).toBe(1);
});

const selector = { matchLabels: { app: "a" } };
const workload = (kind, name, spec = {}) => ({
  apiVersion: "apps/v1",
  kind,
  metadata: { name },
  spec: { selector, template: { metadata: { labels: selector.matchLabels }, spec: { containers } }, ...spec },
});

test("what will by design not run passes, and says so", async () => {
  const storage = { provisioner: "example.com/disk", volumeBindingMode: "WaitForFirstConsumer" };
  const claim = { storageClassName: "late", accessModes: ["ReadWriteOnce"], resources: { requests: { storage: 1 } } };
  const objects = await apply(
    workload("Deployment", "paused", { paused: true }),
    workload("StatefulSet", "none", { replicas: 0 }),
    workload("DaemonSet", "nowhere"),
    job("held", { suspend: true }),
    { apiVersion: "storage.k8s.io/v1", kind: "StorageClass", metadata: { name: "late" }, ...storage },
    { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "disk" }, spec: claim },
    { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata: { name: "n" }, spec: { podSelector: {} } },
  );
  expect(await wait(objects)).toEqual({
    paused: "note: it is paused, and has not rolled out: 0 of 1 replicas are updated",
    none: "note: it is scaled to zero, so no pod runs",
    nowhere: "note: no node suits it, so no pod runs",
    held: "note: it is suspended, and has not completed",
    disk: "note: it is bound only once a pod uses it",
  });
});

test("a custom resource without a status is given a moment to get one", async () => {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, schema, subresources: { status: {} } }];
  const widget = (name) => ({ apiVersion: "example.com/v1", kind: "Widget", metadata: { name } });
  const [definition, alone, stalled] = await apply(
    {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: "widgets.example.com" },
      spec: { group: "example.com", scope: "Cluster", names: { kind: "Widget", plural: "widgets" }, versions },
    },
    widget("alone"),
    widget("stalled"),
  );
  const told = Promise.all([wait([definition, alone], clientOf(undefined, 6)), wait([stalled])]);
  await patch(`${stalled?.stored?.path}/status`, { status: { conditions: [{ type: "Stalled", status: "True" }] } });
  expect(await told).toEqual([
    { alone: "note: no controller has reported on it" },
    { stalled: "written, but it is Stalled" },
  ]);
});

test("a write to /scale waits for the workload", async () => {
  await apply(workload("Deployment", "scaled", { replicas: 0 }));
  const url = "/apis/apps/v1/namespaces/default/deployments/scaled/scale";
  const scale = (replicas, timeoutSeconds) => {
    const request = { destination: "api", method: "PATCH" as const, url, body: JSON.stringify({ spec: { replicas } }) };
    return sendRequest(
      { ...request, timeoutSeconds, waitForReady: true },
      clientOf(undefined, timeoutSeconds),
      () => {},
    );
  };
  expect(await scale(1, 2)).toMatchObject({ state: "Failed", message: expect.stringContaining("timed out after 2 s") });
  expect(await scale(0, 40)).toMatchObject({
    state: "Succeeded",
    message: "Scale default/scaled: it is scaled to zero, so no pod runs",
  });
});
