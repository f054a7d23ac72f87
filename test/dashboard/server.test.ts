import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startDashboard } from "../support/dashboard.ts";
import { eventually } from "../support/eventually.ts";
import { writeKubeconfig } from "../support/fault-proxy.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";

const PATHS = ["/", "/dashboard.js", "/dashboard.css", "/api/tree", "/api/commands", "/api/sharing"];

const fleet = sharedFleet({ root: { flags: ["--modules=commands"], shim: true } });
let dashboard;

beforeAll(async () => {
  dashboard = await startDashboard(fleet.controlPlane().kubeconfig);
});
afterAll(() => dashboard?.close());

async function ask(path: string, options = {}, { url, cookie } = dashboard) {
  // A browser names the cookie after the port that it sees.
  const sent = { cookie: `${cookie}; ${cookie.replace(/-\d+=/, "-9000=")}`, ...options.headers };
  const [response] = await once(request(url, { path, ...options, headers: sent }).end(), "response");
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

test("it listens on loopback, and its page may load nothing from elsewhere", async () => {
  expect(dashboard.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[-\w]{43}$/);
  const { headers, body } = await ask("/");
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/);
  expect(body).not.toContain("//");
});

test.for([
  [200, "/api/tree", { headers: { host: "localhost:9000" } }],
  [200, "/", { headers: { "sec-fetch-site": "cross-site" } }],
  [403, "/api/tree", { headers: { host: "example.com" } }],
  [403, "/", { headers: { host: "localhost.example.com" } }],
  [403, "/events", { headers: { host: "127.0.0.1.example.com:80" } }],
  [403, "/api/tree", { headers: { "sec-fetch-site": "same-site" } }],
  [403, "http://example.com/api/tree", {}],
  [405, "/api/commands", { method: "POST" }],
  [404, "/api/v1/secrets", {}],
  [404, "/../package.json", {}],
  [404, "/api/results?name=../clusters/root", {}],
] as const)("it answers %i to %s with %j", async ([status, path, options]) => {
  expect(await ask(path, options)).toMatchObject({ status });
});

test("the printed token is traded for a cookie, and nothing else is", async () => {
  const { port, search, searchParams } = new URL(dashboard.url);
  const token = searchParams.get("token");
  expect(await ask(`/${search}`, { headers: { cookie: "" } })).toMatchObject({
    status: 303,
    headers: { location: "/", "set-cookie": [`clustercontroller-${port}=${token}; Path=/; HttpOnly; SameSite=Strict`] },
  });
  for (const wrong of ["", "é", token.slice(1)]) {
    expect((await ask(`/?token=${encodeURIComponent(wrong)}`)).headers).not.toHaveProperty("set-cookie");
  }
});

test.for(["/events", "/api/tree", "/api/commands", "/api/results?name=a", "/api/sharing"])(
  "%s needs that cookie, and says how to get it",
  async (path) => {
    for (const cookie of ["", `${dashboard.cookie}x`, dashboard.cookie.replace(/-\d+=/, "-1=")]) {
      expect(await ask(path, { headers: { cookie } })).toMatchObject({
        status: 401,
        body: expect.stringContaining("with its token"),
      });
    }
  },
);

test("no answer holds the credentials, or the body of a command", async () => {
  await fleet.command({ clusterSelector: "root", method: "POST", url: "/a", body: "swordfish" }, { name: "secret" });
  await eventually(async () => expect((await ask("/api/commands")).body).toContain('"phase":"Succeeded"'));
  for (const path of [...PATHS, "/api/results?name=secret"]) {
    const answer = await ask(path);
    expect(answer.status).toBe(200);
    for (const hidden of [fleet.controlPlane().token, "swordfish"])
      expect(JSON.stringify(answer)).not.toContain(hidden);
  }
});

test("it has the user's rights and no more", async () => {
  const { connection } = fleet.client;
  await fleet.kubectl(["create", "serviceaccount", "guest"]);
  await fleet.kubectl(["create", "clusterrole", "guest", "--verb=list,watch", "--resource=ccl"]);
  await fleet.kubectl([
    "create",
    "clusterrolebinding",
    "guest",
    "--clusterrole=guest",
    "--serviceaccount=default:guest",
  ]);
  const token = (await fleet.kubectl(["create", "token", "guest"])).trim();
  const cluster = { server: connection.server, "certificate-authority": fleet.controlPlane().caFile };
  const guest = await eventually(() => startDashboard(writeKubeconfig(cluster, { token })));
  onTestFinished(async () => void (await guest.close()));

  const json = async (path) => JSON.parse((await ask(path, {}, guest)).body);
  await expect.poll(() => json("/api/tree")).toMatchObject({ tops: [{ name: "root" }] });
  await expect
    .poll(() => json("/api/commands"))
    .toMatchObject({ total: 0, problem: expect.stringContaining("may not") });
  expect(await ask("/api/results?name=secret", {}, guest)).toMatchObject({ status: 403 });
});

test("a dry run, and a request to a shim, say so", async () => {
  const spec = { clusterSelector: "nobody", method: "POST", url: "/a" } as const;
  await fleet.submit({ ...spec, dryRun: true }, { name: "dry" });
  await fleet.submit({ ...spec, destination: "till" }, { name: "shimmed" });
  await expect
    .poll(async () => JSON.parse((await ask("/api/commands")).body).commands.map(({ request }) => request))
    .toEqual(expect.arrayContaining(["dry run: POST /a", "POST /a at till"]));
});

test("what a failing credential plugin prints does not reach the page", async () => {
  const { server, caFile, token } = fleet.controlPlane();
  const script = join(scratchDir("plugin"), "plugin.sh");
  writeFileSync(script, `echo '${JSON.stringify({ status: { token, expirationTimestamp: "2020-01-01T00:00:00Z" } })}'`);
  const user = { exec: { apiVersion: "client.authentication.k8s.io/v1", command: "sh", args: [script] } };
  const own = await startDashboard(writeKubeconfig({ server, "certificate-authority": caFile }, user));
  onTestFinished(async () => void (await own.close()));
  writeFileSync(script, "echo swordfish >&2; exit 1");

  const reason = "the kubeconfig's credential plugin failed; run kubectl to see why";
  await expect.poll(async () => (await ask("/api/results?name=secret", {}, own)).body).toBe(reason);
  const [events] = await once(request(own.url, { path: "/events", headers: { cookie: own.cookie } }).end(), "response");
  let pulses = "";
  for await (const chunk of events) {
    pulses += chunk;
    if (pulses.includes(reason) || pulses.includes("swordfish")) break;
  }
  expect(pulses).toContain(reason);
  expect(pulses).not.toContain("swordfish");
});

test("a port that is taken or wrong is named, and Ctrl-C ends it cleanly", async () => {
  const taken = await fleet.cli(["dashboard", `--port=${new URL(dashboard.url).port}`]);
  expect(taken).toMatchObject({ code: 1, stderr: expect.stringContaining("choose another --port") });
  expect(await fleet.cli(["dashboard", "--port=70000"])).toMatchObject({ code: 2 });
  expect(await dashboard.close()).toMatchObject({ code: 0 });
});
