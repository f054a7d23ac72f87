import { join } from "node:path";
import pLimit from "p-limit";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { clusters } from "../../src/api/cluster.ts";
import { FOLDING } from "../../src/dashboard/tree.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { startControlPlane } from "../support/control-planes.ts";
import { startDashboard } from "../support/dashboard.ts";
import { CHECKOUT } from "../support/executable.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { sharedChromium } from "./chromium.ts";

// An API server with Cluster objects that the tests write, and no daemon.
const open = sharedChromium();
let plane;
let client: KubeClient;
let dashboard;

async function addCluster(path: string, status = {}) {
  const [name, parent] = path.split("/").toReversed();
  const objects = client.resource(clusters);
  const created = await objects.create({ metadata: { name }, spec: { parent } });
  await objects.updateStatus({ ...created, status: { phase: "Online", path, parent, ...status } });
}

beforeAll(async () => {
  plane = await startControlPlane("root");
  client = new KubeClient(loadKubeconfig({ path: plane.kubeconfig }));
  const crd = join(CHECKOUT, "crds/clusters.clustercontroller.io.yaml");
  await plane.kubectl(["apply", "-f", crd]);
  await plane.kubectl(["wait", "--for=condition=Established", "-f", crd]);
  dashboard = await startDashboard(plane.kubeconfig);
});
afterAll(async () => {
  await dashboard?.close();
  client?.close();
  await plane?.close();
});

test("with nothing to show, each view says why", async () => {
  const { page, shows } = await open(dashboard.url);
  await shows(/No clusters\s+This context has no Cluster objects/);
  await page.getByRole("link", { name: "Commands" }).click();
  await shows(/Commands cannot be shown\s+This cluster has no kind ClusterController/);
});

test("it says that it is loading until the answer comes", async () => {
  const { page, shows } = await open(dashboard.url);
  const held = [];
  await page.route("**/api/tree*", (route) => void held.push(route));
  await page.reload();
  await shows("Loading…");
  await expect.poll(() => held.length).toBeGreaterThan(0);
  await held[0].continue();
  await shows("No clusters");
});

test("a large fleet is folded, yet shows what is amiss and what is looked for", async () => {
  const message = "<b>cut</b> by a digger";
  const ready = {
    type: "Ready",
    status: "False",
    reason: "LinkClosed",
    message,
    lastTransitionTime: "2020-01-01T00:00:00Z",
  };
  const relays = Array.from({ length: 20 }, (_, n) => `root/region-${n + 1}`);
  const stores = relays.flatMap((relay, r) => Array.from({ length: 15 }, (_, n) => `${relay}/store-${r * 15 + n + 1}`));
  await pLimit(8).map(["root", ...relays, ...stores], (path) =>
    addCluster(path, path.endsWith("store-300") ? { phase: "Offline", conditions: [ready] } : {}),
  );
  const { page, card, shows } = await open(dashboard.url);
  await shows(/320 online.*1 offline/s);
  await shows(message, '[data-key="store-300"]');
  const { y, height } = await card("store-300").boundingBox();
  expect(y + height).toBeLessThan(page.viewportSize().height);
  expect(await page.locator(".card:not(.rest)").count()).toBeLessThanOrEqual(FOLDING.openedNodes);

  await page.getByLabel("Selector").fill("store-222");
  await shows("match", '[data-key="store-222"]');
  await card("root/rest").click();
  await expect.poll(() => page.locator('[aria-level="2"]').count()).toBe(relays.length);

  await page.keyboard.press("End");
  await page.getByLabel("Selector").fill("store-111");
  await shows("match", '[data-key="store-111"]');
  expect((await card("store-111").boundingBox()).y).toBeGreaterThan((await page.locator(".picture").boundingBox()).y);
});

test("the focus stays in the tree when its card is folded away, and a search undoes folds", async () => {
  const { page, card, shows, focused } = await open(dashboard.url);
  await card("store-300").focus();
  const objects = client.resource(clusters);
  const { status } = await objects.get("store-300");
  const setPhase = (phase) => objects.patch("store-300", { status: { phase } }, { subresource: "status" });
  await setPhase("Online");
  await expect.poll(focused).toBe("root");
  await setPhase(status.phase);

  await page.keyboard.press("ArrowLeft");
  await shows("320 below");
  await page.getByLabel("Selector").fill("store-7");
  await shows("match", '[data-key="store-7"]');
});

test("it tries again after a refused stream and after a failed request", async () => {
  const { page, shows } = await open(dashboard.url);
  await shows("320 online");
  await page.route("**/events", (route) => route.fulfill({ status: 502 }), { times: 1 });
  await page.reload();
  await shows(/Live.*320 online/s);
  await page.route("**/api/tree*", (route) => route.fulfill({ status: 502, body: "a hiccup" }), { times: 1 });
  await page.getByLabel("Selector").fill("store-7");
  await shows("cannot be brought up to date (a hiccup)");
  await shows("Matches 1 of 321");
});

test("it keeps its picture, and says so, while the API is out of reach", async () => {
  const proxy = await startFaultProxy(plane);
  const through = await startDashboard(proxy.kubeconfig);
  onTestFinished(async () => void (await through.close()));
  const { shows } = await open(through.url);
  await shows(/Live.*320 online/s);
  await proxy.close();
  await shows(/Disconnected.*The cluster's API cannot be read.*320 online/s);
});

test("it says when its process has gone, and carries on when that is back", async () => {
  const { shows } = await open(dashboard.url);
  await shows(/Live.*320 online/s);
  await dashboard.close();
  await shows(/Disconnected.*process does not answer.*320 online/s);
  await addCluster("root/newcomer");
  dashboard = await startDashboard(plane.kubeconfig, [`--port=${new URL(dashboard.url).port}`]);
  await shows(/Live.*321 online/s);
});
