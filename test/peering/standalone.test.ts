import { createPrivateKey } from "node:crypto";
import { readFileSync } from "node:fs";
import { pino } from "pino";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { advertisements, OWN_ADVERTISEMENT } from "../../src/api/advertisement.ts";
import { configMaps, DEFAULT_NAMESPACE, secrets, secretText, serviceAccounts } from "../../src/api/core.ts";
import { delegatePods } from "../../src/api/delegate-pod.ts";
import { advertisementPolicies, PEER_LABEL, peerings } from "../../src/api/peering.ts";
import { sources } from "../../src/api/source.ts";
import { clusterTargets } from "../../src/api/target.ts";
import { nodes, pods } from "../../src/api/workloads.ts";
import { newSealingKey, publicKeyOf, unseal } from "../../src/identity/sealing.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { untrustedConnection } from "../../src/kube/untrusted-kubeconfig.ts";
import { credentialContext } from "../../src/peering/exchange.ts";
import { ApiCourier } from "../../src/peering/provider/courier.ts";
import { ReturnCredential } from "../../src/peering/provider/credential.ts";
import { run } from "../../src/playground/child.ts";
import { DaemonProcess } from "../../src/playground/daemon-process.ts";
import { reservePort } from "../../src/playground/ports.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { Site } from "../offload/sites.ts";
import { startControlPlane } from "../support/control-planes.ts";
import { eventually } from "../support/eventually.ts";
import { executable } from "../support/executable.ts";
import type { Fleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";
import { budgets, protect, untilHeldByBudget } from "./budgets.ts";

const { signal } = new AbortController();
const cleanUps: (() => unknown)[] = [];
const daemons: DaemonProcess[] = [];
let austin;
let paris;
let peering;

async function startStandalone(name, options) {
  const plane = await startControlPlane(name, options);
  const port = await reservePort();
  const flags = ["--standalone", "--modules=advertise,peering,offload", `--cluster-name=${name}`];
  flags.push(`--kube-config=${plane.kubeconfig}`, `--offload-listen=${port.address}`);
  const dir = scratchDir(name);
  const daemon = new DaemonProcess({ name, executable: executable(), dir, flags, env: {}, address: undefined, signal });
  daemons.push(daemon);
  cleanUps.push(
    () => daemon.close(),
    () => port.release(),
    () => plane.close(),
  );
  await daemon.start();
  const site = new Site({ controlPlane: () => plane } as unknown as Fleet, name);
  await apply({ plane }, example("namespace"));
  await site.of(serviceAccounts, "batch").apply({ metadata: { name: "default" } });
  return Object.assign(site, { plane, daemon });
}

const example = (name) => readFileSync(`examples/peering/standalone/${name}.yaml`, "utf8");
const apply = ({ plane }, input, ...flags) => plane.kubectl(["apply", "--filename=-", ...flags], { input });
const peer = ({ plane }, ...args) => run([process.execPath, executable(), "peer", ...args, "-k", plane.kubeconfig]);
const setPolicy = (spec) => austin.of(advertisementPolicies).patch("default", { spec });
const untilAnswered = (status) =>
  eventually(async () => expect(await paris.of(peerings).get("austin")).toMatchObject({ status }));
const untilShown = (name, status) =>
  eventually(async () => expect(await austin.of(advertisements).get(name)).toMatchObject({ status }));
const claimsOf = (kubeconfig) =>
  JSON.parse(Buffer.from(parse(kubeconfig).users[0].user.token.split(".")[1], "base64url").toString());
const sendersKubeconfig = async () => (await paris.of(configMaps, DEFAULT_NAMESPACE).get("austin")).data.config;
const issuedKubeconfig = () =>
  eventually(async () => {
    const secret = await austin.of(secrets, DEFAULT_NAMESPACE).get("peer-paris");
    return secretText(secret, "config") ?? expect.fail("no kubeconfig yet");
  });

function clientOf(kubeconfig) {
  const client = new KubeClient(untrustedConnection(kubeconfig, undefined));
  onTestFinished(() => client.close());
  return client;
}

beforeAll(async () => {
  [austin, paris] = await Promise.all([
    startStandalone("austin", { controllerManager: true }),
    startStandalone("paris", { scheduler: true }),
  ]);
  await paris.simulate({ name: "one", allocatable: { cpu: "4", memory: "8Gi" } });
  await apply(austin, example("austin-access"));
  const token = await austin.plane.kubectl(["create", "token", "paris", "-n", DEFAULT_NAMESPACE]);
  peering = example("paris-peering")
    .replace("https://austin.example.com:6443", austin.plane.server)
    .replace("https://paris.example.com:6443", paris.plane.server)
    .replace("AUSTIN_CA", readFileSync(austin.plane.caFile, "base64"))
    .replace("AUSTIN_TOKEN", token.trim());
  await apply(paris, peering);
});
beforeEach(({ onTestFailed }) => {
  onTestFailed(() => {
    for (const daemon of daemons) console.error(daemon.name, daemon.logs().split("\n").slice(-20).join("\n"));
  });
});
afterAll(async () => {
  for (const cleanUp of cleanUps) await cleanUp();
});

test("an offer waits for an answer, and both sides list it", async () => {
  await untilAnswered({
    phase: "Pending",
    message: expect.stringContaining("peer accept paris"),
    offered: { cpu: "2" },
  });
  await eventually(async () =>
    expect((await austin.of(advertisements).get("paris")).spec.offer.resources.cpu).toBe("2"),
  );
  const [received, made] = await Promise.all([peer(austin, "list"), peer(paris, "list", "-o", "json")]);
  expect(received.stdout).toMatch(/^from paris +Pending +2 +4Gi +10\.244\.0\.0\/16/m);
  expect(JSON.parse(made.stdout)).toMatchObject([{ direction: "made", cluster: "austin", resources: { cpu: "2" } }]);
});

test("the sender can neither write another Advertisement nor accept its own", async () => {
  const client = clientOf(await sendersKubeconfig());
  const offers = client.resource(advertisements);
  const { spec } = await austin.of(advertisements).get("paris");
  const accepted = { status: { phase: "Accepted" } };
  for (const attempt of [
    () => offers.apply({ metadata: { name: "lyon" }, spec }),
    () => offers.create({ metadata: { name: "lyon" }, spec }),
    () => offers.patch(OWN_ADVERTISEMENT, { spec }),
    () => offers.list(),
    () => offers.patch("paris", accepted, { subresource: "status" }),
    () => client.resource(advertisementPolicies).create({ metadata: { name: "default" }, spec: { accept: "*" } }),
  ])
    await expect(attempt()).rejects.toMatchObject({ status: 403 });
  expect((await offers.patch("paris", accepted)).status?.phase).toBe("Pending");
});

test("another provider of the same name can neither replace the offer nor withdraw it", async () => {
  const { metadata, spec } = await austin.of(advertisements).get("paris");
  const connection = untrustedConnection(await sendersKubeconfig(), undefined);
  const runtime = { clock: systemClock, log: pino({ level: "silent" }), signal, random: Math.random };
  const courier = new ApiCourier(connection, { clusterName: "paris", clusterID: "other" }, () => {}, runtime);
  onTestFinished(() => courier.close());
  await expect(courier.deliver({ ...spec, clusterID: "other" })).rejects.toThrow("another --cluster-name");
  await courier.deliver(null);
  expect((await austin.of(advertisements).get("paris")).metadata.uid).toBe(metadata.uid);
});

test("answers given at once all land in a new policy, and peer accept wins over a glob that refuses", async () => {
  const answers = await Promise.all([peer(austin, "refuse", "paris"), peer(austin, "accept", "lyon")]);
  expect(answers).toMatchObject([
    { code: 0, stdout: "paris is Refused: the policy refuses paris\n" },
    { code: 0, stdout: "lyon has made no offer yet; the policy will accept it\n" },
  ]);
  expect((await austin.of(advertisementPolicies).get("default")).spec).toEqual({ accept: "lyon", refuse: "paris" });
  await untilAnswered({ phase: "Refused", message: "the policy refuses paris" });

  await setPolicy({ refuse: "p*", reservedSubnets: ["10.244.0.0/16"] });
  const stdout = expect.stringMatching(/^paris is Accepted: its node is \S*peer-paris/);
  expect(await peer(austin, "accept", "paris")).toMatchObject({ code: 0, stdout });
  await untilAnswered({ phase: "Accepted", remappedPodCIDR: "10.128.0.0/16" });
});

test("the credential lasts an hour, and only the consumer's daemon can read it", async () => {
  const config = await issuedKubeconfig();
  const { exp, iat } = claimsOf(config);
  expect(exp - iat).toBe(3600);
  await expect(clientOf(config).resource(secrets, "batch").list()).rejects.toMatchObject({ status: 403 });

  const stored = await austin.of(advertisements).get("paris");
  expect(JSON.stringify(stored)).not.toContain(parse(config).users[0].user.token);
  const otherKey = createPrivateKey(newSealingKey().privateKey);
  expect(() => unseal(stored.spec.offer.credential, otherKey, credentialContext("paris"))).toThrow("authenticate");
});

test("the credential is renewed after twenty minutes, and at once for a new key or account", async () => {
  let nowMs = 0;
  const clock = { ...systemClock, monotonicMs: () => nowMs };
  const credential = new ReturnCredential({
    client: paris.client,
    clock,
    namespace: "batch",
    provider: "paris",
    peer: "x",
  });
  const accounts = paris.of(serviceAccounts, "batch");
  await accounts.create({ metadata: { name: credential.account } });
  let key = createPrivateKey(newSealingKey().privateKey);
  const claims = async () => {
    const sealed = await credential.current({ returnServer: paris.plane.server, namespaces: [] }, publicKeyOf(key));
    return claimsOf(unseal(sealed, key, credentialContext("paris")).toString());
  };
  const first = await claims();
  expect(first.sub).toBe(credential.user);
  nowMs = 20 * 60_000 - 1;
  expect(await claims()).toEqual(first);
  nowMs += 1;
  expect((await claims()).jti).not.toBe(first.jti);

  key = createPrivateKey(newSealingKey().privateKey);
  expect((await claims()).sub).toBe(credential.user);
  await accounts.delete(credential.account);
  const { metadata } = await accounts.create({ metadata: { name: credential.account } });
  expect((await claims())["kubernetes.io"].serviceaccount.uid).toBe(metadata.uid);
});

test("the policy is applied again when it or a price changes, and one with a typo drops nothing", async () => {
  await setPolicy({ accept: "{paris", maxCost: { cpuCost: "0.02" } });
  await paris.of(advertisements).patch(OWN_ADVERTISEMENT, { spec: { cost: { cpuCost: "0.03" } } });
  await eventually(async () => {
    expect((await austin.of(advertisementPolicies).get("default")).status.conditions[0].status).toBe("False");
    const { metadata, spec, status } = await austin.of(advertisements).get("paris");
    expect(spec.cost).toEqual({ cpuCost: "0.03" });
    expect(status).toMatchObject({ phase: "Accepted", observedGeneration: metadata.generation });
  });
  expect(await peer(austin, "accept", "paris")).toMatchObject({ code: 1, stderr: expect.stringContaining("braces") });

  await setPolicy({ accept: "paris" });
  const message = "its cpuCost of 0.03 is over the policy's 0.02";
  await untilAnswered({ phase: "Refused", message });
  expect(await peer(austin, "accept", "paris")).toMatchObject({ code: 1, stdout: `paris is Refused: ${message}\n` });
  await eventually(async () => expect(await austin.of(nodes).list()).toEqual([]));

  await setPolicy({ maxCost: null });
  await untilAnswered({ phase: "Accepted" });
});

test("a pod runs in the provider, with an address in the remapped range", async () => {
  await eventually(async () => {
    const admitted = await apply(austin, example("austin-pod"), "--dry-run=server", "--output=json");
    expect(JSON.parse(admitted).spec.schedulerName).toBe("clustercontroller");
  });
  await apply(austin, example("austin-pod"));
  expect((await austin.untilReady("batch", "work")).status.podIP).toMatch(/^10\.128\./);
  expect((await paris.contents("batch")).pods).toHaveLength(1);
});

async function protectBatch() {
  await protect(austin, "batch");
  await eventually(async () => expect((await austin.of(budgets, "batch").get("all")).status.currentHealthy).toBe(1));
}

test("peer refuse names the pods and their budgets, which hold the node, its credential and its range until --force", async () => {
  await protectBatch();
  const { code, stderr } = await peer(austin, "refuse", "paris", "--yes");
  expect(code).toBe(0);
  expect(stderr).toMatch(/^batch\/work +all \(allows 0 now\)$/m);
  await untilHeldByBudget(austin);
  expect((await austin.untilReady("batch", "work")).metadata.deletionTimestamp).toBeUndefined();
  await issuedKubeconfig();
  await untilShown("paris", { phase: "Refused", remappedPodCIDR: "10.128.0.0/16" });

  await setPolicy({ accept: "lyon" });
  const terms = { resources: { cpu: "1" }, namespaces: ["batch"], ttlSeconds: 3600, podCIDR: "10.244.0.0/16" };
  const offer = { ...terms, returnServer: paris.plane.server };
  await austin.of(advertisements).create({ metadata: { name: "lyon" }, spec: { offer } });
  await untilShown("lyon", { phase: "Accepted", remappedPodCIDR: "10.129.0.0/16" });
  await austin.of(advertisements).delete("lyon");

  expect(await peer(austin, "refuse", "paris", "--force", "--yes")).toMatchObject({ code: 0 });
  await eventually(async () => expect(await austin.of(clusterTargets).list()).toEqual([]));
  expect(await austin.of(pods, "batch").list()).toEqual([]);
  await austin.of(budgets, "batch").delete("all");
  await peer(austin, "accept", "paris");
  await austin.elect("batch", "work");
  await austin.untilReady("batch", "work");
});

test("an offer expires by the consumer's clock, whatever time it states", async () => {
  await setPolicy({ accept: "*", refuse: null });
  const offers = austin.of(advertisements);
  const send = (name, timestamp, ttlSeconds) => {
    const offer = { resources: { cpu: "1" }, namespaces: ["batch"], ttlSeconds, returnServer: paris.plane.server };
    return offers.apply({ metadata: { name }, spec: { timestamp, offer } });
  };
  await Promise.all([send("behind", "1999-01-01T00:00:00Z", 3600), send("ahead", "2099-01-01T00:00:00Z", 1)]);
  await untilShown("ahead", { phase: "Expired" });
  await untilShown("behind", { phase: "Accepted" });
  await send("ahead", "2099-01-01T00:00:01Z", 3600);
  await untilShown("ahead", { phase: "Accepted" });
  await Promise.all([offers.delete("ahead"), offers.delete("behind")]);
});

async function untilNothingIsLeft(config) {
  await eventually(async () => {
    for (const kind of [peerings, sources]) expect(await paris.of(kind).list()).toEqual([]);
    for (const kind of [clusterTargets, nodes]) expect(await austin.of(kind).list()).toEqual([]);
    for (const site of [austin, paris]) {
      expect(await site.contents("batch")).toEqual({ delegates: [], pods: [] });
      for (const kind of [secrets, serviceAccounts])
        expect(await site.of(kind).list({ labelSelector: PEER_LABEL })).toEqual([]);
    }
    expect(await austin.of(advertisements).get("paris")).toBeUndefined();
    expect(await paris.plane.kubectl(["get", "rolebindings,clusterrolebindings", "-A", "-o", "wide"])).not.toContain(
      claimsOf(config).sub,
    );
  });
  // The API server's own caches of tokens and bindings follow a moment later.
  const delegates = clientOf(config).resource(delegatePods, "batch");
  await eventually(() => expect(delegates.list()).rejects.toMatchObject({ status: expect.toBeOneOf([401, 403]) }));
}

test("deleting the Peering leaves nothing on either side, and ends the credential", async () => {
  const config = await issuedKubeconfig();
  await paris.plane.kubectl(["delete", "--wait=false", "--filename=examples/peering/standalone/paris-peering.yaml"]);
  await untilNothingIsLeft(config);
});

test("so does a Peering that vanishes with its finalizer on it", async () => {
  await apply(paris, peering);
  const config = await issuedKubeconfig();
  await austin.elect("batch", "more");
  await austin.untilReady("batch", "more");
  // Paused, it gets no turn between the two.
  paris.daemon.kill("SIGSTOP");
  try {
    await paris.of(peerings).delete("austin");
    await paris.of(peerings).patch("austin", { metadata: { finalizers: null } });
  } finally {
    paris.daemon.kill("SIGCONT");
  }
  await untilNothingIsLeft(config);
});

test("so does one that vanishes while its daemon is down, once the consumer's budget lets the pod go", async () => {
  await apply(paris, peering);
  const config = await issuedKubeconfig();
  await austin.elect("batch", "last");
  await austin.untilReady("batch", "last");
  await protectBatch();
  await paris.daemon.stop();
  await paris.of(peerings).delete("austin");
  await paris.of(peerings).patch("austin", { metadata: { finalizers: null } });
  await paris.daemon.start();
  await untilHeldByBudget(austin);
  expect(await paris.of(sources).list()).toMatchObject([{ spec: { allow: { resources: { pods: "0" } } } }]);
  expect((await paris.contents("batch")).pods).toHaveLength(1);
  await austin.of(budgets, "batch").delete("all");
  await untilNothingIsLeft(config);
});

test("an offer that expired over an hour ago is removed", async () => {
  await austin.daemon.stop();
  const offers = austin.of(advertisements);
  const offer = { resources: { cpu: "1" }, namespaces: ["batch"], ttlSeconds: 60 };
  for (const [name, minutes] of Object.entries({ recent: 50, old: 70 })) {
    const stored = await offers.create({ metadata: { name }, spec: { offer } });
    const lastUpdateTime = new Date(Date.now() - minutes * 60_000).toISOString();
    await offers.updateStatus({ ...stored, status: { phase: "Expired", observedGeneration: 1, lastUpdateTime } });
  }
  await austin.daemon.start();
  await eventually(async () => expect(await offers.get("old")).toBeUndefined());
  await untilShown("recent", { phase: "Expired", message: expect.any(String) });
});
