import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { DEFAULT_NAMESPACE, secretData, secrets } from "../../src/api/core.ts";
import { deliveries } from "../../src/api/delivery.ts";
import { FETCH_ANNOTATION } from "../../src/api/delivery-source.ts";
import { saying } from "../delivery/source/fetching.ts";
import { type HttpsGitServer, startHttpsGitServer } from "../delivery/source/https-server.ts";
import { TestDelivery } from "../delivery/support.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";

const fleet = sharedFleet({ paris: { controlPlane: true } });
const objects = () => fleet.client.resource(deliveries, DEFAULT_NAMESPACE);
const putSecret = (name: string, keys: Record<string, string>) =>
  fleet.client.resource(secrets, DEFAULT_NAMESPACE).apply({ metadata: { name }, data: secretData(keys) });
const signOf = async (delivery: TestDelivery) => (await delivery.configMapIn("paris", "sign"))?.data?.text;
const sourceIs = (status: string, reason: string) => ({
  conditions: expect.arrayContaining([expect.objectContaining({ type: "SourceReady", status, reason })]),
});
const [FETCHED, DOWN] = [sourceIs("True", "Fetched"), sourceIs("False", "SourceUnavailable")];

async function cli(line: string) {
  const { code, stdout, stderr } = await fleet.cli(line.split(" "));
  return { code, said: stdout + stderr };
}

function untilEvent(name: string, reason: string, text: string) {
  const selector = `--field-selector=involvedObject.name=${name},reason=${reason}`;
  const get = ["get", "events", "-n", DEFAULT_NAMESPACE, selector, "-o=jsonpath={..message}"];
  return eventually(async () => expect(await fleet.kubectl(get)).toContain(text));
}

let server: HttpsGitServer;
beforeAll(async () => {
  server = await startHttpsGitServer();
  await putSecret("login", server.credentials);
});
afterAll(() => server.close());
afterEach(async () => {
  for (const { metadata } of await objects().list()) await objects().delete(metadata.name);
  await eventually(async () => expect(await objects().list()).toEqual([]));
});

function following(name: string, git: object = {}, spec: object = {}) {
  const source = {
    git: { url: `${server.origin}/${name}.git`, secretRef: { name: "login" }, intervalSeconds: 1, ...git },
  };
  return new TestDelivery(fleet, name, { clusterSelector: "paris", source, ...spec }).set({});
}

test("a broken commit and a server that is down change nothing, and say so", async () => {
  const repository = await server.create("shop");
  const good = await repository.push({ "sign.yaml": saying("open") });
  const shop = await following("shop");
  const unchanged = { phase: "Ready", revision: 1, source: { version: good } };
  await shop.until({ ...unchanged, ...FETCHED });

  await repository.push({ "sign.yaml": saying("half done"), "other.yaml": "kind: [" });
  await shop.until({ ...unchanged, ...sourceIs("False", "InvalidSource") });
  await untilEvent("shop", "InvalidSource", "other.yaml");
  expect(await cli("deliver shop --path . --yes")).toEqual({ code: 2, said: expect.stringContaining("other.yaml") });
  await repository.push({ "sign.yaml": null, "other.yaml": null });
  await shop.until({ revision: 1, ...sourceIs("False", "EmptySource") });
  await repository.push({ "sign.yaml": saying("open") });
  await shop.until({ phase: "Ready", revision: 1, ...FETCHED });

  await server.stop();
  const cause = `cannot fetch ${repository.url}: it takes no connection`;
  await untilEvent("shop", "SourceUnavailable", cause);
  await shop.until({ phase: "Ready", revision: 1, ...DOWN });
  expect((await cli("delivery status shop")).said).toContain(`warning: nothing newer can be delivered: ${cause}`);
  expect(await cli(`deliver shop --git ${repository.url} --yes`)).toEqual({
    code: 1,
    said: expect.stringContaining(cause),
  });
  expect(await signOf(shop)).toBe("open");

  await server.start();
  await repository.push({ "sign.yaml": saying("mended") });
  await shop.until({ phase: "Ready", revision: 2, ...FETCHED });
  await untilEvent("shop", "Fetched", "the source is at");
});

test("a rollback holds through outages, restarts and idle commits, and no restart makes a revision", async () => {
  const repository = await server.create("till");
  await repository.push({ "sign.yaml": saying("good") });
  const till = await following("till");
  await till.until({ phase: "Ready", revision: 1 });
  await repository.push({ "sign.yaml": saying("bad") });
  await till.until({ phase: "Ready", revision: 2 });
  /** A status that names a commit pushed just now is of this run of the root. */
  const staysAt = async (revision: number) => {
    const version = await repository.push({});
    await till.until({ phase: "Ready", revision, source: { version }, ...FETCHED });
  };
  await fleet.daemon("root").restart();
  await staysAt(2);

  await server.stop();
  await till.until(DOWN);
  expect(await cli("delivery rollback till --yes")).toMatchObject({ code: 0 });
  await fleet.daemon("root").restart();
  await objects().patch("till", { metadata: { annotations: { [FETCH_ANNOTATION]: "now" } } });
  await till.until({ phase: "Ready", revision: 3, handled: { fetch: "now" }, ...DOWN });
  await server.start();
  await staysAt(3);

  await repository.push({ "other.yaml": "kind: [" });
  await till.until({ revision: 3, ...sourceIs("False", "InvalidSource") });
  await repository.push({ "other.yaml": null });
  await staysAt(3);
  const again = await cli(`deliver till --git ${repository.url} --yes`);
  expect(again).toEqual({ code: 1, said: expect.stringContaining("was rolled back") });
  expect(await signOf(till)).toBe("good");

  await repository.push({ "sign.yaml": saying("mended") });
  await till.until({ phase: "Ready", revision: 4 });
  expect(await signOf(till)).toBe("mended");
});

test("a commit that went back by itself stays back through an outage, a restart and idle commits", async () => {
  const repository = await server.create("lane");
  await repository.push({ "sign.yaml": saying("good") });
  const lane = await following("lane", {}, { rollout: { onFailure: "Rollback" } });
  await lane.until({ phase: "Ready", revision: 1 });
  const refused = { apiVersion: "v1", kind: "Service", metadata: { name: "no-ports" } };
  await repository.push({ "sign.yaml": saying("bad"), "service.yaml": refused });
  const back = { phase: "RolledBack", revision: 2, clusters: [{ names: ["paris"], revision: 1 }] };
  await lane.until(back);

  await server.stop();
  await lane.until({ ...back, ...DOWN });
  await fleet.daemon("root").restart();
  await objects().patch("lane", { metadata: { annotations: { [FETCH_ANNOTATION]: "now" } } });
  await lane.until({ ...back, handled: { fetch: "now" }, ...DOWN });
  await server.start();
  await lane.until({ ...back, source: { version: await repository.push({}) }, ...FETCHED });
  await eventually(async () => expect(await signOf(lane)).toBe("good"));

  await repository.push({ "sign.yaml": saying("mended"), "service.yaml": null });
  await lane.until({ phase: "Ready", revision: 3 });
  expect(await signOf(lane)).toBe("mended");
});

test("servers that never answer hold up no other delivery", async () => {
  let waiting = 0;
  server.detours.set("silent", (_, response) => {
    waiting++;
    response.on("close", () => waiting--);
  });
  const names = ["a", "b", "c", "d", "e", "f"].map((letter) => `silent-${letter}`);
  for (const name of names) await following(name, { url: `${server.origin}/silent.git` });
  await eventually(() => expect(waiting).toBe(names.length));

  await (await server.create("kiosk")).push({ "sign.yaml": saying("open") });
  await (await following("kiosk")).until({ phase: "Ready", revision: 1 });
  for (const name of names) await objects().delete(name);
  await eventually(() => expect(waiting).toBe(0));
});

test("a Delivery that comes before its Secret starts when that is there, and follows a change to it", async () => {
  await (await server.create("menu")).push({ "sign.yaml": saying("open") });
  const menu = await following("menu", { secretRef: { name: "late" }, intervalSeconds: 3600 });
  await menu.until({ phase: "Invalid", ...sourceIs("False", "MissingSecret") });
  await putSecret("late", { ...server.credentials, password: "wrong" });
  await menu.until({ phase: "Invalid", ...DOWN });
  await putSecret("late", server.credentials);
  await menu.until({ phase: "Ready", revision: 1, ...FETCHED });
});

test("the origin refuses a URL, ref or path that looks like an option or leaves the repository", async () => {
  const slips = [{ url: "--upload-pack=x" }, { ref: "--all" }, { path: "../up" }];
  for (const [index, git] of slips.entries()) {
    await (await following(`slip-${index}`, git)).until({ phase: "Invalid", ...sourceIs("False", "InvalidSource") });
  }
  expect(server.requests.filter(({ url }) => url.startsWith("/slip"))).toEqual([]);
});
