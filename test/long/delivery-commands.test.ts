import { dirname } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { DEFAULT_NAMESPACE, secrets } from "../../src/api/core.ts";
import { SOURCE_LABEL } from "../../src/delivery/revision/pack.ts";
import { configMap, deliveringFleet, directoryOf, ended } from "../cli/delivering.ts";
import { startCli } from "../cli/interactive.ts";
import { binaries } from "../support/binaries.ts";
import { eventually } from "../support/eventually.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";

const { fleet, cli, stored, packed, textIn } = deliveringFleet();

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

test("a removal that is cut off before it deletes does not make a later deletion remove anything", async () => {
  expect((await cli("deliver stay root -f -", configMap("stay"))).code).toBe(0);
  const proxy = await startFaultProxy(fleet.controlPlane());
  onTestFinished(() => proxy.close());
  let isCut = false;
  proxy.inject("reset", { when: ({ method }) => (isCut ||= method === "DELETE"), times: 100 });
  expect((await cli(`delivery remove stay --yes -k ${proxy.kubeconfig}`)).code).toBe(1);
  const kubectl = (line) => fleet.controlPlane().kubectl([`-n=${DEFAULT_NAMESPACE}`, ...line.split(" ")]);
  await eventually(async () => {
    expect(await kubectl("get events --field-selector=reason=RemovalAbandoned")).toContain("delivery/stay");
    expect((await stored("stay")).metadata.finalizers).toBeUndefined();
  });
  await kubectl("delete dlv stay");
  await eventually(async () => {
    expect(await kubectl("get configmap stay -n=default -o=json")).not.toContain("owner.clustercontroller.io");
  });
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

test("with no daemon, an earlier Ready does not count, and what none has seen can be removed", async () => {
  expect((await cli("deliver late root -f -", configMap("late"))).code).toBe(0);
  await fleet.daemon("root").stop();
  const late = await cli("deliver late -f - --wait-timeout 1s -o json", configMap("late", "two"));
  expect(late).toMatchObject(ended(1, "No daemon has picked up late's latest edit"));
  expect(late.stdout).not.toContain("Ready");
  expect(await cli("deliver lost root -f - --wait-timeout 1s", configMap("lost"))).toMatchObject(ended(1, "--modules"));
  expect(await cli("delivery remove lost")).toMatchObject(ended(0, "no daemon had reported on it"));
  expect([await stored("lost"), await packed("lost")]).toEqual([undefined, []]);
  await eventually(async () => expect((await cli("delivery list")).stderr).toContain("only the last that was known"), {
    timeoutMs: 90_000,
  });
});
