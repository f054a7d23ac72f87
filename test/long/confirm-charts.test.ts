import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { afterAll, beforeAll, expect, test } from "vitest";
import { configMaps } from "../../src/api/core.ts";
import { chartDirectoryOf, configMap, helm, historyOf, templates } from "../apply/helm/charts.ts";
import { withClient } from "../delivery/support.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";

const CALM_LINK = "--heartbeat-interval=10s";
const fleet = sharedFleet({ root: { flags: [CALM_LINK] } });
let isWatchful = false;

/** Refuses new connections to the root while paris has a ConfigMap named wall. Open ones live on. */
const firewall = createServer(async (socket) => {
  socket.on("error", () => {});
  const walls = isWatchful
    ? await withClient(fleet, "paris", (client) =>
        client.resource(configMaps).list({ fieldSelector: "metadata.name=wall" }),
      )
    : [];
  if (walls.length > 0) return socket.destroy();
  const [host, port] = fleet.daemon("root").address.split(":");
  pipeline(socket, connect(Number(port), host), socket, () => {});
});

beforeAll(async () => {
  await once(firewall.listen(0, "127.0.0.1"), "listening");
  const parentAddress = `127.0.0.1:${(firewall.address() as AddressInfo).port}`;
  // Or paris would learn a way around it.
  fleet.daemon("root").flags.push(`--tunnel-advertise=${parentAddress}`);
  await fleet.daemon("root").restart();
  await fleet.start({ paris: { controlPlane: true, parentAddress, flags: [CALM_LINK] } });
  isWatchful = true;
});
afterAll(() => {
  isWatchful = false;
  firewall.close();
});

/** With no kubelet it never ends, as one would that needs the link. */
const hook = (event: string) => `
apiVersion: batch/v1
kind: Job
metadata: {name: ${event}, annotations: {helm.sh/hook: ${event}}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}
`;
const chartOf = (...texts: string[]) => chartDirectoryOf(templates(...texts));
const parisKubeconfig = () => fleet.controlPlane("paris").kubeconfig;

async function deliver(name: string, chart: string) {
  const flags = [`--namespace=${name}`, `--chart=${chart}`, "--confirm=5s", "--yes"];
  const { code, stdout, stderr } = await fleet.cli(["deliver", name, "paris", ...flags]);
  return { code, text: stdout + stderr };
}

const cutLink = (cure: string) => ({ code: 1, text: expect.stringMatching(`CutLink: .* and ${cure} cured that`) });

function untilObjects(namespace: string, names: string[]) {
  const get = ["get", "configmaps,jobs", `--namespace=${namespace}`, "--output=jsonpath={.items[*].metadata.name}"];
  return eventually(async () => expect(await fleet.controlPlane("paris").kubectl(get)).toBe(names.join(" ")));
}

test("a chart goes back in the middle of a hook, and runs no other", async () => {
  expect(await deliver("mesh", chartOf(configMap("old"), hook("pre-upgrade")))).toMatchObject({ code: 0 });
  const second = chartOf(configMap("wall"), hook("post-upgrade"));
  expect(await deliver("mesh", second)).toEqual(cutLink("going back to revision 1"));
  await untilObjects("mesh", ["old", "post-upgrade"]);
  await eventually(async () =>
    expect(await historyOf(parisKubeconfig(), "mesh", "mesh")).toEqual(["superseded", "failed", "deployed"]),
  );
});

test("going back from a first revision leaves no release, and runs no delete hook", async () => {
  const chart = chartOf(configMap("wall"), configMap("other"), hook("pre-delete"));
  expect(await deliver("fresh", chart)).toEqual(cutLink("removing it"));
  await untilObjects("fresh", []);
  expect((await helm(parisKubeconfig(), "fresh", "list", "--short")).trim()).toBe("");
});

test("it spares a release that was adopted, with the objects that the chart dropped", async () => {
  const byHand = chartOf(configMap("dropped"), configMap("kept"));
  await helm(parisKubeconfig(), "adopted", "install", "adopted", byHand, "--create-namespace");
  expect(await deliver("adopted", chartOf(configMap("kept"), configMap("wall")))).toEqual(cutLink("removing it"));
  await untilObjects("adopted", ["dropped", "kept"]);
  expect(await historyOf(parisKubeconfig(), "adopted", "adopted")).toEqual(["superseded", "deployed"]);
});
