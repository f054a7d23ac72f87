import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, inject, test } from "vitest";
import { clusterControllers } from "../../src/api/cluster-controller.ts";
import { DEFAULT_NAMESPACE, secrets } from "../../src/api/core.ts";
import { withManifests } from "../../src/cli/carrier.ts";
import { readManifests } from "../../src/cli/manifest-files.ts";
import { resultView } from "../../src/cli/result-view.ts";
import { stdoutOf } from "../../src/playground/child.ts";
import { shellWord } from "../../src/runtime/shell.ts";
import { executable } from "../support/executable.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";
import { startCli, startProgram } from "./interactive.ts";

const configMap = (name, value = "1") =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\ndata: {a: "${value}"}\n`;
const secret = (name) => `apiVersion: v1\nkind: Secret\nmetadata: {name: ${name}}\nstringData: {a: hunter2}\n`;

function directory(files) {
  const root = scratchDir("manifests");
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
  return root;
}

test("a directory is read in kubectl's order, and only as deep as asked", async () => {
  const root = directory({
    "b.yml": configMap("b"),
    "Z.yaml": Buffer.from(`\uFEFF${configMap("z")}`, "utf16le"),
    "a/10.yaml": configMap("ten"),
    "a/2.yaml": configMap("two"),
    "empty.json": "",
    "README.md": "not a manifest",
  });
  const names = async (recursive) => (await readManifests([root], recursive)).map(({ metadata }) => metadata.name);
  expect(await names(false)).toEqual(["z", "b"]);
  expect(await names(true)).toEqual(["z", "ten", "two", "b"]);
});

test("large manifests travel in a Secret, up to what it can hold", () => {
  const pack = (data) =>
    withManifests(
      { metadata: { name: "a" }, spec: {} },
      [{ apiVersion: "v1", kind: "A", metadata: { name: "a" }, data }],
      "ns",
    );
  expect(Object.keys(pack("x").command.spec)).toEqual(["manifests"]);
  expect(Object.keys(pack("x".repeat(300_000)).command.spec)).toEqual(["manifestsFrom"]);
  expect(() => pack(randomBytes(1_100_000).toString("base64"))).toThrow("gzipped, and the limit is 1024 KiB");
});

test("a long list of objects keeps its failures when it is shortened", () => {
  const objects = Array.from({ length: 50 }, (_, at) => ({
    kind: "Pod",
    name: `p${at}`,
    outcome: at < 49 ? "Unchanged" : "Failed",
  }));
  const { lines } = resultView(new Map([["a", { state: "Failed", objects }]]), { brief: true, write: true });
  expect(lines.slice(-2)).toEqual(["  Failed      Pod p49", "  ... 10 more Unchanged"]);
});

describe("on a fleet", () => {
  const fleet = sharedFleet({ a: {}, b: {}, c: {}, paris: { controlPlane: true } });
  const apply = (line, input) => fleet.cli(["apply", ...line.split(" ")], { input });
  const stored = (name) => fleet.client.resource(clusterControllers).get(name);
  const carriers = () =>
    fleet.client.resource(secrets, DEFAULT_NAMESPACE).list({ labelSelector: "clustercontroller.io/manifests" });
  const inParis = (line) => fleet.controlPlane("paris").kubectl(line.split(" "));

  test("what helm renders is applied, and its Secret stays out of the command", async () => {
    const chart = directory({
      "Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
      "templates/settings.yaml": configMap("{{ .Release.Name }}"),
      "templates/secret.yaml": secret("login"),
      "templates/off.yaml": "# nothing\n",
    });
    const input = await stdoutOf([inject("binaries").helm, "template", "web", chart], { env: { HOME: chart } });
    expect(await apply("root,paris -f - -n kube-public --name chart", input)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(
        /^paris, root: Succeeded.*\n {2}Created +Secret kube-public\/login\n {2}Created +ConfigMap kube-public\/web\n$/,
      ),
    });
    expect(atob(await inParis("get secret login -n kube-public -o jsonpath={.data.a}"))).toBe("hunter2");
    const command = await stored("chart");
    expect(JSON.stringify(command)).not.toMatch(/hunter2|aHVudGVyMg/);
  });

  test("apply --name applies again, whatever became of the first, but replaces nothing else", async () => {
    const again = (input, flags = "") => apply(`paris -f - --name ci${flags}`, input);
    expect(await again(secret("ci"), " --suspend")).toMatchObject({ code: 0 });
    const first = await stored("ci");
    const ofFirst = async () =>
      (await carriers()).filter(({ metadata }) => metadata.name === first.spec.manifestsFrom.secretKeyRef.name);
    expect(await ofFirst()).toMatchObject([{ metadata: { ownerReferences: [{ uid: first.metadata.uid }] } }]);
    expect(await again(secret("ci"), " --dry-run")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("ci-dry-run"),
    });
    expect(await again(configMap("Bad_Name"))).toMatchObject({ code: 1, stdout: expect.stringContaining("Bad_Name") });
    expect(await again(configMap("ci"))).toMatchObject({ code: 0, stdout: expect.stringContaining("Created") });
    await expect.poll(ofFirst).toEqual([]);
    await inParis("delete configmap ci");
    expect(await again(configMap("ci"))).toMatchObject({ code: 0, stdout: expect.stringContaining("Created") });

    await fleet.cli("run a GET / --name request".split(" "));
    expect(await apply("paris -f - --name request", secret("ci"))).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("it is not an apply"),
    });
    expect((await stored("request")).spec.url).toBe("/");
  });

  test("a Secret in a file does not hide why another object was refused", async () => {
    expect(await apply("paris -f -", `${secret("beside")}---\n${configMap("Bad_Name")}`)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("RFC 1123"),
    });
  });

  test("a password that run sends stays out of the command and of the output", async () => {
    const url = "/api/v1/namespaces/default/%73ecrets";
    const send = (name, ...words) =>
      fleet.cli(["run", "paris", ...words, "--name", name], { input: '{"stringData":{"a":"hunter3"}}' });
    const outputs = [
      await send("post", "POST", url, "--body", '{"metadata":{"name":"sent"},"stringData":{"a":"hunter2"}}'),
      await send("patch", "PATCH", `${url}/sent`, "--body-file", "-"),
    ];
    expect(outputs).toMatchObject([{ code: 0 }, { code: 0 }]);
    expect(atob(await inParis("get secret sent -o jsonpath={.data.a}"))).toBe("hunter3");
    expect(JSON.stringify([outputs, await stored("post"), await stored("patch")])).not.toMatch(/hunter|aHVudGVy/);
  });

  test("a body that would fill etcd's object travels in a Secret", async () => {
    const input = "<".repeat(261_950);
    const { code } = await fleet.cli("run a POST / --body-file - --wait-timeout 30s".split(" "), { input });
    expect(code).toBe(0);
    expect(fleet.shim("a").requests.map(({ body }) => body.length)).toEqual([input.length]);
  });

  test("a superseded write is no failure to retry, unless it is forced", async () => {
    const value = () => inParis("get configmap raced -o jsonpath={.data.a}");
    await apply("paris -f - --name old --suspend", configMap("raced", "old"));
    await apply("paris -f - --name new", configMap("raced", "new"));
    await fleet.client.resource(clusterControllers).patch("old", { spec: { suspend: false } });
    expect(await fleet.cli(["results", "old", "--wait"])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/^paris: Superseded\n.*by new/),
      stderr: expect.stringMatching(/^(?!.*retry).*old: 1 superseded\n/s),
    });
    expect(await fleet.cli(["retry", "old"])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/Passing over paris.*Nothing to retry/s),
    });
    expect(await value()).toBe("new");

    const forced = startCli(["retry", "old", "--force"], {
      kubeconfig: fleet.controlPlane().kubeconfig,
      terminal: true,
    });
    await forced.shows("overwrite what new wrote?");
    forced.type("y\n");
    expect(await forced.ended).toMatchObject({ code: 0 });
    expect(await value()).toBe("old");
    expect(await fleet.cli(["retry", "new", "--force"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("nothing to force: new does not run again in paris"),
    });
  });

  test("neither a mistyped selector nor a dry run replaces an apply of the same name", async () => {
    await apply("paris -f - --name kept --suspend", configMap("kept"));
    const { uid } = (await stored("kept")).metadata;
    for (const selector of ["*,!pariss", "stoer-*"]) {
      const { stderr } = await apply(`${selector} -f - --name kept`, configMap("kept"));
      expect(stderr).toContain("the earlier kept is left as it is");
    }
    const checked = await apply("paris -f - --name kept --dry-run", configMap("kept"));
    expect(checked).toMatchObject({ code: 0, stderr: expect.stringContaining("kept-dry-run: 1 succeeded") });
    expect((await stored("kept")).metadata.uid).toBe(uid);
  });

  test("a command whose carrier is gone says so when it is widened, and a placeholder never gets one", async () => {
    await apply("paris -f - --name spent", secret("spent"));
    const carrier = (await stored("spent")).spec.manifestsFrom.secretKeyRef.name;
    await expect.poll(() => fleet.kubectl(["get", "secrets", "-n", DEFAULT_NAMESPACE])).not.toContain(carrier);
    await fleet.client.resource(clusterControllers).patch("spent", { spec: { clusterSelector: "paris,root" } });
    expect(await fleet.cli(["results", "spent", "--wait"])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^(?!.*retry).*no longer kept; run or apply it anew/s),
    });
    const redacted = 'apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: {a: "(REDACTED)"}';
    expect(await apply("paris -f - --name redacted", redacted)).toMatchObject({ code: 2 });
    expect(await stored("redacted")).toBeUndefined();
  });

  test("an origin that is not the root is named", async () => {
    const { kubeconfig } = fleet.controlPlane("paris");
    expect(await apply(`* -f - -k ${kubeconfig}`, configMap("astray"))).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/origin is paris .*not the root/),
    });
    expect((await apply("paris -f -", configMap("astray"))).stderr).not.toContain("origin");
  });

  test("a conflict fails its object until it is forced, and a dry run changes nothing", async () => {
    await inParis("create configmap owned --from-literal a=0");
    const value = () => inParis("get configmap owned -o jsonpath={.data.a}");
    expect(await apply("paris -f -", configMap("owned"))).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/Failed +ConfigMap default\/owned\n.*conflict/),
      stderr: expect.stringMatching(/^(?!.*retry).*--force-conflicts/s),
    });
    expect(await apply("paris -f - --force-conflicts --dry-run", configMap("owned"))).toMatchObject({
      stdout: expect.stringContaining("Configured"),
      stderr: expect.stringContaining("dry run"),
    });
    expect(await value()).toBe("0");
    expect(await apply("paris -f - --force-conflicts", configMap("owned"))).toMatchObject({ code: 0 });
    expect(await value()).toBe("1");
  });

  test("an integer that JavaScript would round arrives whole", async () => {
    const template = "{spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}";
    const job = `apiVersion: batch/v1\nkind: Job\nmetadata: {name: long}\nspec: {activeDeadlineSeconds: 9007199254740993, template: ${template}}`;
    expect(await apply("paris -f -", job)).toMatchObject({ code: 0 });
    expect(await inParis("get job long -o jsonpath={.spec.activeDeadlineSeconds}")).toBe("9007199254740993");
  });

  test.each([
    ["paris -f -", `${configMap("a")}---\nkind: [`, 2, "stdin, line 6:"],
    ["paris -f -", "# nothing\n", 2, "no object in stdin"],
    ["paris -f a.yaml b.yaml", "", 2, "its own -f"],
    ["paris -f - -n staging", configMap("a, namespace: live"), 2, "names the namespace live"],
    ["paris -f - --pause 1m", configMap("a"), 2, "add --batch-size"],
    ["paris -f - --daemon-namespace absent", secret("a"), 1, "--daemon-namespace"],
  ])("apply %s creates nothing from bad input (%#)", async (line, input, code, cure) => {
    expect(await apply(`${line} --name bad`, input)).toMatchObject({ code, stderr: expect.stringContaining(cure) });
    expect(await stored("bad")).toBeUndefined();
  });

  test("apply asks on the terminal although stdin is its file", async () => {
    const file = join(directory({ "a.yaml": configMap("asked") }), "a.yaml");
    const line = [process.execPath, executable(), "apply", "root,paris", "-f", "-"].map(shellWord).join(" ");
    const { kubeconfig } = fleet.controlPlane();
    const running = startProgram(["sh", "-c", `cat ${shellWord(file)} | ${line}`], { kubeconfig, terminal: true });
    await running.shows(/ConfigMap asked.*Write to 2 clusters\?/s);
    running.type("y\n");
    expect(await running.ended).toMatchObject({ code: 0, output: expect.stringContaining("Created") });
  });

  test("run takes its body from a Secret", async () => {
    await fleet.kubectl(["create", "secret", "generic", "order", "-n", DEFAULT_NAMESPACE, "--from-literal=text=hello"]);
    expect(await fleet.cli("run a POST / --body-from order/text".split(" "))).toMatchObject({ code: 0 });
    expect(fleet.shim("a").requests).toMatchObject([{ body: "hello" }]);
  });

  test("following stops at a halt, and retry resumes it even with nothing to run again", async () => {
    const requests = () => ["a", "b", "c"].map((name) => fleet.shim(name).requests.length);
    fleet.shim("a").answer({ code: 429 });
    expect(await fleet.cli("run a,b,c POST / --batch-size 1 --name waves".split(" "))).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/halted in wave 1.*resume it: +clustercontroller retry waves/s),
    });
    expect(requests()).toEqual([1, 0, 0]);

    const release = fleet.shim("b").hold();
    const { kubeconfig } = fleet.controlPlane();
    const resumed = startProgram([process.execPath, executable(), "retry", "waves", "--state", "Expired"], {
      kubeconfig,
    });
    await resumed.shows(/Resuming the rollout.*wave 2 of 3; waiting for b/s);
    release();
    expect(await resumed.ended).toMatchObject({ output: expect.stringContaining("2 succeeded, 1 failed") });
    expect(requests()).toEqual([1, 1, 1]);
  });

  test("the flags for waves reach the spec, with a warning if the pauses outlast the deadline", async () => {
    const flags = "--batch-size 10% --max-failures 2 --pause 40m --wait-for-ready --suspend --name slow";
    expect((await apply(`a,b,c -f - ${flags}`, configMap("a"))).stderr).toContain("3 waves take 1h20m");
    const rollout = { batchSize: "10%", maxFailures: 2, pauseSeconds: 2400, waitForReady: true };
    expect((await stored("slow")).spec.rollout).toEqual(rollout);
  });
});
