import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { DEFAULT_NAMESPACE, secrets } from "../../src/api/core.ts";
import { deliveries } from "../../src/api/delivery.ts";
import { SOURCE_LABEL } from "../../src/delivery/revision/pack.ts";
import { binaries } from "../support/binaries.ts";
import { eventually } from "../support/eventually.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";
import { startCli } from "./interactive.ts";

const fleet = sharedFleet({ paris: { controlPlane: true } });

const configMap = (name, text = "one") =>
  `---\n${JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { text } })}\n`;
const cli = (line: string, input = undefined) => fleet.cli(line.split(" "), { input });
const stored = (name) => fleet.client.resource(deliveries, DEFAULT_NAMESPACE).get(name);
const packed = async (name) =>
  (await fleet.client.resource(secrets, DEFAULT_NAMESPACE).list({ labelSelector: `${SOURCE_LABEL}=${name}` })).map(
    ({ metadata }) => metadata.name,
  );
const textIn = (cluster, name) =>
  fleet.controlPlane(cluster).kubectl(["get", "configmap", name, "--ignore-not-found", "-o=jsonpath={.data.text}"]);
const ended = (code, said) => ({ code, stderr: expect.stringMatching(said) });

function directoryOf(files) {
  const dir = scratchDir("files");
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  return dir;
}

test("an app is delivered, changed, rolled back and removed, also where a cluster is away", async () => {
  const values = directoryOf({ "root.yaml": "city: Home", "paris.yaml": "city: Paris" });
  const secret = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: shop}\nstringData: {password: hunter2}\n";
  const [first, second] = ["one", "two"].map((word) => configMap("shop", `${word} \${cluster.values.city}`) + secret);

  const created = await cli(`deliver shop * -f - --cluster-values ${values} -o json`, first);
  expect(created).toMatchObject(ended(0, "2 of 2 ready"));
  const ready = { state: "Ready", revision: 1 };
  expect(JSON.parse(created.stdout)).toEqual({
    name: "shop",
    phase: "Ready",
    revision: 1,
    clusters: { paris: ready, root: ready },
  });
  expect(await textIn("paris", "shop")).toBe("one Paris");
  expect(JSON.stringify(await stored("shop"))).not.toContain("hunter2");

  const before = await packed("shop");
  expect(await cli("deliver shop -f -", second)).toMatchObject(ended(0, "Ready at revision 2"));
  expect(await textIn("paris", "shop")).toBe("two Paris");
  const after = await packed("shop");
  expect([after.length, after.filter((name) => before.includes(name))]).toEqual([
    2,
    [expect.stringMatching(/^values-/)],
  ]);
  const rendered = parseAllDocuments((await cli("delivery render shop root --revision 1")).stdout);
  expect(rendered.map((each) => each.toJS())).toMatchObject([{ data: { text: "one Home" } }, { kind: "Secret" }]);

  const fewer = await cli(`deliver shop --cluster-values ${directoryOf({ "root.yaml": "city: Home" })} --dry-run`);
  expect(fewer).toMatchObject(ended(0, "has no values for paris"));

  expect(await cli("delivery rollback shop")).toMatchObject(ended(0, "Ready at revision 3"));
  expect(await textIn("paris", "shop")).toBe("one Paris");
  expect((await cli("delivery history shop")).stdout).toMatch(/^3 .* rollback to 1$/m);
  expect(await cli("deliver shop -f -", second)).toMatchObject(ended(1, /not delivered.*rollback shop --to 2/s));

  await fleet.daemon("paris").stop();
  await fleet.untilPhase("Offline", "paris");
  const without = await cli("deliver shop -f - -o json", configMap("shop", "three"));
  expect(without).toMatchObject(ended(0, /Offline.*: paris/));
  expect(JSON.parse(without.stdout).clusters).toMatchObject({
    paris: { offline: true, revision: 3 },
    root: { revision: 4 },
  });
  expect(await cli("delivery remove shop")).toMatchObject(ended(0, /ConfigMap shop.*shop removed\nOffline.*: paris/s));
  expect([await textIn("root", "shop"), await stored("shop"), await packed("shop")]).toEqual(["", undefined, []]);
  await fleet.daemon("paris").start();
  await eventually(async () => expect(await textIn("paris", "shop")).toBe(""));
  await fleet.untilPhase("Online", "paris");
});

test("a halt says what to type, and only that passes it", async () => {
  const many = Array.from({ length: 8 }, (_, index) => configMap(`many-${index}`));
  expect((await cli("deliver many paris -f -", many.join(""))).code).toBe(0);
  expect(await cli("deliver many -f -", many[0])).toMatchObject(ended(1, /7 of 8.*promote many --allow-removal/s));
  expect(await cli("delivery promote many")).toMatchObject(ended(1, "--allow-removal"));
  expect(await textIn("paris", "many-7")).toBe("one");
  expect(await cli("delivery promote many --allow-removal")).toMatchObject(ended(0, "Ready at revision 2"));
  expect(await textIn("paris", "many-7")).toBe("");
  expect(await cli("delivery remove many")).toMatchObject(ended(0, /many removed\n$/));
  expect(await textIn("paris", "many-0")).toBe("");
});

test("a failure names its cause, and a pause holds its cure back until it ends", async () => {
  const failed = await cli("deliver till paris -f -", configMap("till", `\${cluster.values.lane}`));
  expect(failed).toMatchObject({
    ...ended(1, "delivery retry till"),
    stdout: expect.stringMatching(/paris +Failed.*lane/),
  });
  expect(await cli("delivery retry till")).toMatchObject(ended(1, /Retrying on paris.*1 failed/s));
  expect(await cli("delivery pause till")).toMatchObject(ended(0, "Suspended"));
  expect(await cli("deliver till -f -", configMap("till"))).toMatchObject(ended(1, "delivery resume till"));
  expect(await textIn("paris", "till")).toBe("");
  expect(await cli("delivery resume till")).toMatchObject(ended(0, "Ready"));
  expect(await textIn("paris", "till")).toBe("one");

  expect(await cli("deliver till pariss")).toMatchObject(ended(1, /no cluster matches.*stays on paris/));
  expect(await cli("delivery status til")).toMatchObject(ended(1, /did you mean till\?/));
  expect((await stored("till")).spec.clusterSelector).toBe("paris");
});

test("a run that is cut off between its writes changes nothing, and the next tidies up", async () => {
  expect((await cli("deliver cut root -f -", configMap("cut"))).code).toBe(0);
  const { spec } = await stored("cut");
  const proxy = await startFaultProxy(fleet.controlPlane());
  onTestFinished(() => proxy.close());
  proxy.inject("reset", { when: ({ method }) => method === "PATCH", times: 100 });
  const values = directoryOf({ "root.yaml": "a: 1" });
  const cut = await cli(`deliver cut -f - --cluster-values ${values} -k ${proxy.kubeconfig}`, configMap("cut", "two"));
  expect([cut.code, (await stored("cut")).spec, (await packed("cut")).length]).toEqual([1, spec, 3]);

  expect(await cli("deliver cut -f -", configMap("cut", "three"))).toMatchObject(ended(0, "revision 2"));
  expect(await packed("cut")).toEqual([(await stored("cut")).spec.source.secretRef.name]);
});

test("runs that overlap leave the files of one of them", async () => {
  const runs = await Promise.all(
    ["a", "b", "c"].map((text) => cli("deliver race root -f - --no-wait", configMap("race", text))),
  );
  expect(runs.map(({ code }) => code)).toEqual([0, 0, 0]);
  expect(await cli("delivery status race --wait")).toMatchObject(ended(0, "Ready"));
  expect(await textIn("root", "race")).toMatch(/^[abc]$/);
});

test("a dry run of a kustomization writes nothing, and prints what kubectl can apply", async () => {
  const dir = directoryOf({ "kustomization.yaml": "namePrefix: k-\nresources: [a.yaml]\n", "a.yaml": configMap("a") });
  const words = `deliver kiosk paris --kustomize ${dir} --dry-run -o yaml`.split(" ");
  const { stdout } = await fleet.cli(words, { env: { PATH: dirname(binaries().kubectl) } });
  expect([await stored("kiosk"), await packed("kiosk")]).toEqual([undefined, []]);
  await fleet.kubectl(["apply", "-f", "-"], { input: stdout });
  await eventually(async () => expect(await textIn("paris", "k-a")).toBe("one"));
});

test("one in the wrong namespace says where it goes, and is removed with its files", async () => {
  const elsewhere = "--daemon-namespace default";
  expect(await cli(`deliver stray root -f - ${elsewhere}`, configMap("stray"))).toMatchObject(
    ended(2, DEFAULT_NAMESPACE),
  );
  expect(await cli(`delivery remove stray ${elsewhere}`)).toMatchObject(ended(0, "stray removed"));
  expect(await fleet.client.resource(secrets, "default").list({ labelSelector: SOURCE_LABEL })).toEqual([]);
});

test("on a terminal it asks before it changes several clusters, and a no writes nothing", async () => {
  const dir = directoryOf({ "a.yaml": configMap("asked") });
  const run = startCli(["deliver", "asked", "*", "-f", dir], {
    kubeconfig: fleet.controlPlane().kubeconfig,
    terminal: true,
  });
  await run.shows(/on paris, root.*\[y\/N\]/s);
  run.type("n\n");
  expect([(await run.ended).code, await stored("asked"), await packed("asked")]).toEqual([1, undefined, []]);
});

test("with no daemon, an earlier Ready does not count", async () => {
  expect((await cli("deliver late root -f -", configMap("late"))).code).toBe(0);
  await fleet.daemon("root").stop();
  const late = await cli("deliver late -f - --wait-timeout 1s -o json", configMap("late", "two"));
  expect(late).toMatchObject(ended(1, "No daemon has picked up late's latest edit"));
  expect(late.stdout).not.toContain("Ready");
});
