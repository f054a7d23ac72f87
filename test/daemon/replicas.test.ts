import { once } from "node:events";
import { connect } from "node:net";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { DEFAULT_NAMESPACE } from "../../src/api/core.ts";
import { leases } from "../../src/api/lease.ts";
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
  await fleet.start({ root: replica });
  const { kubeconfig } = fleet.controlPlane();
  await fleet.start({ "root-b": { ...replica, clusterName: "root", kubeconfig, token: null } });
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
