import { readFile } from "node:fs/promises";
import { beforeAll, describe, expect, inject, test } from "vitest";
import { parse } from "yaml";
import { sourceIdentity, sources } from "../../src/api/source.ts";
import { ELECT_ANNOTATION, NAMESPACE_LABEL, SCHEDULER_NAME, targets } from "../../src/api/target.ts";
import { isReady } from "../../src/api/workloads.ts";
import { run } from "../../src/playground/child.ts";
import { startProgram } from "../cli/interactive.ts";
import { eventually } from "../support/eventually.ts";
import { scratchDir } from "../support/scratch.ts";
import { busybox, cluster1, cluster2, fleetOnNodes } from "./support.ts";

/** The node controller gives up on a silent node after 50 s, and looks every 5 s. */
const NODE_GRACE_MS = 55_000;

fleetOnNodes({ root: { offload: true }, paris: { cluster: cluster2 } });

/** One namespace of a cluster, as its administrator sees it. */
function within(cluster: typeof cluster1, namespace: string) {
  const kubectl = (args: string[], options = {}) => cluster.kubectl(["-n", namespace, ...args], options);
  const get = async (...args: string[]) => JSON.parse(await kubectl(["get", ...args, "-o", "json"]));
  return {
    kubectl,
    get,
    list: async (...args: string[]) => (await get(...args)).items,
    create: ({ apiVersion, kind }, name: string, fields: object, flags: string[] = []) =>
      kubectl(["create", "-f", "-", ...flags], {
        input: JSON.stringify({ apiVersion, kind, ...fields, metadata: { name, ...fields.metadata } }),
      }),
  };
}

const POD = { apiVersion: "v1", kind: "Pod" };
const JOB = { apiVersion: "batch/v1", kind: "Job" };
const DEPLOYMENT = { apiVersion: "apps/v1", kind: "Deployment" };
const BUDGET = { apiVersion: "policy/v1", kind: "PodDisruptionBudget" };
const STATEFUL_SET = { apiVersion: "apps/v1", kind: "StatefulSet" };
const REPLICA_SET = { apiVersion: "apps/v1", kind: "ReplicaSet" };

const elected = (spec: object, labels = {}) => ({
  metadata: { labels, annotations: { [ELECT_ANNOTATION]: "" } },
  spec,
});

/** A namespace in both clusters, with a Source in paris and a ready Target for it in the root. */
async function pair(namespace: string, way: "kubeconfig" | "tree") {
  const [here, there] = [within(cluster1, namespace), within(cluster2, namespace)];
  for (const side of [here, there]) {
    await side.kubectl(["create", "namespace", namespace]);
    await eventually(() => side.kubectl(["get", "serviceaccount/default"]));
  }
  await here.kubectl(["label", "namespace", namespace, `${NAMESPACE_LABEL}=enabled`]);
  if (way === "tree") {
    await there.create(sources, "root", { spec: { userName: sourceIdentity("root", namespace) } });
    await here.create(targets, "paris", { spec: { cluster: "paris" } });
  } else {
    await there.create(sources, "root", { spec: { serviceAccountName: "root" } });
    await eventually(() => there.kubectl(["get", "serviceaccount/root"]));
    const config = parse(await readFile(cluster2.kubeconfig, "utf8"));
    const { server, "certificate-authority": caFile } = config.clusters[0].cluster;
    config.clusters[0].cluster = { server, "certificate-authority-data": await readFile(caFile, "base64") };
    config.users[0].user.token = (await there.kubectl(["create", "token", "root"])).trim();
    await here.create({ apiVersion: "v1", kind: "Secret" }, "paris", {
      stringData: { config: JSON.stringify(config) },
    });
    await here.create(targets, "paris", { spec: { kubeconfigSecret: { name: "paris" } } });
  }
  await here.kubectl(["wait", "target/paris", "--for=condition=Ready"]);
  const trial = () => here.create(POD, "trial", elected(busybox("true")), ["--dry-run=server", "-o", "json"]);
  await eventually(async () => expect(JSON.parse(await trial()).spec.schedulerName).toBe(SCHEDULER_NAME));
  return { here, there, node: `target-paris.${namespace}` };
}

describe.each(["kubeconfig", "tree"] as const)("through a %s", (way) => {
  let here;
  let there;
  let node;
  beforeAll(async () => {
    ({ here, there, node } = await pair(way, way));
    const script = "mkdir /www; echo bonjour >/www/greeting; httpd -p 8080 -h /www; touch /log; tail -f /log";
    await here.create(POD, "web", elected(busybox(script)));
  });

  test("a Job that reads a ConfigMap and a Secret completes in the target, and logs shows its output", async () => {
    await here.kubectl(["create", "configmap", "settings", "--from-literal=colour=red"]);
    await here.kubectl(["create", "secret", "generic", "keys", "--from-literal=word=swordfish"]);
    const volumes = [{ name: "settings", configMap: { name: "settings" } }];
    const spec = busybox('echo "$(cat /settings/colour) $word"', { restartPolicy: "Never", volumes });
    Object.assign(spec.containers[0], {
      volumeMounts: [{ name: "settings", mountPath: "/settings" }],
      envFrom: [{ secretRef: { name: "keys" } }],
    });
    await here.create(JOB, "report", { spec: { template: elected(spec) } });
    await here.kubectl(["wait", "job/report", "--for=condition=Complete"]);

    const status = { phase: "Succeeded" };
    expect(await here.list("pods", "-l", "job-name=report")).toMatchObject([{ spec: { nodeName: node }, status }]);
    expect(await there.list("pods", "-l", "job-name=report")).toMatchObject([
      { spec: { nodeName: cluster2.node }, status },
    ]);
    expect(await here.kubectl(["logs", "job/report"])).toBe("red swordfish\n");

    await here.kubectl(["delete", "job", "report"]);
    await expect.poll(() => there.list("pods", "-l", "job-name=report")).toEqual([]);
    await expect.poll(() => there.list("secrets")).toEqual([]);
  });

  test("a failing Job shows its exit code and its last words", async () => {
    const template = elected(busybox("echo out of paper; exit 42", { restartPolicy: "Never" }));
    await here.create(JOB, "print", { spec: { backoffLimit: 0, template } });
    await here.kubectl(["wait", "job/print", "--for=condition=Failed"]);
    expect(await here.list("pods", "-l", "job-name=print")).toMatchObject([
      { status: { phase: "Failed", containerStatuses: [{ state: { terminated: { exitCode: 42 } } }] } },
    ]);
    expect(await here.kubectl(["logs", "job/print"])).toBe("out of paper\n");
  });

  describe("a running pod", () => {
    beforeAll(() => here.kubectl(["wait", "pod/web", "--for=condition=Ready"]));
    const command = (args: string[]) => [inject("binaries").kubectl, `--namespace=${way}`, ...args];
    const { kubeconfig } = cluster1;

    test("logs -f --tail shows its last line, and then each new one", async () => {
      const write = (lines: string) => here.kubectl(["exec", "web", "--", "sh", "-c", `printf '${lines}' >>/log`]);
      await write("first\\nsecond\\n");
      await expect.poll(() => here.kubectl(["logs", "web"])).toBe("first\nsecond\n");
      const logs = startProgram(command(["logs", "-f", "--tail=1", "web"]), { kubeconfig });
      await logs.shows("second");
      await write("third\\n");
      await logs.shows("third");
      expect(logs.output()).not.toContain("first");
    });

    describe.each([
      { protocol: "WebSocket", webSockets: "true", method: "GET" },
      { protocol: "SPDY", webSockets: "false", method: "POST" },
    ])("over $protocol", ({ webSockets, method }) => {
      const environment = () => ({
        PATH: process.env.PATH,
        HOME: scratchDir("user"),
        KUBECONFIG: kubeconfig,
        KUBECTL_REMOTE_COMMAND_WEBSOCKETS: webSockets,
        KUBECTL_PORT_FORWARD_WEBSOCKETS: webSockets,
      });

      test("exec carries input, both outputs and the exit code, with no fallback to the other protocol", async () => {
        const args = ["exec", "-v=6", "-i", "web", "--", "sh", "-c", "hostname; wc -c; echo $((6 * 7))nd >&2; exit 3"];
        const { code, stdout, stderr } = await run(command(args), { input: "12345", env: environment() });
        expect({ code, stdout }, stderr).toEqual({ code: 3, stdout: "web\n5\n" });
        expect(stderr).toContain("42nd\n");
        expect(stderr.split("\n").filter((line) => line.includes("/exec?"))).toEqual([
          expect.stringMatching(new RegExp(`${method}.*101 Switching Protocols`)),
        ]);
      });

      test("exec -it gives a terminal of the right size", async () => {
        const options = { kubeconfig, terminal: true, env: environment() };
        const shell = startProgram(command(["exec", "-it", "web", "--", "sh"]), options);
        await shell.shows(/[/~] # /);
        shell.type("stty size; exit\r");
        await shell.shows("50 160");
        expect(await shell.ended).toMatchObject({ code: 0 });
      });

      test("port-forward reaches its server", async () => {
        const args = ["port-forward", "--address=127.0.0.1", "web", ":8080"];
        const forward = startProgram(command(args), { kubeconfig, env: environment() });
        await forward.shows(/Forwarding from \S+ ->/);
        const [, address] = /Forwarding from (\S+)/.exec(forward.output());
        expect(await (await fetch(`http://${address}/greeting`)).text()).toBe("bonjour\n");
      });
    });
  });
});

describe("the same pod", () => {
  let here;
  let there;
  beforeAll(async () => {
    ({ here, there } = await pair("same", "tree"));
  });

  test("a StatefulSet reads its ordinal, and a changed image restarts its container", async () => {
    const fieldRef = { fieldPath: "metadata.name" };
    const volumes = [{ name: "self", downwardAPI: { items: [{ path: "name", fieldRef }] } }];
    const spec = busybox('echo "$NAME $(cat /self/name) $(hostname)"; sleep 600', { volumes });
    Object.assign(spec.containers[0], {
      env: [{ name: "NAME", valueFrom: { fieldRef } }],
      volumeMounts: [{ name: "self", mountPath: "/self" }],
    });
    const labels = { app: "db" };
    const template = elected(spec, labels);
    await here.create(STATEFUL_SET, "db", { spec: { serviceName: "db", selector: { matchLabels: labels }, template } });
    await eventually(async () => expect(await here.kubectl(["logs", "db-0"])).toBe("db-0 db-0 db-0\n"));

    const [{ metadata }] = await there.list("pods", "-l", "app=db");
    // Another name for the one image that the nodes have.
    const { imageID } = (await here.get("pod", "db-0")).status.containerStatuses[0];
    await here.kubectl(["set", "image", "pod/db-0", `main=${imageID}`]);
    const status = { containerStatuses: [{ restartCount: 1, ready: true }] };
    await eventually(async () => expect(await here.get("pod", "db-0")).toMatchObject({ status }));
    expect(await there.get("pod", metadata.name)).toMatchObject({
      metadata: { uid: metadata.uid },
      spec: { containers: [{ image: imageID }] },
    });
  });

  test("describe shows why a delegate is stuck", async () => {
    const volumes = [{ name: "settings", configMap: { name: "missing" } }];
    const spec = busybox("sleep 600", { volumes });
    spec.containers[0].volumeMounts = [{ name: "settings", mountPath: "/settings" }];
    await here.create(POD, "stuck", elected(spec));
    await eventually(async () =>
      expect(await here.kubectl(["describe", "pod", "stuck"])).toMatch(/FailedMount.*configmap "missing" not found/),
    );
    await here.kubectl(["create", "configmap", "missing"]);
    await here.kubectl(["wait", "pod/stuck", "--for=condition=Ready"]);
  });

  test("with self, a budget allows as many disruptions as it would at home, and drain ends", async () => {
    await here.create(targets, "self", { spec: { self: true } });
    await here.kubectl(["wait", "target/self", "--for=condition=Ready"]);
    const labels = { app: "shop" };
    const selector = { matchLabels: labels };
    const spec = busybox("sleep 600");
    const probe = { exec: { command: ["test", "!", "-e", "/sick"] }, periodSeconds: 1, failureThreshold: 1 };
    spec.containers[0].readinessProbe = probe;
    await here.create(DEPLOYMENT, "shop", { spec: { replicas: 3, selector, template: elected(spec, labels) } });
    await here.kubectl(["rollout", "status", "deployment/shop", "--timeout=60s"]);
    await here.create(BUDGET, "shop", { spec: { selector, maxUnavailable: 2 } });
    const untilBudget = (status) =>
      eventually(async () => expect(await here.get("pdb", "shop")).toMatchObject({ status }));
    await untilBudget({ currentHealthy: 6, disruptionsAllowed: 2 });

    const [{ metadata }] = await here.list("pods", "--field-selector=spec.nodeName=target-self.same");
    await here.kubectl(["exec", metadata.name, "--", "touch", "/sick"]);
    await untilBudget({ currentHealthy: 4, disruptionsAllowed: 1 });

    await here.kubectl(["drain", "target-self.same", "--timeout=60s"]);
    await untilBudget({ expectedPods: 3, currentHealthy: 3, disruptionsAllowed: 2 });
  });
});

test("a Deployment bursts from a full self to a second target, and drain moves it either way", async () => {
  const { here, there, node: paris } = await pair("burst", "tree");
  const self = "target-self.burst";
  await here.create(targets, "self", { spec: { self: true } });
  await here.kubectl(["wait", "target/self", "--for=condition=Ready"]);
  const cores = Number((await here.get("node", cluster1.node)).status.allocatable.cpu);
  const taking = (percent: number) => {
    const spec = busybox("echo serving; sleep 600");
    spec.containers[0].resources = { requests: { cpu: `${cores * percent * 10}m` } };
    return spec;
  };
  const labels = { app: "shop" };
  const nodesOf = async (side) =>
    (await side.list("pods", "-l", "app=shop")).map((pod) => (isReady(pod) ? pod.spec.nodeName : "not ready")).sort();
  // A delegate of self is in the same namespace as its pod.
  const runsOn = (inRoot: string[], inParis: string[]) =>
    eventually(async () => expect([await nodesOf(here), await nodesOf(there)]).toEqual([inRoot, inParis]));

  await here.create(POD, "filler", { spec: taking(50) });
  await here.kubectl(["wait", "pod/filler", "--for=condition=Ready"]);
  const template = elected(taking(30), labels);
  await here.create(DEPLOYMENT, "shop", { spec: { replicas: 2, selector: { matchLabels: labels }, template } });
  await runsOn([cluster1.node, paris, self], [cluster2.node]);
  await here.kubectl(["rollout", "status", "deployment/shop", "--timeout=30s"]);
  const [local] = await here.list("pods", `--field-selector=spec.nodeName=${self}`);
  await expect.poll(() => here.kubectl(["logs", local.metadata.name])).toBe("serving\n");

  await here.kubectl(["drain", self, "--timeout=30s"]);
  await runsOn([paris, paris], [cluster2.node, cluster2.node]);

  await here.kubectl(["delete", "pod", "filler"]);
  await here.kubectl(["uncordon", self]);
  await here.kubectl(["drain", paris, "--timeout=30s"]);
  await runsOn([cluster1.node, cluster1.node, self, self], []);
  expect((await here.get("deployment", "shop")).status).toMatchObject({ replicas: 2 });
});

test("the target's ReplicaSet with the same labels neither adopts a delegate nor counts it", async () => {
  const [here, there] = [within(cluster1, "tree"), within(cluster2, "tree")];
  const labels = { app: "twin" };
  const spec = busybox("sleep 600");
  await here.create(POD, "twin", elected(spec, labels));
  await here.kubectl(["wait", "pod/twin", "--for=condition=Ready"]);
  const owners = async () =>
    (await there.list("pods", "-l", "app=twin"))
      .map(({ metadata }) => metadata.ownerReferences.map(({ kind }) => kind).join())
      .sort();

  const template = { metadata: { labels }, spec };
  await there.create(REPLICA_SET, "twin", { spec: { replicas: 1, selector: { matchLabels: labels }, template } });
  await expect.poll(owners).toEqual(["DelegatePod", "ReplicaSet"]);
  await there.kubectl(["scale", "replicaset/twin", "--replicas=0"]);
  await expect.poll(owners).toEqual(["DelegatePod"]);
  expect(isReady(await here.get("pod", "twin"))).toBe(true);
});

test("a virtual node stays Ready for longer than the node controller waits for a silent one", async () => {
  const name = "target-paris.kubeconfig";
  const cluster = within(cluster1, "kube-node-lease");
  const createdMs = Date.parse((await cluster.get("node", name)).metadata.creationTimestamp);
  await expect
    .poll(async () => Date.parse((await cluster.get("lease", name)).spec.renewTime) - createdMs, {
      timeout: 2 * NODE_GRACE_MS,
      interval: 1000,
    })
    .toBeGreaterThan(NODE_GRACE_MS);

  const node = await cluster.get("node", name);
  expect(isReady(node)).toBe(true);
  expect(node.spec.taints.map(({ key }) => key)).toEqual(["virtual-kubelet.io/provider"]);
  const events = await cluster.list("events", "--all-namespaces", `--field-selector=involvedObject.name=${name}`);
  const reasons = events.map(({ reason }) => reason);
  expect(reasons).toContain("RegisteredNode");
  expect(reasons).not.toContain("NodeNotReady");
});
