import { once } from "node:events";
import { get } from "node:https";
import { beforeAll, expect, test } from "vitest";
import { clusterSummaries, SUMMARY_NAME } from "../../src/api/cluster-summary.ts";
import { DEFAULT_NAMESPACE, secrets } from "../../src/api/core.ts";
import { CONSTRAINTS_ANNOTATION, clusterTargets, targets } from "../../src/api/target.ts";
import { isReady, nodes, pods, VIRTUAL_NODE_TAINT } from "../../src/api/workloads.ts";
import { ENDPOINT_SECRET } from "../../src/offload/endpoint/endpoint.ts";
import { mutatingWebhooks, WEBHOOK_NAME } from "../../src/offload/endpoint/webhook.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { pair, Site } from "./sites.ts";

const HOST = "kubernetes.io/hostname";
const ZONE = "topology.kubernetes.io/zone";
const REGION = "topology.kubernetes.io/region";
const REAL = ["a", "b"];
const VIRTUAL = "target-paris.guests";

const kind = (apiVersion, kind) => ({ apiVersion, kind, plural: `${kind.toLowerCase()}s`, namespaced: true });
const deployments = kind("apps/v1", "Deployment");
const daemonSets = kind("apps/v1", "DaemonSet");
const jobs = kind("batch/v1", "Job");
const budgets = kind("policy/v1", "PodDisruptionBudget");

const fleet = sharedFleet({
  root: {
    flags: ["--offload-listen=127.0.0.1:0"],
    controlPlane: {
      scheduler: true,
      controllerManager: true,
      apiServerFlags: ["--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname"],
    },
  },
  paris: { controlPlane: { scheduler: true } },
});
let root;
let paris;

beforeAll(async () => {
  const small = (name) => ({ name, allocatable: { cpu: "2", memory: "4Gi" }, labels: { [ZONE]: name, rack: name } });
  const labels = { [REGION]: "eu", [ZONE]: "eu-1", disk: "ssd" };
  const large = (name) => ({ name, allocatable: { cpu: "64", memory: "256Gi" }, labels: { ...labels, row: name } });
  root = await new Site(fleet, "root").simulate(...REAL.map(small));
  paris = await new Site(fleet, "paris").simulate(large("one"), large("two"));
});

const containers = (image = "busybox") => [{ name: "main", image, resources: { requests: { cpu: "10m" } } }];
const everything = { tolerations: [{ operator: "Exists" }] };
const selecting = (app) => ({ matchLabels: { app } });
const template = (app, spec) => ({ metadata: { labels: { app } }, spec: { containers: containers(), ...spec } });
const virtualNode = () => root.of(nodes).get(VIRTUAL);

/** Runs ordinary workloads through an update and a drain, and tells how they ended. */
async function ordinaryDay(namespace) {
  await root.addNamespace(namespace);
  const podsOf = async (app) =>
    (await root.of(pods, namespace).list({ labelSelector: `app=${app}` })).filter((p) => !p.metadata.deletionTimestamp);
  const create = (resource, name, spec) => root.of(resource, namespace).create({ metadata: { name }, spec });
  const deploy = (app, replicas, spec) =>
    create(deployments, app, { replicas, selector: selecting(app), template: template(app, spec) });
  /** Where its pods are, once each is ready or has been turned down. */
  const placesOf = (app, count) =>
    eventually(async () => {
      const places = (await podsOf(app)).map((pod) => {
        if (pod.status.conditions?.some(({ reason }) => reason === "Unschedulable")) return "nowhere";
        return isReady(pod) ? pod.spec.nodeName : expect.fail(`${pod.metadata.name} waits on ${pod.spec.nodeName}`);
      });
      expect(places).toHaveLength(count);
      return places.sort();
    });

  const spread = async (app, topologyKey) => {
    const constraint = { topologyKey, maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", labelSelector: selecting(app) };
    await deploy(app, 4, { topologySpreadConstraints: [constraint] });
    return placesOf(app, 4);
  };
  const apart = async () => {
    const term = { topologyKey: HOST, labelSelector: selecting("apart") };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
    await deploy("apart", 3, { ...everything, affinity });
    return placesOf("apart", 3);
  };
  const update = async (app, rollingUpdate, spec = {}) => {
    const objects = root.of(daemonSets, namespace);
    const rolledOut = () =>
      eventually(async () => {
        const { metadata, status } = await objects.get(app);
        const all = status.desiredNumberScheduled;
        const done = { observedGeneration: metadata.generation, updatedNumberScheduled: all, numberAvailable: all };
        expect(status, app).toMatchObject(done);
      });
    const updateStrategy = { rollingUpdate };
    const agent = template(app, { ...everything, ...spec });
    await create(daemonSets, app, { selector: selecting(app), template: agent, updateStrategy });
    await rolledOut();
    await objects.patch(app, { spec: { template: { spec: { containers: containers("busybox:2") } } } });
    await rolledOut();
    const serving = (await podsOf(app)).filter(({ status }) => status.podIP);
    return serving.map(({ spec }) => `${spec.nodeName} ${spec.containers[0].image}`).sort();
  };
  const [hosts, zones, racks, antiAffinity, oneByOne, surge, linux] = await Promise.all([
    spread("hosts", HOST),
    spread("zones", ZONE),
    spread("racks", "rack"),
    apart(),
    update("one-by-one", { maxUnavailable: 1 }),
    update("surge", { maxUnavailable: 0, maxSurge: 1 }),
    update("linux", { maxUnavailable: 1 }, { nodeSelector: { "kubernetes.io/os": "linux" } }),
  ]);
  const linuxPods = (await podsOf("linux")).length;

  // These two start on the node that is drained.
  await fleet.kubectl(["cordon", "b"]);
  await deploy("guarded", 2, {});
  await create(budgets, "guarded", { maxUnavailable: 1, selector: selecting("guarded") });
  const podFailurePolicy = { rules: [{ action: "Ignore", onPodConditions: [{ type: "DisruptionTarget" }] }] };
  const once = template("job", { restartPolicy: "Never" });
  await create(jobs, "job", { backoffLimit: 0, podFailurePolicy, template: once });
  const beforeDrain = [await placesOf("guarded", 2), await placesOf("job", 1)];
  await fleet.kubectl(["uncordon", "b"]);
  // A kubelet fails the pod that it has stopped, and a Job waits for that.
  const finish = ({ metadata }, phase) =>
    root.of(pods, namespace).patch(metadata.name, { status: { phase } }, { subresource: "status" });
  const stopJob = eventually(async () => {
    const [pod] = await root.of(pods, namespace).list({ labelSelector: "app=job" });
    expect(pod.metadata.deletionTimestamp).toBeDefined();
    await finish(pod, "Failed");
  });
  await Promise.all([stopJob, fleet.kubectl(["drain", "a", "--pod-selector=app in (guarded,job)", "--timeout=40s"])]);
  const afterDrain = [await placesOf("guarded", 2), await placesOf("job", 1)];
  await fleet.kubectl(["uncordon", "a"]);
  await finish((await podsOf("job"))[0], "Succeeded");
  const job = await eventually(async () => {
    const { status } = await root.of(jobs, namespace).get("job");
    expect(status.completionTime).toBeDefined();
    return { succeeded: status.succeeded, failed: status.failed ?? 0 };
  });
  await fleet.kubectl(["delete", "-n", namespace, "deployments,daemonsets,jobs", "--all", "--wait=false"]);
  return { hosts, zones, racks, antiAffinity, oneByOne, surge, linux, linuxPods, beforeDrain, afterDrain, job };
}

const webhooks = async () => (await root.of(mutatingWebhooks).get(WEBHOOK_NAME)).webhooks;
const waitingPods = () => root.of(pods, "without").list({ labelSelector: "app=waiting" });
const dryRun = (spec) =>
  root.client.json({
    method: "POST",
    path: "/api/v1/namespaces/guests/pods?dryRun=All",
    body: { metadata: { name: "trial" }, spec: { containers: containers(), ...spec } },
  });

// The tests are steps: the first makes the Targets.
test("ordinary workloads end the same with and without Targets", { timeout: 180_000 }, async () => {
  const without = await ordinaryDay("without");
  expect(without).toMatchObject({
    hosts: ["a", "a", "b", "b"],
    antiAffinity: ["a", "b", "nowhere"],
    surge: ["a busybox:2", "b busybox:2"],
    job: { succeeded: 1, failed: 0 },
  });
  expect(await webhooks()).toHaveLength(1);

  // It fits on no real node, and is there before the webhook that would keep it home.
  const hungry = { ...everything, containers: [{ ...containers()[0], resources: { requests: { cpu: "8" } } }] };
  const waiting = { selector: selecting("waiting"), template: template("waiting", hungry) };
  await root.of(deployments, "without").create({ metadata: { name: "waiting" }, spec: waiting });
  await eventually(async () => expect(await waitingPods()).toHaveLength(1));

  await pair(root, paris, "guests");
  await root.of(targets, "guests").patch("paris", { metadata: { labels: { rack: "far", city: "paris" } } });
  // It never answers, so its node is not ready and has no size.
  await root.of(clusterTargets).create({ metadata: { name: "lost" }, spec: { cluster: "lost" } });
  await eventually(async () => {
    expect((await virtualNode()).metadata.labels.city).toBe("paris");
    expect(await root.of(nodes).get("cluster-target-lost")).toBeDefined();
    expect((await dryRun(everything)).spec.affinity).toBeDefined();
  });
  expect(await ordinaryDay("with")).toEqual(without);
});

test("a pod that was waiting when the first Target came is not stranded on its node", async () => {
  await eventually(async () => {
    const replaced = { spec: { affinity: {} }, status: { conditions: [{ reason: "Unschedulable" }] } };
    expect(await waitingPods()).toMatchObject([replaced]);
  });
});

test("the node has what the target's nodes share, under an alias if real nodes have the key", async () => {
  const { labels } = (await paris.of(clusterSummaries).get(SUMMARY_NAME)).metadata;
  expect(labels).toMatchObject({ [REGION]: "eu", [ZONE]: "eu-1" });
  expect(labels).not.toHaveProperty("row");
  expect((await virtualNode()).metadata.labels).toMatchObject({
    [REGION]: "eu",
    disk: "ssd",
    "topology.kubernetes.io.target.clustercontroller.io/zone": "eu-1",
    "target.clustercontroller.io/rack": "far",
  });

  await root.of(targets, "guests").patch("paris", { spec: { excludedLabelsRegexp: "^disk=" } });
  await eventually(async () => expect((await virtualNode()).metadata.labels).not.toHaveProperty("disk"));
  expect((await virtualNode()).metadata.labels[REGION]).toBe("eu");
});

test("an elected pod chooses by a label that is under an alias", async () => {
  const constraints = JSON.stringify({ nodeSelector: { [ZONE]: "eu-1", rack: "far", [HOST]: VIRTUAL } });
  await root.elect("guests", "elected", everything, { [CONSTRAINTS_ANNOTATION]: constraints });
  const { spec } = await root.untilReady("guests", "elected");
  expect([spec.nodeName, spec.affinity]).toEqual([VIRTUAL, undefined]);
});

test.for([
  ["names the taint", { tolerations: [{ operator: "Exists" }, { key: VIRTUAL_NODE_TAINT, operator: "Exists" }] }],
  ["selects virtual nodes", { ...everything, nodeSelector: { type: "virtual-kubelet" } }],
  ["tolerates only evictions", { tolerations: [{ operator: "Exists", effect: "NoExecute" }] }],
  ["tolerates nothing", {}],
])("a pod that %s is left as it is", async ([, spec]) => {
  expect((await dryRun(spec)).spec.affinity).toBeUndefined();
});

test("a pod that tolerates everything keeps its own affinity", async () => {
  const rack = { key: "rack", operator: "Exists" };
  const requiring = (...nodeSelectorTerms) => ({
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  });
  const { spec } = await dryRun({ ...everything, affinity: requiring({ matchExpressions: [rack] }, {}) });
  const real = { key: VIRTUAL_NODE_TAINT, operator: "NotIn", values: ["clustercontroller"] };
  expect(spec.affinity).toEqual(requiring({ matchExpressions: [rack, real] }, {}));
});

test("an expression that is wrong excludes every shared label, and an Event says why", async () => {
  await root.of(targets, "guests").patch("paris", { spec: { excludedLabelsRegexp: "(disk" } });
  await eventually(async () => {
    expect((await virtualNode()).metadata.labels[REGION]).toBeUndefined();
    const events = await root.of(kind("v1", "Event"), "guests").list({ fieldSelector: "reason=InvalidRegexp" });
    expect(events).toMatchObject([{ message: expect.stringContaining("missing closing )") }]);
  });
});

test("a scrape of the node's metrics succeeds, and finds nothing", async () => {
  const port = (await virtualNode()).status.daemonEndpoints.kubeletEndpoint.Port;
  const { data } = await root.of(secrets, DEFAULT_NAMESPACE).get(ENDPOINT_SECRET);
  const token = (await fleet.kubectl(["create", "token", "default", "-n", "guests"])).trim();
  const options = {
    ca: Buffer.from(data["ca.crt"], "base64"),
    headers: { authorization: `Bearer ${token}` },
    agent: false,
  };
  const [response] = await once(get(`https://127.0.0.1:${port}/metrics/resource`, options), "response");
  expect([response.statusCode, await response.toArray()]).toEqual([200, []]);
});

test("a node as 0.1.0 left it is mended in place, and a host name leads kubeadm's API server to it", async () => {
  const daemon = fleet.daemon("root");
  await daemon.stop();
  const { metadata, status } = await virtualNode();
  const annotations = {
    "clustercontroller.io/labels": `${HOST},rack,type`,
    "clustercontroller.io/shared-labels": null,
  };
  await root.of(nodes).patch(VIRTUAL, { metadata: { annotations, labels: { [HOST]: VIRTUAL, rack: "far" } } });
  const nodeInfo = { kubeletVersion: "v0.1.0-clustercontroller" };
  await root.of(nodes).patch(VIRTUAL, { status: { nodeInfo } }, { subresource: "status" });
  const port = status.daemonEndpoints.kubeletEndpoint.Port;
  daemon.flags.push(`--offload-listen=127.0.0.1:${port}`, `--offload-advertise=localhost:${port}`);
  await daemon.start();

  const { gitVersion } = await root.client.json({ method: "GET", path: "/version" });
  const mended = { metadata: { uid: metadata.uid }, status: { nodeInfo: { kubeletVersion: gitVersion } } };
  await eventually(async () => expect(await virtualNode()).toMatchObject(mended));
  const { labels } = (await virtualNode()).metadata;
  expect([labels[HOST], labels.rack]).toEqual([undefined, undefined]);
  // This API server has no client certificate, so the endpoint's refusal shows that it was reached.
  const path = "/api/v1/namespaces/guests/pods/elected/log";
  await eventually(async () => expect((await root.client.request({ method: "GET", path })).status).toBe(401));
});

test("a DaemonSet does not hold up the last Target's deletion, and the second webhook goes with that", async () => {
  const agent = { selector: selecting("agent"), template: template("agent", everything) };
  await root.of(daemonSets, "guests").create({ metadata: { name: "agent" }, spec: agent });
  const untilReady = (count) =>
    eventually(async () => {
      const { status } = await root.of(daemonSets, "guests").get("agent");
      expect(status).toMatchObject({ desiredNumberScheduled: count, numberReady: count });
    });
  await untilReady(REAL.length + 2);
  await root.of(clusterTargets).delete("lost");
  await root.of(targets, "guests").delete("paris");
  await untilReady(REAL.length);
  await eventually(async () => expect(await webhooks()).toHaveLength(1));
});
