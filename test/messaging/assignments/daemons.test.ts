import { expect, test, vi } from "vitest";
import { clusters } from "../../../src/api/cluster.ts";
import { DEFAULT_NAMESPACE } from "../../../src/api/core.ts";
import { documentName } from "../../../src/messaging/assignments/documents.ts";
import { SecretStore } from "../../../src/state/secret-store.ts";
import { embeddedFleet } from "../../support/embedded-fleet.ts";
import { eventually } from "../../support/eventually.ts";

// What the simulation leaves out: real certificates and stores, and a root whose signing key is new at each start.

const TOPIC = "test";
const fleet = embeddedFleet({ eu: {}, paris: { parent: "eu", topics: [TOPIC] } });

const listings = ["eu", "paris"].map((name) => ({ name, phase: "Online" }));
const listed = {
  complete: true,
  all: () => listings,
  get: (name) => listings.find((one) => one.name === name),
  onChange() {},
};
const assignerAt = (name) => fleet.daemon(name).assignments.assigner(TOPIC, listed);
const heldFrom = async (origin, name) => (await fleet.daemon("paris").assignments.assignee(TOPIC)).get(origin, name);

async function assign(origin, name, body, terms?) {
  (await assignerAt(origin)).assign("paris", name, body, terms);
  await eventually(async () => expect(await heldFrom(origin, name)).toMatchObject({ body, isBinding: true }));
}

async function restart(name, meanwhile?) {
  await fleet.daemon(name).stop();
  await meanwhile?.();
  await fleet.daemon(name).start();
}

test("an assignment and its report cross a relay as ciphertext, and outlast restarts of both ends", async () => {
  const sends = [...fleet.daemon("eu").tree.router.links].map((link) => vi.spyOn(link, "send"));
  await assign("root", "the-shop", "its-password");
  const assignee = await fleet.daemon("paris").assignments.assignee(TOPIC);
  assignee.report(assignee.get("root", "the-shop"), "its-report");
  const assigner = await assignerAt("root");
  await eventually(() => expect(assigner.holdingOf("paris", "the-shop")?.report).toBe("its-report"));
  expect(assigner.contactOf("eu")).toBe("Unsupported");
  const seen = JSON.stringify(sends.map(({ mock }) => mock.calls));
  expect(seen).toContain('"service":"assignments"');
  expect(seen).not.toMatch(/the-shop|its-password|its-report/);

  await restart("root");
  await restart("paris");
  expect(await heldFrom("root", "the-shop")).toMatchObject({ body: "its-password", isBinding: true });
  await assign("root", "the-shop", "another");
});

test("a restored root knows the signature of its earlier run, and replaces that assignment only when told to", async () => {
  const store = new SecretStore(fleet.client, DEFAULT_NAMESPACE);
  const journal = documentName("journal", TOPIC);
  await assign("root", "till", "v1");
  const backup = await store.read(journal);
  await assign("root", "till", "v2");
  await restart("root", () => store.write(journal, backup));

  const assigner = await assignerAt("root");
  assigner.assign("paris", "till", "v1");
  await eventually(() => expect(assigner.holdingOf("paris", "till")?.forgottenAtMs).toBeDefined());
  await assign("root", "other", "v1");
  expect(await heldFrom("root", "till")).toMatchObject({ body: "v2" });
  await assign("root", "till", "v1", { overridesUntilMs: assigner.holdingOf("paris", "till").forgottenAtMs + 1 });
});

test("what a relay assigned binds no more once it is revoked", async () => {
  await assign("eu", "regional", "v1");
  await fleet.client.resource(clusters).patch("eu", { spec: { revoked: true } });
  await eventually(async () => expect(await heldFrom("eu", "regional")).toMatchObject({ isBinding: false }));
});
