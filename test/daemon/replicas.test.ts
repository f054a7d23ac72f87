import { once } from "node:events";
import { connect } from "node:net";
import { Command } from "commander";
import { pino } from "pino";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { configMaps, DEFAULT_NAMESPACE, secretData, secrets } from "../../src/api/core.ts";
import { leases } from "../../src/api/lease.ts";
import { runUntilStopped } from "../../src/daemon/daemon.ts";
import { Flags } from "../../src/daemon/flag-values.ts";
import { addDaemonFlags } from "../../src/daemon/flags.ts";
import { parseOptions } from "../../src/daemon/options.ts";
import { Authority } from "../../src/identity/authority.ts";
import { formatToken, newToken } from "../../src/identity/token.ts";
import { reservePort } from "../../src/playground/ports.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { eventually } from "../support/eventually.ts";
import { Fleet } from "../support/fleet.ts";

const ROOTS = ["root", "root-b"];
const EUS = ["eu", "eu-b"];
const fleet = new Fleet();

const post = (clusterSelector, url) => ({ clusterSelector, method: "POST" as const, url });
const urlsAt = (name) => fleet.shim(name).requests.map(({ url }) => url);
const addressesOf = (names) => names.map((name) => fleet.daemon(name).address).join();
const timesSaid = (daemon, message) => daemon.records().filter(({ msg }) => msg === message).length;

async function acceptsLinks({ address }: { address: string | undefined }) {
  const { hostname, port } = new URL(`ws://${address}`);
  const socket = connect(Number(port), hostname);
  const outcome = await once(socket, "connect").catch((error) => error.code);
  socket.destroy();
  return outcome !== "ECONNREFUSED";
}

/** Waits until one replica accepts links, and the other refuses them and says that it stands by. */
function rolesOf(names) {
  return eventually(async () => {
    const [a, b] = names.map((name) => fleet.daemon(name));
    const [leader, standby] = (await acceptsLinks(a)) ? [a, b] : [b, a];
    expect([await acceptsLinks(leader), await acceptsLinks(standby)]).toEqual([true, false]);
    expect(standby.records().findLast(({ msg }) => msg === "leading" || msg === "standing by")?.msg).toBe(
      "standing by",
    );
    return { leader, standby };
  });
}

beforeAll(async () => {
  const replica = { listen: true, wait: false, flags: ["--leader-election"] };
  // Without peering, so that they leave its CRDs missing.
  const root = { ...replica, flags: [...replica.flags, "--modules=commands,gateway,advertise,offload"] };
  await fleet.start({ root });
  const { kubeconfig } = fleet.controlPlane();
  await fleet.start({ "root-b": { ...root, clusterName: "root", kubeconfig, token: null } });
  await rolesOf(ROOTS);

  // In a namespace of the root's API server, which spares starting another.
  const flags = [...replica.flags, "--namespace=eu", "--modules=none"];
  const eu = { ...replica, flags, kubeconfig, parentAddress: addressesOf(ROOTS), token: await fleet.token() };
  await fleet.start({ eu: { ...eu, shim: true } });
  await fleet.start({ "eu-b": { ...eu, clusterName: "eu", shimSocket: fleet.shim("eu").socket } });
  await rolesOf(EUS);
  await fleet.start({ paris: { parentAddress: addressesOf(EUS) } });
});
beforeEach(({ onTestFailed }) => {
  fleet.resetShims();
  onTestFailed(() => fleet.printLogs());
});
afterAll(() => fleet.close());

test("replicas that first start together have one leader, one CA and one key", async () => {
  const secretsIn = async (namespace) =>
    (await fleet.kubectl(["get", "secrets", "-n", namespace, "-o", "name"])).split("\n");
  const total = (names, message) => names.reduce((sum, name) => sum + timesSaid(fleet.daemon(name), message), 0);
  expect([total(ROOTS, "leading"), total(EUS, "leading"), total(EUS, "joined the fleet")]).toEqual([1, 1, 1]);
  expect((await secretsIn(DEFAULT_NAMESPACE)).filter((name) => name.endsWith("-ca"))).toHaveLength(1);
  expect((await secretsIn("eu")).filter((name) => name.endsWith("-identity"))).toHaveLength(1);
  await fleet.command(post("eu, paris", "/first"));
  expect([urlsAt("eu"), urlsAt("paris")]).toEqual([["/first"], ["/first"]]);
});

describe("a new replica, as a rolling update starts it,", () => {
  beforeEach(() => {
    for (const name of ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"]) {
      vi.stubEnv(name, undefined).stubEnv(name.toLowerCase(), undefined);
    }
    return () => vi.unstubAllEnvs();
  });

  /** In this process, which is much cheaper. It has the flags of that daemon, and later ones override them. */
  function replicaOf(name, ...flags) {
    const words = [...fleet.daemon(name).flags, "--tunnel-listen=127.0.0.1:0", ...flags];
    const values = addDaemonFlags(new Command().exitOverride()).parse(words, { from: "user" }).opts();
    const [phases, lines] = [[], []];
    const stopping = new AbortController();
    const log = pino({}, { write: (line) => lines.push(line) });
    const runtime = { clock: systemClock, log, signal: stopping.signal, random: Math.random };
    const onPhase = (phase) => phases.push(phase);
    const ended = runUntilStopped(parseOptions(new Flags(values), false), runtime, { onPhase }).catch(String);
    onTestFinished(async () => {
      stopping.abort();
      await ended;
    });
    return {
      phases,
      ended,
      untilReady: () => expect.poll(() => phases).toEqual(["standby"]),
      untilSaid: (pattern) => expect.poll(() => lines.join()).toMatch(pattern),
    };
  }

  async function expectUnready(replica, cause) {
    await replica.untilSaid(cause);
    expect(replica.phases).toEqual([]);
  }

  async function closedPort() {
    const port = await reservePort();
    onTestFinished(() => port.release());
    return port.address;
  }

  async function addCa(name, data) {
    await fleet.client.resource(secrets, DEFAULT_NAMESPACE).create({ metadata: { name }, data });
  }

  test.for([
    ["eu", ["--cluster-name=us"], /holds the state of cluster eu, not of us/],
    ["eu", [`--namespace=${DEFAULT_NAMESPACE}`], /holds the state of a root/],
    ["root", ["--namespace=eu"], /holds the state of cluster eu, not of a root/],
    [
      "root",
      ["--gateway-listen=127.0.0.1:0", "--gateway-cert-file=/dev/null", "--gateway-key-file=/dev/null"],
      /do not hold a certificate/,
    ],
  ] as const)("of %s with %j ends as a leader would, and is never ready", async ([name, flags, cause]) => {
    const replica = replicaOf(name, ...flags);
    expect(await replica.ended).toMatch(cause);
    expect(replica.phases).toEqual([]);
  });

  test("is not ready without the CA that it names, and is once that is the fleet's", async () => {
    const replica = replicaOf("root", "--ca-secret=copy");
    await expectUnready(replica, /copy, which does not exist/);
    await addCa("copy", (await fleet.client.resource(secrets, DEFAULT_NAMESPACE).get("clustercontroller-ca")).data);
    await replica.untilReady();
  });

  test("is not ready with a CA that would orphan the members", async () => {
    const { certificate, privateKey } = await Authority.generate(Date.now());
    await addCa("other", secretData({ "tls.crt": certificate, "tls.key": privateKey }));
    await expectUnready(replicaOf("root", "--ca-secret=other"), /would orphan the members/);
  });

  test("is ready though the published CA is damaged", async () => {
    const published = fleet.client.resource(configMaps, DEFAULT_NAMESPACE);
    const { data } = await published.get("clustercontroller-ca");
    await published.patch("clustercontroller-ca", { data: { "ca.crt": "damaged" } });
    await replicaOf("root").untilReady();
    await published.patch("clustercontroller-ca", { data });
  });

  test("is ready though a feature's CRD, which it may not install, is missing", async () => {
    await replicaOf("root", "--no-install-crds", "--modules=peering").untilReady();
  });

  test("is ready with another parent or proxy only if its fleet answers there", async () => {
    const closed = await closedPort();
    await expectUnready(replicaOf("eu", `--parent-cluster=${closed}`), /no parent of this fleet.*ECONNREFUSED/);
    await replicaOf("eu", `--parent-cluster=${closed},${addressesOf(ROOTS)}`).untilReady();
    await expectUnready(
      replicaOf("eu", `--parent-cluster=${addressesOf(EUS)}`),
      /eu answers there, which is not higher/,
    );
    vi.stubEnv("HTTP_PROXY", `http://${closed}`);
    await expectUnready(replicaOf("eu"), /no parent of this fleet.*through the proxy/);
  });

  test("is ready beside a leader that cannot join, with the same settings or with mended ones", async () => {
    const unjoined = ["--cluster-name=us", "--namespace=us", `--parent-cluster=${await closedPort()}`];
    const token = `--join-token=${await fleet.token()}`;
    await replicaOf("eu", ...unjoined, token).untilSaid(/waiting to join the fleet/);
    const mended = [...unjoined, `--parent-cluster=${addressesOf(ROOTS)}`];
    const foreign = `--join-token=${formatToken(newToken("ab".repeat(32)))}`;
    await Promise.all([
      replicaOf("eu", ...unjoined, token).untilReady(),
      replicaOf("eu", ...mended, token).untilReady(),
      expectUnready(replicaOf("eu", ...mended, foreign), /another fleet's CA/),
    ]);
    expect(await replicaOf("eu", ...mended).ended).toMatch("has no join token");
    expect(await fleet.cluster("us")).toBeUndefined();
  });
});

test.for([
  { of: "the root", names: ROOTS, namespace: DEFAULT_NAMESPACE },
  { of: "a member", names: EUS, namespace: "eu" },
])(
  "on SIGTERM the leader of $of gives up the Lease, and a write in progress runs once",
  async ({ names, namespace }) => {
    const { leader, standby } = await rolesOf(names);
    const holder = async () =>
      (await fleet.client.resource(leases, namespace).get("clustercontroller"))?.spec?.holderIdentity;
    const before = await holder();
    const release = fleet.shim("eu").hold();
    const command = await fleet.submit(post("eu", "/during"));
    await expect.poll(() => urlsAt("eu")).toEqual(["/during"]);
    const signals = timesSaid(leader, "shutting down");
    leader.kill("SIGTERM");
    await expect.poll(() => timesSaid(leader, "shutting down")).toBe(signals + 1);
    release();
    expect(await leader.exited).toMatchObject({ code: 0 });
    expect(await holder()).not.toBe(before);

    expect((await command.complete()).status?.phase).toBe("Succeeded");
    await fleet.command(post("eu, paris", "/after"));
    expect([urlsAt("eu"), urlsAt("paris")]).toEqual([["/during", "/after"], ["/after"]]);
    expect(timesSaid(standby, "joined the fleet")).toBe(0);
    leader.spawn();
    expect((await rolesOf(names)).leader).toBe(standby);
  },
);

// Both at once, so that the suite waits out only one lease.
test("frozen leaders are succeeded, and on waking they stand by and repeat nothing", async () => {
  const [root, eu] = [await rolesOf(ROOTS), await rolesOf(EUS)];
  await fleet.command(post("eu", "/before"));
  eu.leader.kill("SIGSTOP");
  // Its grant waits in the frozen leader's socket.
  const command = await fleet.submit(post("eu, paris", "/frozen"));
  await expect.poll(async () => (await command.get()).status?.phase).toBe("Running");
  root.leader.kill("SIGSTOP");
  expect((await command.complete({ timeoutMs: 60_000 })).status).toMatchObject({ succeeded: 2 });

  for (const { leader } of [root, eu]) leader.kill("SIGCONT");
  expect((await rolesOf(ROOTS)).leader).toBe(root.standby);
  expect((await rolesOf(EUS)).leader).toBe(eu.standby);
  await fleet.command(post("eu, paris", "/after"));
  expect(urlsAt("eu")).toEqual(["/before", "/frozen", "/after"]);
  expect(urlsAt("paris")).toEqual(["/frozen", "/after"]);
  expect((await command.get()).status).toMatchObject({ phase: "Succeeded", succeeded: 2 });
  expect([root.leader.exit, eu.leader.exit]).toEqual([undefined, undefined]);
});
