import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { pino } from "pino";
import { expect, onTestFinished, vi } from "vitest";
import { LOOPBACK, reservePort } from "../../src/playground/ports.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { parseListenAddress } from "../../src/tunnel/address.ts";
import { Listener } from "../../src/tunnel/listener.ts";
import { secureContextOf } from "../../src/tunnel/secure.ts";
import { sharedFleet, test } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";

const CLEAN = { code: 0, signal: null };

const fleet = sharedFleet({ eu: { listen: true } });

const untilWaiting = (name: string, msg: string, cause: RegExp) =>
  expect
    .poll(() => fleet.daemon(name).records())
    .toContainEqual(expect.objectContaining({ level: "warn", msg, cause: expect.stringMatching(cause) }));

/** Accepts connections and never answers. */
async function silentServer() {
  const port = await reservePort();
  const sockets: Socket[] = [];
  const server = createServer((socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(port.number, LOOPBACK), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
    port.release();
  });
  return { address: port.address, sockets };
}

test.for(["SIGTERM", "SIGINT"] as const)("a linked member exits 0 on %s", async (signal) => {
  const eu = fleet.daemon("eu");
  expect(await eu.stop(signal)).toEqual(CLEAN);
  await fleet.untilPhase("Offline", "eu");
  await eu.start();
  await fleet.untilPhase("Online", "eu");
});

test.for(["parent", "proxy"])("a daemon exits 0 in the middle of a dial to a silent %s", async (what) => {
  const { address, sockets } = await silentServer();
  const member = what === "parent" ? { parentAddress: address } : { env: { HTTP_PROXY: `http://${address}` } };
  await fleet.start({ [what]: { ...member, wait: false } });
  await expect.poll(() => sockets.length).toBeGreaterThan(0);
  expect(await fleet.daemon(what).stop()).toEqual(CLEAN);
});

test("a daemon, joined or not, exits 0 while its parent withholds the hello", async () => {
  const stateDir = scratchDir("state");
  await fleet.start({ relay: { listen: true, stateDir }, leaf: { parent: "relay" } });
  const [relay, leaf] = [fleet.daemon("relay"), fleet.daemon("leaf")];
  await leaf.stop();
  await relay.stop();
  const secureContext = secureContextOf(JSON.parse(readFileSync(join(stateDir, "identity.json"), "utf8")).data);

  const greeted = vi.fn();
  const accept = async (channel) => channel.start({ frame: greeted, alive() {}, malformed() {}, closed() {} });
  const runtime = { clock: systemClock, log: pino({ enabled: false }), signal: new AbortController().signal };
  const listener = new Listener({ secureContext: () => secureContext, accept }, { ...runtime, random: Math.random });
  onTestFinished(() => listener.close());
  await listener.listen(parseListenAddress(relay.address ?? "") ?? expect.fail("the relay has no address"));

  await fleet.start({ newcomer: { parent: "relay", wait: false } });
  await expect.poll(() => greeted).toHaveBeenCalled();
  expect(await fleet.daemon("newcomer").stop()).toEqual(CLEAN);

  greeted.mockClear();
  leaf.spawn();
  await expect.poll(() => greeted).toHaveBeenCalledWith(expect.objectContaining({ type: "hello" }));
  expect(await leaf.stop()).toEqual(CLEAN);
});

test("a daemon whose port is taken exits 1, and names the flag", async () => {
  const { address } = await silentServer();
  await fleet.start({ crowded: { flags: [`--tunnel-listen=${address}`], wait: false } });
  expect(await fleet.daemon("crowded").exited).toMatchObject({ code: 1 });
  expect(fleet.daemon("crowded").logs()).toMatch(/EADDRINUSE.*change --tunnel-listen/);
});

test("while the root is down, daemons say why they wait, exit 0 if asked, and else link when it is back", async () => {
  const [root, eu] = [fleet.daemon("root"), fleet.daemon("eu")];
  const newcomer = { token: await fleet.token(["--uses=2"]), wait: false };
  expect(await root.stop()).toEqual(CLEAN);

  await fleet.start({ direct: newcomer, relayed: { ...newcomer, parent: "eu" } });
  await untilWaiting("direct", "waiting to join the fleet", new RegExp(`ECONNREFUSED ${root.address}`));
  await untilWaiting("relayed", "waiting to join the fleet", /root/);
  await untilWaiting("eu", "cannot link to a parent; will try again", /ECONNREFUSED/);
  expect(await fleet.daemon("direct").stop()).toEqual(CLEAN);
  expect(await eu.stop()).toEqual(CLEAN);

  eu.spawn();
  await root.start();
  await fleet.untilPhase("Online", "eu", "relayed");
});

test("while its API server is down, a daemon says why it waits, exits 0 if asked, and else starts when it is back", async () => {
  const root = fleet.daemon("root");
  await fleet.controlPlane().stop();
  expect(await root.stop()).toEqual(CLEAN);

  root.spawn();
  await untilWaiting("root", "waiting to use the Kubernetes API", /ECONNREFUSED/);
  expect(await root.stop()).toEqual(CLEAN);

  root.spawn();
  await fleet.controlPlane().start();
  await root.ready();
  const { results } = await fleet.command({ clusterSelector: "eu", url: "/version" });
  expect(results).toMatchObject({ eu: { state: "Succeeded" } });
});
