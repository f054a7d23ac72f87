import { afterAll, beforeAll, expect, test } from "vitest";
import { PROVIDER_LABEL } from "../../src/api/peering.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { furnishSite } from "../../src/playground/simulated-sites.ts";
import { startDashboard } from "../support/dashboard.ts";
import { sharedFleet } from "../support/fleet.ts";
import { sharedChromium } from "./chromium.ts";

const MARKUP = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`;

const fleet = sharedFleet({
  eu: {},
  us: { listen: true },
  paris: { parent: "eu", labels: { tier: "edge" } },
  austin: { parent: "us", controlPlane: true, labels: { [PROVIDER_LABEL]: "true" } },
  boston: { parent: "us", labels: { tier: "edge" } },
});
const open = sharedChromium();
let dashboard;

beforeAll(async () => {
  const austin = new KubeClient(loadKubeconfig({ path: fleet.controlPlane("austin").kubeconfig }));
  await Promise.all([furnishSite(fleet.client, "root"), furnishSite(austin, "austin")]).finally(() => austin.close());
  dashboard = await startDashboard(fleet.controlPlane().kubeconfig);
});
afterAll(() => dashboard?.close());

test("each cluster shows its state in words, its free resources, and its subtree's", async () => {
  const { page, card, shows } = await open(dashboard.url);
  await shows("6 online");
  await shows(/Online\s+free\s+24 cpu, 96Gi, 3 gpu/, '[data-key="austin"]');
  await shows(/free\s+3\.5 cpu, 15Gi\s+subtree\s+27\.5 cpu, 111Gi, 3 gpu/, '[data-key="root"]');
  const [root, eu] = await Promise.all(["root", "eu"].map((name) => card(name).boundingBox()));
  expect(eu.width).toBe(root.width);
  await card("paris").click();
  await shows(/root\/eu\/paris.*tier=edge/s, "aside");
  const [paris, details] = await Promise.all([card("paris").boundingBox(), page.locator("aside").boundingBox()]);
  expect(paris.x + paris.width).toBeLessThan(details.x);
  expect(await page.getByRole("treeitem").count()).toBe(6);
});

test("the selector marks what a command would reach, and explains a wrong one", async () => {
  const { page, shows } = await open(dashboard.url);
  const matched = () => page.locator(".matched strong").allInnerTexts();
  await page.getByLabel("Selector").fill("c\\d+");
  await shows(/regular expression/, "output");
  await page.getByLabel("Selector").fill("us/**, paris");
  await expect.poll(matched).toEqual(["paris", "austin", "boston"]);
  await page.getByLabel("Labels").fill("tier=edge");
  await expect.poll(matched).toEqual(["paris", "boston"]);
  await shows("Matches 2 of 6");
  await shows("match", '[data-key="boston"]');
});

test("the keyboard alone reaches the tree, moves in it, folds it and opens a cluster", async () => {
  const { page, card, shows, focused } = await open(dashboard.url);
  await shows("boston");
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  for (let tabs = 0; tabs < 10 && !(await focused()); tabs++) await press("Tab");
  expect(await focused()).toBe("root");
  await press("End", "ArrowLeft");
  expect(await focused()).toBe("us");
  await press("ArrowLeft");
  await shows("2 below", '[data-key="us"]');
  expect(await card("us").getAttribute("aria-expanded")).toBe("false");
  await press("ArrowRight");
  await shows("boston");
  await press("ArrowDown", "Enter");
  await shows("root/us/austin", "aside");
  await press("Escape");
  await expect.poll(() => page.locator("aside").count()).toBe(0);
  await press("Enter");
  await shows("root/us/austin", "aside");
  await page.getByRole("button", { name: "Close" }).press("Enter");
  await expect.poll(focused).toBe("austin");
});

test("it follows the system's theme, and remembers another", async () => {
  const { page, shows } = await open(dashboard.url, { colorScheme: "dark" });
  const lightness = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  expect(await lightness()).toBeLessThan(64);
  await page.getByRole("button", { name: "Light theme" }).click();
  await expect.poll(lightness).toBeGreaterThan(192);
  await page.reload();
  await shows("Dark theme");
  await expect.poll(lightness).toBeGreaterThan(192);
});

test("a rollout shows its waves and its outcomes, and a body stays text", async () => {
  const { page, shows, screenshot } = await open(`${dashboard.url}#/commands`);
  await shows("No commands");
  fleet.shim("eu").answer({ code: 429, body: MARKUP });
  const release = fleet.shim("boston").hold();
  const spec = { clusterSelector: "boston, eu, paris, us", method: "POST" as const, url: "/prices", body: "swordfish" };
  await fleet.submit({ ...spec, timeoutSeconds: 120, rollout: { batchSize: 2, maxFailures: 1 } }, { name: "prices" });

  await shows(/Wave 1 of 2\s+Wave 1\s+1 failed, 1 pending\s+Wave 2, not begun\s+2 pending/, "article");
  await screenshot("wave under way");
  release();
  await shows(/Wave 2 of 2\s+Wave 1\s+1 succeeded, 1 failed\s+Wave 2\s+2 succeeded/, "article");
  await shows(
    /Failed \(429 .*\) in 1 cluster\s+eu\s.*Succeeded \(200 OK\) in 3 clusters\s+boston, paris, us/s,
    "article",
  );
  expect(await page.locator("pre").first().innerText()).toBe(MARKUP);
  expect([await page.locator("img").count(), await page.title()]).toEqual([0, "clustercontroller"]);
  expect(await page.content()).not.toContain("swordfish");
});

test("a reservation and its peering appear as they are made", async () => {
  const { shows } = await open(`${dashboard.url}#/sharing`, { colorScheme: "dark" });
  await shows(/No peerings.*No reservations/s);
  await fleet.cli(["peer", "accept", "austin"]);
  const spec = { requester: "root", requestedResources: { cpu: "4", memory: "8Gi" }, namespaces: ["default"] };
  const reservation = {
    apiVersion: "clustercontroller.io/v1alpha1",
    kind: "Reservation",
    metadata: { name: "nightly" },
    spec,
  };
  await fleet.kubectl(["create", "-f", "-"], { input: JSON.stringify(reservation) });
  await shows(/from austin.*Accepted\s+4 cpu, 8Gi.*nightly.*Active\s+4 cpu, 8Gi\s+root\s+austin/s);
});

test("when a relay is killed its child moves, with a line to its home, and then returns", async () => {
  const { page, card, shows, screenshot } = await open(dashboard.url);
  await shows("6 online");
  const order = () => page.locator(".card strong").allInnerTexts();
  const before = { order: await order(), box: await card("paris").boundingBox() };

  await fleet.daemon("eu").stop("SIGKILL");
  await shows(/Offline.*its link to root was closed/s, '[data-key="eu"]');
  await shows(/Adopted\s+by us; its home is eu/, '[data-key="paris"]');
  expect(await order()).toEqual(["root", "eu", "us", "austin", "boston", "paris"]);
  expect((await card("paris").boundingBox()).y).toBeGreaterThan(before.box.y);
  expect(await page.locator("path.home").count()).toBe(1);
  await screenshot("adopted");

  await fleet.daemon("eu").start();
  await expect.poll(order).toEqual(before.order);
  expect(await page.locator("path.home").count()).toBe(0);
});

test("when the root's daemon is killed, it says that nothing keeps the states", async () => {
  const { shows } = await open(dashboard.url);
  await shows(/Live.*6 online/s);
  await fleet.daemon("root").stop("SIGKILL");
  await shows(/Not live.*No root daemon is keeping these states/s);
});
