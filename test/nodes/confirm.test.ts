import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { DEFAULT_NAMESPACE } from "../../src/api/core.ts";
import { deliveries } from "../../src/api/delivery.ts";
import { Child, stdoutOf } from "../../src/playground/child.ts";
import { PROGRAM_ENV } from "../support/environment.ts";
import { eventually } from "../support/eventually.ts";
import { executable } from "../support/executable.ts";
import { scratchDir } from "../support/scratch.ts";
import { BUSYBOX, busybox, cluster1, cluster2, fleetOnNodes } from "./support.ts";

/** The root has an address of its own, so that paris can lose it and still reach its API server. */
const ROOT_IP = "10.200.0.2";
const ROOT_ADDRESS = `${ROOT_IP}:8272`;
const UNUSED_IP = "10.200.0.3";
const SLOW = { timeoutMs: 100_000 };
const CUT_LINK = /revision 2 cut this cluster off: no parent could be dialled for 8 s, and going back to revision 1/;

const ip = (line: string) => stdoutOf(["ip", ...line.split(" ")]);
const barredInParis = async () =>
  JSON.parse(await ip(`-json -netns ${cluster2.node} route list type unreachable`)).map(({ dst }) => dst);

beforeAll(async () => {
  await ip(`address add ${ROOT_IP}/32 dev hub`);
  return () => ip(`address delete ${ROOT_IP}/32 dev hub`);
});
const fleet = fleetOnNodes({ root: { listen: false, flags: [`--tunnel-listen=${ROOT_ADDRESS}`] } });

/** The daemon of paris runs in its node's network, as it would under systemd. */
const paris = {
  logFile: join(scratchDir("paris"), "daemon.log"),
  child: undefined as Child | undefined,
  logs: () => readFileSync(paris.logFile, "utf8"),
  start(token?: string) {
    const command = ["nsenter", `--net=/run/netns/${cluster2.node}`, process.execPath, executable()];
    command.push("--cluster-name=paris", `--parent-cluster=${ROOT_ADDRESS}`, `--kube-config=${cluster2.kubeconfig}`);
    command.push("--heartbeat-interval=500ms", "--log-level=debug");
    const env = { ...PROGRAM_ENV, CLUSTERCONTROLLER_JOIN_TOKEN: token };
    paris.child = new Child("the daemon of paris", command, { logFile: paris.logFile, env });
  },
  async crash() {
    await paris.child.stop("SIGKILL");
    paris.start();
  },
};

beforeAll(async () => {
  paris.start(await fleet.token());
  await fleet.untilPhase("Online", "paris");
});
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(paris.logs().split("\n").slice(-80).join("\n"))));
afterAll(() => paris.child?.stop("SIGKILL"));

function directoryOf(files: Record<string, object>): string {
  const dir = scratchDir("files");
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), JSON.stringify(content));
  }
  return dir;
}

function workload(kind: string, name: string, container = {}, pod = {}) {
  const command = ["sh", "-c", "trap exit TERM; sleep inf & wait"];
  const containers = [{ name: "main", image: BUSYBOX, command, ...container }];
  const template = { metadata: { labels: { app: name } }, spec: { containers, ...pod } };
  const spec = { selector: { matchLabels: { app: name } }, template };
  return { apiVersion: "apps/v1", kind, metadata: { name }, spec };
}

/** Bars each node from an address, for as long as its pod runs. */
function firewall(address: string) {
  const route = (verb: string) => ({ exec: { command: ["ip", "route", verb, "unreachable", address] } });
  const lifecycle = { postStart: route("add"), preStop: route("del") };
  const securityContext = { capabilities: { add: ["NET_ADMIN"] } };
  return workload("DaemonSet", "firewall", { lifecycle, securityContext }, { hostNetwork: true });
}

/** Stands for a hook that needs the link. */
function endlessHook(event: string) {
  const template = { spec: busybox("sleep inf", { restartPolicy: "Never" }) };
  const metadata = { name: event, annotations: { "helm.sh/hook": event } };
  return { apiVersion: "batch/v1", kind: "Job", metadata, spec: { template } };
}

const configMap = (name: string) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name } });
const manifests = (...items: object[]) => [
  "-f",
  directoryOf({ "all.json": { apiVersion: "v1", kind: "List", items } }),
];

function chart(...objects: object[]): string[] {
  const templates = objects.map((object, index) => [`templates/${index}.yaml`, object]);
  const metadata = { apiVersion: "v2", name: "network", version: "1.0.0" };
  return ["--chart", directoryOf({ "Chart.yaml": metadata, ...Object.fromEntries(templates) })];
}

/** A Delivery whose objects go to the namespace of its name, and are removed after the test. */
function delivery(name: string) {
  const status = async () => (await fleet.client.resource(deliveries, DEFAULT_NAMESPACE).get(name)).status;
  onTestFinished(async () => {
    await fleet.kubectl(["delete", "delivery", name, `--namespace=${DEFAULT_NAMESPACE}`, "--timeout=90s"]);
    await eventually(async () => expect(await barredInParis()).toEqual([]));
  }, SLOW.timeoutMs);
  return {
    async deliver(...args: string[]) {
      const terms = [`--namespace=${name}`, "--confirm=8s", "--on-delete=Remove", "--yes"];
      const output = await fleet.cli(["deliver", name, ...args, ...terms]);
      return { code: output.code, text: output.stdout + output.stderr };
    },
    until: (expected: object) =>
      eventually(async () => {
        const found = await status();
        expect(found, JSON.stringify(found)).toMatchObject(expected);
      }, SLOW),
    namesIn: async (cluster: typeof cluster1, kinds: string) =>
      (await cluster.kubectl(["get", kinds, `--namespace=${name}`, "--output=jsonpath={.items[*].metadata.name}"]))
        .split(" ")
        .filter((found) => found && found !== "kube-root-ca.crt"),
  };
}

const helmInParis = (namespace: string, ...args: string[]) =>
  stdoutOf(["helm", `--namespace=${namespace}`, ...args], {
    env: { PATH: process.env.PATH, HOME: scratchDir("home"), KUBECONFIG: cluster2.kubeconfig },
  });

const untilCut = () => eventually(async () => expect(await barredInParis()).toEqual([ROOT_IP]), SLOW);

test("a canary that a change cuts off goes back alone, across a crash, and says why; the rollout halts", async () => {
  const net = delivery("net");
  const rollout = directoryOf({ "rollout.json": { stages: [{ name: "canary", clusterSelector: "paris" }] } });
  const first = manifests(firewall(UNUSED_IP), configMap("old"));
  expect(await net.deliver("*", ...first, `--rollout=${rollout}/rollout.json`)).toMatchObject({ code: 0 });

  const delivering = net.deliver(...manifests(firewall(ROOT_IP), configMap("new")));
  await untilCut();
  await fleet.untilPhase("Offline", "paris");
  await paris.crash();
  const delivered = await delivering;
  expect(delivered).toEqual({ code: 1, text: expect.stringMatching(CUT_LINK) });

  await fleet.untilPhase("Online", "paris");
  const { stdout, stderr } = await fleet.cli(["delivery", "status", "net"]);
  expect(stderr).toMatch(/net: Halted at revision 2; .* 1 failed/);
  expect(stdout).toMatch(CUT_LINK);
  await net.until({ clusters: expect.arrayContaining([expect.objectContaining({ reason: "CutLink" })]) });
  await eventually(async () => expect(await barredInParis()).toEqual([UNUSED_IP]));
  await eventually(async () => expect(await net.namesIn(cluster2, "configmaps")).toEqual(["old"]));
  expect(await net.namesIn(cluster1, "configmaps")).toEqual(["old"]);
}, 240_000);

test("an outage with another cause condemns no revision", async () => {
  const shop = delivery("shop");
  expect(await shop.deliver("paris", ...manifests(configMap("old")), "--on-failure=Rollback")).toMatchObject({
    code: 0,
  });

  // Until the node has this label the revision is not healthy, and so cannot be confirmed before the outage.
  const till = workload("Deployment", "till", {}, { nodeSelector: { till: "yes" } });
  const delivering = shop.deliver(...manifests(configMap("old"), till));
  await eventually(async () => expect(await shop.namesIn(cluster2, "deployments")).toEqual(["till"]));
  await ip(`-netns ${cluster2.node} route add unreachable ${ROOT_IP}`);
  try {
    await eventually(() => expect(paris.logs()).toMatch(/did not restore the link.*shop|shop.*did not restore/), SLOW);
    expect(await shop.namesIn(cluster2, "deployments,configmaps")).toEqual(["old"]);
    await cluster2.kubectl(["label", "node", cluster2.node, "till=yes"]);
    onTestFinished(() => cluster2.kubectl(["label", "node", cluster2.node, "till-"]));
  } finally {
    await ip(`-netns ${cluster2.node} route delete unreachable ${ROOT_IP}`);
  }

  expect(await delivering).toEqual({ code: 0, text: expect.stringContaining("shop: Ready at revision 2") });
  expect(await shop.namesIn(cluster2, "deployments,configmaps")).toEqual(["till", "old"]);
}, 240_000);

test("a chart goes back in the middle of a hook, and waits for no other; then the fleet is rolled back", async () => {
  const mesh = delivery("mesh");
  const first = chart(firewall(UNUSED_IP), configMap("old"), endlessHook("pre-upgrade"));
  expect(await mesh.deliver("paris", ...first, "--on-failure=Rollback")).toMatchObject({ code: 0 });

  const delivered = await mesh.deliver(...chart(firewall(ROOT_IP), configMap("new"), endlessHook("post-upgrade")));
  expect(delivered).toEqual({ code: 1, text: expect.stringMatching(CUT_LINK) });
  await mesh.until({ phase: "RolledBack", clusters: [{ reason: "RolledBack", revision: 1 }] });
  await eventually(async () => {
    expect(await barredInParis()).toEqual([UNUSED_IP]);
    expect(await mesh.namesIn(cluster2, "configmaps,jobs")).toEqual(["old", "post-upgrade"]);
    const history = JSON.parse(await helmInParis("mesh", "history", "mesh", "--output=json"));
    expect(history.slice(0, 2).map(({ status }) => status)).toEqual(["superseded", "failed"]);
    expect(history.at(-1).status).toBe("deployed");
  });
}, 240_000);
