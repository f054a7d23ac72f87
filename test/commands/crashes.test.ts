import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { clusterControllers, RUN_ANNOTATION } from "../../src/api/cluster-controller.ts";
import { findCondition } from "../../src/api/meta.ts";
import { resultSlices } from "../../src/api/result.ts";
import { ledgerFormat } from "../../src/commands/executor/ledger.ts";
import { noticesFormat } from "../../src/identity/stored-notices.ts";
import { decodeDocument, encodeDocument } from "../../src/state/document.ts";
import { Command } from "../support/command.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";

const stateDir = scratchDir("state");
const fleet = sharedFleet({ paris: { stateDir }, lyon: {}, away: {} });

const post = (clusterSelector, url, more = {}) => ({ clusterSelector, method: "POST" as const, url, ...more });
const urlsAt = (name) => fleet.shim(name).requests.map(({ url }) => url);
const untilAsked = (name, ...urls) => expect.poll(() => urlsAt(name)).toEqual(urls);
const statesOf = ({ results }) => Object.fromEntries(Object.keys(results).map((name) => [name, results[name].state]));
const reasonOf = async (command) => findCondition((await command.get()).status?.conditions, "Succeeded")?.reason;
const untilReason = (command, reason) => expect.poll(() => reasonOf(command)).toBe(reason);
const commands = () => fleet.client.resource(clusterControllers);

async function retry(name, ...flags) {
  const { code } = await fleet.cli(["retry", name, ...flags]);
  return { code, ...(await new Command(fleet.client, name).get()) };
}

async function switchOff(name) {
  await fleet.daemon(name).stop();
  await fleet.untilPhase("Offline", name);
}

const ledgerFiles = () => readdirSync(stateDir).filter((name) => /^ledger-.*\.json$/.test(name));
const outcomeIn = (file) => decodeDocument(ledgerFormat, readFileSync(join(stateDir, file), "utf8"), file).outcome;

/** A write whose result is in the ledger of paris, and which the root does not have, since the root is dead. */
async function runUnheard(url) {
  const known = ledgerFiles();
  const release = fleet.shim("paris").hold();
  const command = await fleet.submit(post("paris", url));
  await untilAsked("paris", url);
  const [file] = ledgerFiles().filter((name) => !known.includes(name));
  await fleet.daemon("root").stop("SIGKILL");
  release();
  // The log would not do: a daemon answers a write before it has stored the result.
  await expect.poll(() => outcomeIn(file)).toBeDefined();
  return { command, file };
}

describe("a member", () => {
  test("killed in a write answers Unknown, and repeats it only for a retry that names that state", async () => {
    const release = fleet.shim("paris").hold();
    const command = await fleet.submit(post("paris", "/cut"));
    const next = await fleet.submit(post("paris", "/next"));
    await untilAsked("paris", "/cut");
    await fleet.daemon("paris").stop("SIGKILL");
    release();
    await fleet.daemon("paris").start();
    await next.complete();
    expect(statesOf(await command.complete())).toEqual({ paris: "Unknown" });
    expect(statesOf(await retry(command.name))).toEqual({ paris: "Unknown" });
    expect(urlsAt("paris")).toEqual(["/cut", "/next"]);

    expect(await retry(command.name, "--state=Unknown")).toMatchObject({ code: 0, status: { succeeded: 1 } });
    expect(urlsAt("paris")).toEqual(["/cut", "/next", "/cut"]);
  });

  test("that loses power with the root answers from its ledger", async () => {
    fleet.shim("paris").answer({ code: 201, body: "the first answer" });
    const { command } = await runUnheard("/once");
    await fleet.daemon("paris").stop("SIGKILL");
    await fleet.daemon("root").start();
    await fleet.daemon("paris").start();
    expect((await command.complete()).results.paris).toMatchObject({ code: 201, body: "the first answer" });
    expect(urlsAt("paris")).toEqual(["/once"]);
  });

  test("with a torn ledger entry says so, answers Unknown and leaves the file", async () => {
    const { command, file } = await runUnheard("/torn");
    await fleet.daemon("paris").stop("SIGKILL");
    writeFileSync(join(stateDir, file), '{"vers');
    await fleet.daemon("root").start();
    await fleet.daemon("paris").start();
    expect(statesOf(await command.complete())).toEqual({ paris: "Unknown" });
    expect(urlsAt("paris")).toEqual(["/torn"]);
    expect(fleet.daemon("paris").logs()).toContain(`${file} is corrupt`);
    expect(readFileSync(join(stateDir, file), "utf8")).toBe('{"vers');
  });

  test("with a torn identity, neighbours or notices file exits 1, names it and leaves it", async () => {
    const paris = fleet.daemon("paris");
    await paris.stop();
    writeFileSync(join(stateDir, "notices-0.json"), encodeDocument(noticesFormat, []));
    for (const name of ["identity", "neighbours", "notices-0"]) {
      const path = join(stateDir, `${name}.json`);
      const whole = readFileSync(path, "utf8");
      writeFileSync(path, whole.slice(0, -9));
      paris.spawn();
      expect(await paris.exited).toMatchObject({ code: 1 });
      expect(paris.logs()).toContain(`${path} is corrupt`);
      expect(readFileSync(path, "utf8")).toBe(whole.slice(0, -9));
      writeFileSync(path, whole);
    }
    await paris.start();
  });

  test("with no room for its state or its log refuses writes unrun, serves reads, and takes a retry", async () => {
    const limitFiles = (bytes) => execFileSync("prlimit", [`--pid=${fleet.daemon("paris").pid}`, `--fsize=${bytes}:`]);
    limitFiles(0);
    const refused = await fleet.command(post("paris, lyon", "/write"));
    expect(refused.results.paris).toMatchObject({ state: "Failed", message: expect.stringMatching(/^not run.*EFBIG/) });
    expect(statesOf(await fleet.command({ clusterSelector: "paris", url: "/read" }))).toEqual({ paris: "Succeeded" });
    expect(urlsAt("paris")).toEqual(["/read"]);

    limitFiles("unlimited");
    expect(await retry(refused.metadata.name)).toMatchObject({ code: 0, status: { succeeded: 2 } });
    expect([urlsAt("paris"), urlsAt("lyon")]).toEqual([["/read", "/write"], ["/write"]]);
    expect(fleet.daemon("paris").records().at(-1)).toMatchObject({ msg: "answered a write", state: "Succeeded" });
  });

  test("whose API is down when writes arrive runs them, once and in order, when it is back", async () => {
    const proxy = await startFaultProxy(fleet.controlPlane());
    onTestFinished(() => proxy.close());
    await fleet.start({ nice: { kubeconfig: proxy.kubeconfig, flags: ["--namespace=nice", "--modules=none"] } });
    const url = "/api/v1/namespaces/nice/configmaps";
    proxy.inject("reset", { times: Number.POSITIVE_INFINITY });
    const made = await fleet.submit(post("nice", url, { body: '{"metadata":{"name":"a"}}' }));
    const deleted = await fleet.submit(post("nice", `${url}/a`, { method: "DELETE" }));
    await expect.poll(() => fleet.daemon("nice").logs()).toContain("it will be granted again");
    proxy.heal();
    expect((await made.complete()).results.nice?.code).toBe(201);
    expect((await deleted.complete()).results.nice?.code).toBe(200);
    const writes = proxy.requests.filter((request) => request.url.startsWith(url) && request.method !== "GET");
    expect(writes.map(({ method }) => method)).toEqual(["POST", "DELETE"]);
    await fleet.daemon("nice").stop();
  });
});

describe("the root", () => {
  test("runs writes made while it was dead in order, after older ones, and skips no healthy cluster", async () => {
    await runUnheard("/first");
    const names = ["m", "z", "b", "y", "a", "k", "c", "x", "d", "w"];
    const later: Command[] = [];
    for (const name of names)
      later.push(await fleet.submit(post("paris", `/${name}`, { whenOffline: "Skip" }), { name }));
    await fleet.daemon("root").start();
    for (const command of later) await command.complete();
    expect(urlsAt("paris")).toEqual(["/first", ...names.map((name) => `/${name}`)]);
  });

  test.for(["runs on", "is killed"])("that %s tells Unknown from Expired at the deadline", async (fate) => {
    await switchOff("away");
    const release = fleet.shim("paris").hold();
    const command = await fleet.submit(post("paris, lyon, away", "/late", { deadlineSeconds: 600 }));
    await expect.poll(async () => statesOf(await command.get())).toEqual({ lyon: "Succeeded" });
    await untilAsked("paris", "/late");
    if (fate === "is killed") await fleet.daemon("root").stop("SIGKILL");
    await command.edit({ deadlineSeconds: 1 });
    if (fate === "is killed") await fleet.daemon("root").start();
    expect(statesOf(await command.complete())).toEqual({ lyon: "Succeeded", paris: "Unknown", away: "Expired" });
    release();
    await fleet.daemon("away").start();
    await fleet.command(post("away", "/after"));
    expect(urlsAt("away")).toEqual(["/after"]);

    // The ledger knows by now that it succeeded, so even this retry does not repeat it.
    await command.edit({ deadlineSeconds: 600 });
    await command.complete();
    expect((await retry(command.name, "--state=Unknown,Expired")).status?.succeeded).toBe(3);
    expect(["paris", "lyon", "away"].map(urlsAt)).toEqual([["/late"], ["/late"], ["/after", "/late"]]);
  });

  test("repeats nothing when `kubectl replace` has dropped the record while it was dead", async () => {
    const { command } = await runUnheard("/replaced");
    await replace(command);
    expect((await command.get()).metadata.annotations?.[RUN_ANNOTATION]).toBeUndefined();
    await fleet.daemon("root").start();
    expect(statesOf(await command.complete())).toEqual({ paris: "Succeeded" });
    expect(urlsAt("paris")).toEqual(["/replaced"]);
  });
});

async function replace(command, changes = {}) {
  const { apiVersion, kind } = clusterControllers;
  const spec = { ...(await command.get()).spec, ...changes };
  const input = JSON.stringify({ apiVersion, kind, metadata: { name: command.name }, spec });
  // It reads the version and then writes, so a status write in between makes it fail.
  await expect.poll(() => fleet.kubectl(["replace", "-f", "-"], { input })).toContain("replaced");
}

describe("a command", () => {
  test("that is replaced, running or finished, runs only where it has not", async () => {
    const release = fleet.shim("paris").hold();
    const command = await fleet.submit(post("paris", "/kept"));
    await untilAsked("paris", "/kept");
    await replace(command);
    await expect.poll(async () => (await command.get()).metadata.annotations?.[RUN_ANNOTATION]).toBeDefined();
    release();
    await command.complete();
    await replace(command, { clusterSelector: "paris, lyon" });
    expect((await command.complete()).status?.succeeded).toBe(2);
    expect([urlsAt("paris"), urlsAt("lyon")]).toEqual([["/kept"], ["/kept"]]);
  });

  test("that is copied with its record is new under another name, and a restore under its own", async () => {
    const { metadata, spec, status } = await fleet.command(post("paris", "/copied"));
    const copyAs = async (name) => {
      await commands().create({ metadata: { name, annotations: metadata.annotations }, spec });
      return (await new Command(fleet.client, name).complete()).status;
    };
    await commands().delete(metadata.name);
    expect(await copyAs(metadata.name)).toMatchObject({ succeeded: 1, run: { id: status?.run?.id } });
    expect(urlsAt("paris")).toEqual(["/copied"]);
    expect((await copyAs("copy"))?.run?.id).not.toBe(status?.run?.id);
    expect(urlsAt("paris")).toEqual(["/copied", "/copied"]);
  });

  test("that is suspended, deleted or skipped holds no place, and runs only if resumed or retried", async () => {
    await switchOff("away");
    const suspended = await fleet.submit(post("away", "/suspended"));
    const deleted = await fleet.submit(post("away", "/deleted"));
    const skipped = await fleet.command(post("away", "/skipped", { whenOffline: "Skip" }));
    expect(skipped.status).toMatchObject({ phase: "Failed", skipped: 1 });
    expect(findCondition(skipped.status?.conditions, "Succeeded")?.reason).toBe("RanNowhere");
    const last = await fleet.submit(post("away", "/last"));
    await deleted.delete();
    await suspended.edit({ suspend: true });
    await untilReason(suspended, "Suspended");
    await fleet.daemon("root").restart("SIGKILL");
    await fleet.daemon("away").start();
    await last.complete();
    expect(urlsAt("away")).toEqual(["/last"]);

    await suspended.edit({ suspend: false });
    await suspended.complete();
    await retry(skipped.metadata.name);
    expect(urlsAt("away")).toEqual(["/last", "/suspended", "/skipped"]);
  });

  test("with a TTL is deleted once it is complete, and not before", async () => {
    const waiting = await fleet.submit(post("paris", "/waiting", { ttlSecondsAfterFinished: 0, suspend: true }));
    await untilReason(waiting, "Suspended");
    const lasting = await fleet.command(post("paris", "/lasting", { ttlSecondsAfterFinished: 3600 }));
    const brief = await fleet.submit(post("paris", "/brief", { ttlSecondsAfterFinished: 0 }));
    await expect.poll(() => commands().get(brief.name)).toBeUndefined();
    for (const name of [waiting.name, lasting.metadata.name]) expect(await commands().get(name)).toBeDefined();
    expect(urlsAt("paris")).toEqual(["/lasting", "/brief"]);
  });

  test("whose failures are in ResultSlices is retried just there, by a root that has restarted", async () => {
    const large = (name, code) => fleet.shim(name).answer({ code, body: name.padEnd(240_000, ".") });
    large("paris", 429);
    large("lyon", 429);
    large("away", 200);
    const first = await fleet.command(post("paris, lyon, away", "/large"));
    expect(Object.keys(first.status?.results ?? {})).toHaveLength(1);
    await fleet.daemon("root").restart("SIGKILL");
    large("paris", 200);
    large("lyon", 200);
    expect(await retry(first.metadata.name, "-o", "json")).toMatchObject({ code: 0, status: { succeeded: 3 } });
    expect(["paris", "lyon", "away"].map((name) => urlsAt(name).length)).toEqual([2, 2, 1]);
    const groups = (await fleet.client.resource(resultSlices).list()).flatMap((slice) => slice.groups);
    const stored = groups.flatMap(({ clusters, result }) => clusters.map((name) => `${name} ${result.code}`));
    expect(stored.sort()).toEqual(["away 200", "lyon 200", "paris 200"]);
  });
});
