import { randomUUID } from "node:crypto";
import { join } from "node:path";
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

/** etcd's limit for one transaction. */
const MAX_PUTS = 128;

/** Straight into etcd, since the API server would take two requests for each. `statuses` is by name. */
async function addClusters(paths: string[], statuses = {}) {
  const puts = paths.map((path) => {
    const [name, parent] = path.split("/").toReversed();
    const cluster = {
      apiVersion: "clustercontroller.io/v1alpha1",
      kind: "Cluster",
      metadata: { name, uid: randomUUID(), creationTimestamp: "2020-01-01T00:00:00Z", generation: 1 },
      spec: { parent },
      status: { phase: "Online", path, parent, ...statuses[name] },
    };
    const key = `/${plane.name}/clustercontroller.io/clusters/${name}`;
    return { requestPut: { key: btoa(key), value: btoa(JSON.stringify(cluster)) } };
  });
  while (puts.length > 0) {
    const body = JSON.stringify({ success: puts.splice(0, MAX_PUTS) });
    const response = await fetch(`${plane.etcd.url}/v3/kv/txn`, { method: "POST", body });
    expect(await response.json()).toMatchObject({ succeeded: true });
  }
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
  await shows("No clusters");
  let answer;
  const allowed = new Promise((resolve) => (answer = resolve));
  await page.route("**/api/tree*", (route) => allowed.then(() => route.continue()));
  await page.reload();
  await shows(/Connected.*Loading…/s);
  answer();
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
  await addClusters(["root", ...relays, ...stores], { "store-300": { phase: "Offline", conditions: [ready] } });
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
  await shows(/Connected.*320 online/s);
  await page.route("**/api/tree*", (route) => route.fulfill({ status: 502, body: "a hiccup" }));
  await page.getByLabel("Selector").fill("store-7");
  await shows("cannot be brought up to date (a hiccup)");
  await page.unroute("**/api/tree*");
  await shows("Matches 1 of 321");
});

test("it keeps its picture, and says so, while the API is out of reach", async () => {
  const proxy = await startFaultProxy(plane);
  const through = await startDashboard(proxy.kubeconfig);
  onTestFinished(async () => void (await through.close()));
  const { shows } = await open(through.url);
  await shows(/Connected.*320 online/s);
  await proxy.close();
  await shows(/Disconnected.*The cluster's API cannot be read.*320 online/s);
});

test("it says when its process has gone, and carries on when that is back and its new address was opened", async () => {
  const { page, shows } = await open(dashboard.url);
  await shows(/Connected.*320 online/s);
  await dashboard.close();
  await shows(/Disconnected.*process does not answer.*320 online/s);
  await addClusters(["root/newcomer"]);
  dashboard = await startDashboard(plane.kubeconfig, [`--port=${new URL(dashboard.url).port}`]);
  await shows(/no longer lets this browser in.*320 online/s);
  await page.context().request.get(dashboard.url);
  await shows(/Connected.*321 online/s);
});

test("without the token it says what to do, and with it the address bar keeps only the view", async () => {
  const { origin } = new URL(dashboard.url);
  const { page, shows, screenshot } = await open(origin);
  await shows(/has not been let in.*with its token/s);
  await screenshot("not let in");
  await page.goto(`${dashboard.url}#/tree`);
  await shows("321 online");
  expect([page.url(), await page.evaluate(() => document.cookie)]).toEqual([`${origin}/#/tree`, ""]);
});

test("at ten thousand clusters it draws only a few, and a line leads to a home that is folded away", async () => {
  const zones = Array.from({ length: 78 }, (_, n) => `root/zone-${n}`);
  const tills = Array.from({ length: 9600 }, (_, n) => `${zones[n % zones.length]}/till-${n}`);
  await addClusters([...zones, ...tills], { "till-77": { parent: "region-1" } });
  // The puts of one transaction share a version, as no API server's writes do. A watch that resumes among them loses some.
  const listed = await startDashboard(plane.kubeconfig);
  onTestFinished(async () => void (await listed.close()));
  const { page, card, shows, screenshot } = await open(listed.url);
  const expectFewDrawn = async () => {
    expect(await page.locator(".card:not(.rest)").count()).toBeLessThanOrEqual(FOLDING.openedNodes);
    expect(await page.locator("body *").count()).toBeLessThan(1000);
  };
  // A busy machine takes longer over so many than a poll waits.
  await page.getByText("9,999 online").waitFor({ timeout: 100_000 });
  await shows(/9,999 online.*1 adopted.*1 offline/s);
  await expectFewDrawn();

  await shows("its home is zone-77", '[data-key="till-77"]');
  expect(await card("zone-77").count()).toBe(0);
  const [line, rest] = [await page.locator("path.home").boundingBox(), await card("root/rest").boundingBox()];
  expect(line.y + line.height).toBeGreaterThan(rest.y);
  expect(line.y + line.height).toBeLessThan(rest.y + rest.height);
  await page.setViewportSize({ width: 1280, height: 1400 });
  await screenshot("ten thousand");

  await page.getByLabel("Selector").fill("till-*");
  await shows("Matches 9,600 of 10,000");
  await expectFewDrawn();
});
