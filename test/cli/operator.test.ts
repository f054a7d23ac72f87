import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { clusterControllers } from "../../src/api/cluster-controller.ts";
import { executable } from "../support/executable.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";
import { startCli, startProgram, startShell } from "./interactive.ts";

// The tests that stop or expel a daemon come last.
const fleet = sharedFleet({ eu: {}, paris: { parent: "eu", labels: { tier: "edge" } }, us: {} });

const start = (args, terminal = false) => startCli(args, { kubeconfig: fleet.controlPlane().kubeconfig, terminal });
const shell = (line) => startShell(line, { kubeconfig: fleet.controlPlane().kubeconfig });
const json = async (args) => JSON.parse((await fleet.cli([...args, "-o", "json"])).stdout);
const stored = (name) => fleet.client.resource(clusterControllers).get(name);
/** Reads are left out, since one may be sent again, and so reach a shim during a later test. */
const writes = () =>
  ["eu", "paris", "us"].map((name) => fleet.shim(name).requests.filter(({ method }) => method !== "GET").length);

describe("tree", () => {
  test("draws the fleet", async () => {
    const { code, stdout } = await fleet.cli(["tree"]);
    expect(code).toBe(0);
    expect(stdout).toMatch(/^root +Online.*\n├── eu +Online.*\n│ {3}└── paris +Online.*\n└── us +Online/m);
    expect(stdout).not.toContain("adopted");
  });

  test("previews a selector, and fails on a name that is no cluster", async () => {
    expect(await json(["tree", "root/eu/**"])).toMatchObject([{ name: "paris", path: "root/eu/paris" }]);
    expect(await fleet.cli(["tree", "us, rome"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("no cluster rome"),
    });
  });
});

describe("run", () => {
  test("groups equal results, and exits 1 if any cluster failed", async () => {
    fleet.shim("us").answer({ code: 503, body: "busy" });
    const { code, stdout, stderr } = await fleet.cli(["run", "root/**", "get", "/health"]);
    expect(stdout).toBe(
      'eu, paris: Succeeded (200 OK)\n  {\n    "ok": true\n  }\n\nus: Failed (503 Service Unavailable)\n  busy\n',
    );
    expect(stderr).toContain("2 succeeded, 1 failed");
    expect(code).toBe(1);
  });

  test("selects by label alone, and puts each flag in the spec", async () => {
    const flags =
      "--name flags --destination plc --content-type text/plain --timeout 5s --deadline 2m --when-offline skip --ttl 1h";
    const args = ["run", "-l", "tier=edge", "PUT", "/x?y=1", "--body-file", "-", ...flags.split(" ")];
    expect(await fleet.cli(args, { input: "é\n" })).toMatchObject({ code: 0 });
    expect(writes()).toEqual([0, 1, 0]);
    expect((await stored("flags")).spec).toEqual({
      clusterLabelSelector: { matchLabels: { tier: "edge" } },
      method: "PUT",
      url: "/x?y=1",
      body: "é\n",
      destination: "plc",
      contentType: "text/plain",
      timeoutSeconds: 5,
      deadlineSeconds: 120,
      whenOffline: "Skip",
      ttlSecondsAfterFinished: 3600,
    });
    expect(await fleet.cli(args, { input: "" })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("another --name"),
    });
  });

  test("fails when nothing matches", async () => {
    const { code, stdout, stderr } = await fleet.cli(["run", "asia/**", "GET", "/"]);
    expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
    expect(stderr).toMatch(/^error: .*match/m);
  });

  test("prints the results of a command that is deleted as soon as it completes", async () => {
    expect(await json(["run", "us", "GET", "/", "--ttl", "0"])).toMatchObject({ us: { state: "Succeeded" } });
  });

  test("lets no escape sequence in a body reach the terminal, and loses none in data", async () => {
    const body = "\x1b]0;owned\x07\x9b2J\rok";
    fleet.shim("us").answer({ body });
    const text = await fleet.cli(["run", "us", "GET", "/", "--name", "escapes"]);
    expect(text.stdout).toContain("owned");
    expect(text.stdout).toMatch(/^[\n -~]*$/);
    for (const format of ["json", "yaml"]) {
      const { stdout } = await fleet.cli(["results", "escapes", "-o", format]);
      expect(stdout).toMatch(/^[\n -~]*$/);
      expect(parse(stdout).us.body).toBe(body);
    }
  });

  test("says whom it waits for, and Ctrl-C leaves the command to be followed later", async () => {
    const release = fleet.shim("paris").hold();
    const running = start(["run", "us, paris", "GET", "/", "--name", "slow"]);
    await running.shows(/1\/2 done.*paris/);
    running.interrupt();
    expect(await running.ended).toMatchObject({ code: 130, output: expect.stringContaining("results slow --wait") });
    expect(await fleet.cli(["results", "slow"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("1 pending"),
    });
    release();
    expect(await fleet.cli(["results", "slow", "--wait"])).toMatchObject({ code: 0 });
  });

  test("stops following a command that is deleted", async () => {
    const release = fleet.shim("us").hold();
    const running = start(["run", "us", "GET", "/", "--name", "doomed"]);
    await running.shows("0/1 done");
    await fleet.client.resource(clusterControllers).delete("doomed");
    expect(await running.ended).toMatchObject({ code: 1, output: expect.stringContaining("was deleted") });
    release();
  });

  test("on a terminal asks before a write to several clusters, and then shows a bar", async () => {
    const args = ["run", "eu, eu/**", "POST", "/reboot", "--name", "reboot"];
    const declined = start(args, true);
    await declined.shows("Write to 2 clusters?");
    declined.type("\n");
    expect(await declined.ended).toMatchObject({ code: 1 });
    expect(await stored("reboot")).toBeUndefined();

    const release = fleet.shim("paris").hold();
    const accepted = start(args, true);
    await accepted.shows("[y/N]");
    accepted.type("y\n");
    await accepted.shows(/█+░+ 1\/2 done/);
    release();
    expect(await accepted.ended).toMatchObject({ code: 0, output: expect.stringContaining("eu, paris: Succeeded") });
  });

  test.each([
    ["run eu,us DELETE /x 2>&1 | cat", "Write to 2 clusters?"],
    ["run eu,us DELETE /x </dev/null >/dev/null 2>&1", /DELETE \/x.*on eu, us.*Write to 2 clusters\?/s],
    ["revoke us 2>&1 | cat", "Expel us"],
  ])("asks wherever the output goes: %s", async (line, question) => {
    const running = shell(`clustercontroller ${line}`);
    await Promise.race([running.shows("[y/N]"), running.ended]);
    expect(running.output()).toMatch(question);
    running.type("n\n");
    await running.ended;
    expect(writes()).toEqual([0, 0, 0]);
    expect((await fleet.cluster("us")).spec.revoked).toBeUndefined();
  });

  test("in the background it stops at its question, until it is brought forward", async () => {
    const words = [process.execPath, executable(), "run", "eu,us", "POST", "/"];
    const running = startProgram(
      ["bash", "-c", 'set -m; "$@" >/dev/null 2>&1 & wait; echo held; fg', "bash", ...words],
      {
        kubeconfig: fleet.controlPlane().kubeconfig,
        terminal: true,
      },
    );
    await running.shows(/Write to 2 clusters\?.*held/s);
    expect(writes()).toEqual([0, 0, 0]);
    running.type("y\n");
    expect(await running.ended).toMatchObject({ code: 0 });
    expect(writes()).toEqual([1, 0, 1]);
  });

  test("names the command that it is queued behind", async () => {
    const release = fleet.shim("us").hold();
    await fleet.cli(["run", "us", "POST", "/ahead", "--name", "ahead", "--no-wait"]);
    const running = start(["run", "us", "POST", "/behind", "--name", "behind"]);
    await running.shows("0/1 done; queued behind ahead");
    expect((await fleet.cli(["results", "behind"])).stdout).toMatch(/^us: Pending\n +queued behind ahead/);
    release();
    expect(await running.ended).toMatchObject({ code: 0 });
  });

  test("gives a script the name of its command, which goes after a week unless the script chose it", async () => {
    const { us } = await json(["run", "us", "GET", "/"]);
    expect(us.command).toMatch(/^run-/);
    expect((await stored(us.command)).spec.ttlSecondsAfterFinished).toBe(604_800);
    await json(["run", "us", "GET", "/", "--name", "kept"]);
    expect((await stored("kept")).spec.ttlSecondsAfterFinished).toBeUndefined();
  });

  test("fails a read that was cut, and points to get; a write's answer may be cut", async () => {
    fleet.shim("us").answer({ body: "x".repeat(400_000) });
    const failure = { code: 1, stderr: expect.stringContaining("clustercontroller get us jobs.batch -n shop") };
    const url = "/apis/batch/v1/namespaces/shop/jobs";
    expect(await fleet.cli(["run", "us", "GET", url, "--name", "cut"])).toMatchObject(failure);
    expect(await fleet.cli(["results", "cut", "-o", "json"])).toMatchObject(failure);
    expect(await fleet.cli(["run", "us", "POST", url])).toMatchObject({ code: 0 });
  });
});

test("results has every result, those in ResultSlices too", async () => {
  for (const name of ["eu", "paris", "us"]) fleet.shim(name).answer({ body: name[0].repeat(200_000) });
  expect((await fleet.cli(["run", "root/**", "GET", "/", "--name", "large", "--no-wait"])).stdout).toBe("large\n");
  const results = await json(["results", "ccs/large", "--wait"]);
  expect((await stored("large")).status.run.slices).toBeGreaterThan(0);
  expect(Object.entries(results).map(([name, { body }]) => [name, body[0]])).toEqual([
    ["eu", "e"],
    ["paris", "p"],
    ["us", "u"],
  ]);
  expect(await fleet.cli(["results", "absent"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no command named"),
  });
});

test("retry runs a write again only where it failed", async () => {
  fleet.shim("us").answer({ code: 429 });
  await fleet.cli(["run", "eu, us", "POST", "/", "--name", "flaky"]);
  expect(Object.keys(await json(["results", "flaky", "--state", "failed"]))).toEqual(["us"]);
  fleet.shim("us").answer({ code: 201 });
  expect(await json(["retry", "flaky"])).toMatchObject({ eu: { code: 200 }, us: { code: 201 } });
  expect(await fleet.cli(["retry", "flaky"])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("Nothing to retry"),
  });
  expect(writes()).toEqual([1, 0, 2]);
});

test("retry is not suggested where it cannot help, and says so itself", async () => {
  fleet.shim("us").answer({ code: 415 });
  const { code, stderr } = await fleet.cli(["run", "us, rome", "POST", "/", "--name", "futile"]);
  expect(code).toBe(1);
  expect(stderr).not.toContain("retry");
  expect(stderr).toMatch(/rome: there is no such cluster.*us: .*--content-type/s);
  expect(await fleet.cli(["retry", "futile"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("the same way"),
  });
  expect(writes()).toEqual([0, 0, 1]);
  await fleet.cli(["retry", "futile", "--state", "Failed"]);
  expect(writes()).toEqual([0, 0, 2]);
});

describe("token", () => {
  test("leaves its file to its owner alone", async () => {
    const file = join(scratchDir("token"), "token");
    const { output } = await shell(`umask 022; clustercontroller token create > ${file}`).ended;
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(readFileSync(file, "utf8")).toMatch(/^cc1\./);
    expect(output).toContain("--join-token-file");
  });

  test("is printed alone, listed without its secret, and deleted", async () => {
    const flags = "--ttl 0 --uses 3 --label a=b,c=d --label e= --cluster store-* --parent eu";
    const { stdout, stderr } = await fleet.cli(["token", "create", ...flags.split(" ")]);
    expect(stdout).toMatch(/^cc1\.\S+\n$/);
    expect(stderr).toContain(fleet.daemon("eu").address);
    const [, id] = stdout.split(".");
    expect(await json(["token", "list"])).toContainEqual({
      id,
      state: "Valid",
      uses: 3,
      used: 0,
      labels: { a: "b", c: "d", e: "" },
      cluster: "store-*",
      parent: "eu",
    });
    const listed = (await fleet.cli(["token", "list"])).stdout;
    expect(listed).toMatch(new RegExp(`${id} +Valid +0/3 +never`));
    expect(listed).toMatch(/Spent +2\/2 +in 23h/);
    expect(await fleet.cli(["token", "delete", stdout])).toMatchObject({ code: 0 });
    expect(await fleet.cli(["token", "delete", id])).toMatchObject({ code: 1 });
  });

  test.each([
    [["--parent", "rome"], 2, "no cluster"],
    [["--parent", "us"], 2, "--tunnel-listen"],
    [["--replace", "rome"], 2, "no cluster"],
    [["--namespace", "default"], 1, "no root daemon"],
  ])("is not made with %j", async (flags, code, cure) => {
    expect(await fleet.cli(["token", "create", ...flags])).toMatchObject({
      code,
      stdout: "",
      stderr: expect.stringContaining(cure),
    });
  });
});

describe("with a cluster offline", () => {
  beforeAll(async () => {
    await fleet.daemon("us").stop();
    await fleet.untilPhase("Offline", "us");
  });

  test("whoever stops waiting gets every selected cluster, the pending ones as such", async () => {
    const both = { eu: { state: "Succeeded" }, us: { state: "Pending", command: "partial" } };
    const running = start(["run", "eu, us", "POST", "/", "--name", "partial"]);
    await running.shows("1/2 done");
    running.interrupt();
    expect(await running.ended).toMatchObject({
      code: 130,
      output: expect.stringMatching(/eu: Succeeded.*us: Pending/s),
    });
    expect(await json(["results", "partial"])).toMatchObject(both);
    expect(await json(["results", "partial", "--wait-timeout", "1s"])).toMatchObject(both);
    expect(Object.keys(await json(["results", "partial", "--state", "pending"]))).toEqual(["us"]);
  });

  test("a command that skipped every cluster ran nowhere", async () => {
    expect(await fleet.cli(["run", "us", "GET", "/", "--when-offline", "Skip"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("ran nowhere"),
    });
  });
});

test("tree says since when a cluster is offline, and revoke expels it", async () => {
  expect((await fleet.cli(["tree"])).stdout).toMatch(/us +Offline .*offline for \d+s: \w/);
  expect(await fleet.cli(["revoke", "us"])).toMatchObject({ code: 0, stdout: "us revoked\n" });
  expect((await fleet.cluster("us")).status.phase).toBe("Revoked");
});

test("run says so while no daemon picks the command up, and finishes once one does", async () => {
  await fleet.daemon("root").stop();
  const running = start(["run", "root", "GET", "/version"]);
  await running.shows("No daemon has picked up");
  const { code, stdout } = await fleet.cli(["run", "e*", "GET", "/version", "--wait-timeout", "1s", "-o", "json"]);
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({ eu: { state: "Pending" } });
  await fleet.daemon("root").start();
  expect(await running.ended).toMatchObject({ code: 0, output: expect.stringContaining("gitVersion") });
});
