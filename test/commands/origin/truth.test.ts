import { describe, expect, test } from "vitest";
import { CARRIER_LABEL, clusterControllers, RETRY_ANNOTATION } from "../../../src/api/cluster-controller.ts";
import { DEFAULT_NAMESPACE, secrets } from "../../../src/api/core.ts";
import { findCondition } from "../../../src/api/meta.ts";
import { MAX_COMMAND_BYTES } from "../../../src/commands/origin/size.ts";
import { storedAmong } from "../../../src/commands/stored-answers.ts";
import { systemClock } from "../../../src/runtime/clock.ts";
import { embeddedFleet } from "../../support/embedded-fleet.ts";
import { eventually } from "../../support/eventually.ts";
import { startFaultProxy } from "../../support/fault-proxy.ts";

let skippedMs = 0;
const clock = { ...systemClock, wallMs: () => Date.now() + skippedMs };
const member = { clock, flags: { heartbeatInterval: "500ms" } };
const fleet = embeddedFleet({ root: member, paris: member, lyon: member });

const post = (clusterSelector, url, more = {}) => ({ clusterSelector, method: "POST" as const, url, ...more });
const pathsAt = (name) => fleet.daemon(name).requests.map(({ path }) => path);
const verdictOf = ({ status }) => findCondition(status?.conditions, "Succeeded");
const commands = () => fleet.client.resource(clusterControllers);

async function eventsOf({ name }) {
  const path = `/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=${name}`;
  const { items } = await fleet.client.json({ method: "GET", path });
  return items.map(({ reason, message }) => `${reason}: ${message}`);
}

function hold(name) {
  let release;
  const held = new Promise((resolve) => (release = resolve));
  fleet.daemon(name).answer = () => held.then(() => 200);
  return release;
}

async function whileOff(name, work) {
  await fleet.daemon(name).stop();
  await eventually(async () => expect(await fleet.plane.kubectl(["get", "ccl", name])).toContain("Offline"));
  await work().finally(() => fleet.daemon(name).start());
}

describe("writes that the origin did not see being made", () => {
  const names = Array.from({ length: 6 }, (_, index) => `/unseen/${index}`);

  /** Within a second or two, so that creation times cannot tell their order, and versions tell the reverse. */
  async function makeAndTouch(prefix) {
    const made = [];
    for (const url of names) made.push(await fleet.submit(post("paris", prefix + url)));
    for (const { name } of made.toReversed()) await commands().patch(name, { metadata: { labels: { seen: "no" } } });
    return made;
  }

  test("keep their order across an outage of its API, though they were labelled since", async () => {
    const proxy = await startFaultProxy(fleet.plane);
    await fleet.daemon("root").stop();
    await fleet.daemon("root").start({ kubeConfig: proxy.kubeconfig });
    await (await fleet.submit({ clusterSelector: "paris", url: "/linked" })).complete();
    proxy.inject("reset", { times: Number.POSITIVE_INFINITY });
    proxy.cut();
    const made = await makeAndTouch("/outage");
    proxy.heal();
    for (const command of made) await command.complete();
    expect(pathsAt("paris").slice(1)).toEqual(names.map((url) => `/outage${url}`));
    await fleet.daemon("root").stop();
    await proxy.close();
    await fleet.daemon("root").start({ kubeConfig: fleet.plane.kubeconfig });
  });

  test("keep it across a restart too", async () => {
    await fleet.daemon("root").stop();
    const made = await makeAndTouch("/restart");
    await fleet.daemon("root").start();
    for (const command of made) await command.complete();
    expect(pathsAt("paris")).toEqual(names.map((url) => `/restart${url}`));
  });
});

test("a write that is queued names the one that it is behind, until that has answered", async () => {
  const release = hold("paris");
  const first = await fleet.submit(post("paris", "/slow"));
  const second = await fleet.submit(post("paris, lyon", "/next"));
  await expect
    .poll(async () => verdictOf(await second.get()))
    .toMatchObject({ reason: "Queued", message: `queued behind ${first.name} in paris` });
  expect(verdictOf(await first.get())).toMatchObject({ reason: "Running", message: "waiting for paris" });
  release();
  expect((await second.complete()).status?.phase).toBe("Succeeded");
});

test("for a cluster that is off, a skipped write has not succeeded, and one that expires has an Event", () =>
  whileOff("lyon", async () => {
    const nowhere = await (await fleet.submit(post("lyon", "/skipped", { whenOffline: "Skip" }))).complete();
    expect(nowhere.status?.phase).toBe("Failed");
    expect(verdictOf(nowhere)).toMatchObject({ reason: "RanNowhere", message: "it ran nowhere: lyon was skipped" });
    const somewhere = await (await fleet.submit(post("lyon, paris", "/some", { whenOffline: "Skip" }))).complete();
    expect(somewhere.status).toMatchObject({ phase: "Succeeded", succeeded: 1, skipped: 1 });

    const read = await fleet.submit({ clusterSelector: "lyon", url: "/read", deadlineSeconds: 1 });
    await read.complete();
    const write = await fleet.submit(post("lyon", "/expires", { deadlineSeconds: 1 }));
    await expect
      .poll(() => eventsOf(write))
      .toEqual([`Expired: the write never reached lyon; \`clustercontroller retry ${write.name}\` sends it again`]);
    expect(await eventsOf(read)).toEqual([]);
  }));

describe("a command that only just fits etcd", () => {
  const padded = (bytes) => ({
    clusterSelector: "paris",
    manifests: [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "big" }, data: { a: "x".repeat(bytes) } }],
  });

  test("is Invalid, and says why", async () => {
    const command = await (await fleet.submit(padded(MAX_COMMAND_BYTES))).complete();
    expect(verdictOf(command)).toMatchObject({ reason: "TooLarge", message: expect.stringContaining("1440 KiB") });
    expect(pathsAt("paris")).toEqual([]);
    await commands().delete(command.metadata.name);
  });

  test("has an Event if there is no room even for that, and holds up no other", async () => {
    let command;
    for (let bytes = 1536 * 1024 - 400; !command; bytes -= 150) {
      command = await fleet.submit(padded(bytes)).catch((error) => void expect(error.message).toMatch(/too large/));
    }
    await expect.poll(() => eventsOf(command)).toEqual([expect.stringMatching(/^TooLarge: .*Invalid.*bodyFrom/)]);
    await (await fleet.submit(post("paris", "/after"))).complete();
    expect(pathsAt("paris")).toEqual(["/after"]);
    await command.delete();
  });
});

test("kubectl get shows label selectors and dry runs", async () => {
  const clusterLabelSelector = {
    matchLabels: { tier: "edge" },
    matchExpressions: [{ key: "env", operator: "NotIn", values: ["prod"] }],
  };
  const command = await fleet.submit({ clusterLabelSelector, method: "DELETE", url: "/api/v1/nodes/a", dryRun: true });
  await command.complete();
  expect(await fleet.plane.kubectl(["get", "ccs", command.name])).toMatch(
    /LABELS +DRY RUN +PHASE.*\n\S+ +tier=edge,env!=prod +true +\w/,
  );
});

test("a cluster is told that its answer is stored once it is, though another cluster is still pending", async () => {
  const release = hold("lyon");
  const command = await fleet.submit(post("paris, lyon", "/answers"));
  const { status } = await eventually(async () => {
    const shown = await command.get();
    expect(shown.status?.succeeded).toBe(1);
    return shown;
  });
  const answers = [{ run: status.run.id, attempt: 0 }];
  const storedFor = (name) => storedAmong(fleet.daemon(name).tree, "root", answers);
  await expect.poll(() => storedFor("paris")).toEqual(answers);
  expect(await storedFor("lyon")).toEqual([]);
  release();
  await command.complete();
  await expect.poll(() => storedFor("lyon")).toEqual(answers);
});

describe("a Secret that carries a command's content", () => {
  const store = () => fleet.client.resource(secrets, DEFAULT_NAMESPACE);
  const exists = async (name) => (await store().get(name)) !== undefined;
  const make = (name, labels: object = { [CARRIER_LABEL]: "true" }) =>
    store().create({ metadata: { name, labels }, data: { body: btoa("{}") } });
  const using = (name, more = {}) =>
    fleet.submit(
      post("paris", `/api/v1/namespaces/${name}/secrets`, {
        bodyFrom: { secretKeyRef: { name, key: "body" } },
        ...more,
      }),
    );

  test("stays while a retry may need it, and goes when nothing can; one of the user's own stays", async () => {
    fleet.daemon("paris").answer = ({ path }) => (/failed|deleted|dry/.test(path) ? 403 : 200);
    await make("own", {});
    await (await using("own")).complete();
    const made = {};
    for (const name of ["failed", "deleted", "succeeded", "dry"]) {
      await make(name);
      made[name] = await using(name, { dryRun: name === "dry" });
      await made[name].complete();
    }
    await expect.poll(async () => [await exists("succeeded"), await exists("dry")]).toEqual([false, false]);
    expect([await exists("own"), await exists("failed"), await exists("deleted")]).toEqual([true, true, true]);

    await made.deleted.delete();
    fleet.daemon("paris").answer = undefined;
    await commands().patch(made.failed.name, { metadata: { annotations: { [RETRY_ANNOTATION]: "1" } } });
    await expect.poll(async () => [await exists("failed"), await exists("deleted")]).toEqual([false, false]);
    expect((await made.failed.get()).status?.phase).toBe("Succeeded");
  });

  test("goes at a start if it was left behind, but not while its command may be about to come", async () => {
    await make("spent", {});
    await (await using("spent")).complete();
    await make("waiting");
    await using("waiting", { suspend: true });
    await fleet.daemon("root").stop();
    await store().patch("spent", { metadata: { labels: { [CARRIER_LABEL]: "true" } } });
    await make("orphan");
    await fleet.daemon("root").start();
    await expect.poll(() => exists("spent")).toBe(false);
    expect(await exists("orphan")).toBe(true);

    await fleet.daemon("root").stop();
    skippedMs += 2 * 3_600_000;
    await fleet.daemon("root").start();
    await expect.poll(() => exists("orphan")).toBe(false);
    expect(await exists("waiting")).toBe(true);
  });
});

test("a write that a starting origin finds a day past its deadline is not run, since it may be from a backup", async () => {
  await fleet.daemon("root").stop();
  const stale = await fleet.submit(post("root", "/stale"));
  const patient = await fleet.submit(post("root", "/patient", { deadlineSeconds: 86_400 }));
  skippedMs += 26 * 3_600_000;
  await fleet.daemon("root").start();
  expect(verdictOf(await stale.complete())).toMatchObject({ status: "False", reason: "Stale" });
  await patient.complete();
  await (await fleet.submit(post("root", "/fresh"))).complete();
  expect(pathsAt("root")).toEqual(["/patient", "/fresh"]);
});
