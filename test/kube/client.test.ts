import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { type AddressInfo, connect, createServer, type Server } from "node:net";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream";
import type { TLSSocket } from "node:tls";
import { describe, expect, onTestFinished } from "vitest";
import { configMaps, namespaces } from "../../src/api/core.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { inClusterConnection, loadKubeconfig } from "../../src/kube/credentials.ts";
import { isConflict, isNotFound, isTransient } from "../../src/kube/errors.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import type { TestControlPlane } from "../support/control-planes.ts";
import { startFaultProxy, writeKubeconfig } from "../support/fault-proxy.ts";
import { scratchDir } from "../support/scratch.ts";
import { test } from "./fixtures.ts";

const GET = { method: "GET", path: "/api/v1/namespaces/kube-system" };
const named = (name: string) => ({ metadata: { name } });

describe("requests", () => {
  test("share one connection", async ({ client, proxy }) => {
    for (let i = 0; i < 5; i++) await client.json(GET);
    expect(new Set(proxy.requests.map((request) => request.clientPort)).size).toBe(1);
  });

  test("go under the server URL's path, with their own path unchanged", async ({ plane }) => {
    const proxy = await startFaultProxy(plane, { prefix: "/k8s/c-1" });
    onTestFinished(() => proxy.close());
    const client = clientOf(writeKubeconfig({ server: `${proxy.url}/` }, { token: plane.token }));
    expect((await client.request({ method: "GET", path: "/version?a=%2f&b=../c" })).status).toBe(200);
    expect(proxy.requests[0]?.url).toBe("/k8s/c-1/version?a=%2f&b=../c");
  });

  test("do not follow a redirect", async ({ client, proxy }) => {
    proxy.inject({ status: 302, headers: { location: `${proxy.url}/version` } });
    expect((await client.request(GET)).status).toBe(302);
    expect(proxy.requests).toHaveLength(1);
  });

  test("wait out a 429, writes too", async ({ client, proxy, namespace }) => {
    proxy.inject({ status: 429, headers: { "retry-after": "1" } });
    await client.resource(configMaps, namespace).create(named("a"));
    expect(proxy.requests).toHaveLength(2);
  });

  test("give up on a 429 whose wait would pass the deadline", async ({ client, proxy }) => {
    proxy.inject({ status: 429, headers: { "retry-after": "3600" } });
    const error = await client.json(GET).catch((error) => error);
    expect(error).toMatchObject({ status: 429, retryAfterMs: 3_600_000 });
    expect(isTransient(error)).toBe(true);
  });

  test("stop after ten attempts", async ({ client, proxy }) => {
    proxy.inject({ status: 429, headers: { "retry-after": "0" } }, { times: 100 });
    expect((await client.request(GET)).status).toBe(429);
    expect(proxy.requests).toHaveLength(10);
  });

  test("repeat a GET that met a dead kept-alive socket, but not one reset on a new socket", async ({
    client,
    proxy,
  }) => {
    await client.json(GET);
    proxy.inject("reset", { times: 2 });
    await expect(client.json(GET)).rejects.toMatchObject({ name: "TransportError" });
    expect(proxy.requests).toHaveLength(3);
  });

  test("never repeat a write whose answer was lost", async ({ client, proxy, namespace, maps }) => {
    await client.json(GET);
    proxy.inject("lose-answer");
    await expect(client.resource(configMaps, namespace).create(named("a"))).rejects.toMatchObject({ maybeSent: true });
    expect(proxy.requests.filter((request) => request.method === "POST")).toHaveLength(1);
    expect(await maps.get("a")).toBeDefined();
  });

  test.for(["hang", "stall-body"] as const)("time out on a %s", async (fault, { client, proxy }) => {
    proxy.inject(fault);
    await expect(client.request({ ...GET, timeoutMs: 200 })).rejects.toMatchObject({ timedOut: true });
    expect((await client.request(GET)).status).toBe(200);
  });

  test("end when their client closes, and another client of the connection goes on", async ({ client, proxy }) => {
    const other = new KubeClient(client.connection);
    proxy.inject("hang");
    const hung = client.request(GET);
    await expect.poll(() => proxy.requests.length).toBe(1);
    client.close();
    await expect(hung).rejects.toMatchObject({ timedOut: false, maybeSent: true });
    await expect(client.request(GET)).rejects.toMatchObject({ maybeSent: false });
    expect((await other.request(GET)).status).toBe(200);
    other.close();
  });

  test("stream until the client's signal aborts", async ({ direct }) => {
    const controller = new AbortController();
    const client = new KubeClient(direct.connection, { signal: controller.signal });
    const stream = await client.open({ method: "GET", path: "/api/v1/namespaces?watch=true&resourceVersion=0" });
    await once(stream, "data");
    controller.abort();
    await expect(stream.toArray()).rejects.toThrow();
  });
});

describe("objects", () => {
  test("are created, changed by compare-and-swap, patched and deleted", async ({ maps }) => {
    const first = await maps.create({ ...named("a"), data: { n: "1" } });
    expect(await maps.create(named("a")).catch(isConflict)).toBe(true);
    await maps.update({ ...first, data: { n: "2" } });
    expect(await maps.update({ ...first, data: { n: "3" } }).catch(isConflict)).toBe(true);
    await maps.patch("a", { data: { merged: "yes" } });
    await maps.patch("a", [{ op: "add", path: "/data/added", value: "yes" }]);
    expect((await maps.get("a"))?.data).toEqual({ n: "2", merged: "yes", added: "yes" });

    expect(await maps.delete("a", { uid: "another" }).catch(isConflict)).toBe(true);
    expect(await maps.delete("a", { uid: first.metadata.uid })).toBe(true);
    expect(await maps.delete("a")).toBe(false);
    expect(await maps.get("a")).toBeUndefined();
    expect(await maps.patch("a", {}).catch(isNotFound)).toBe(true);
  });

  test("are applied over another manager's fields", async ({ maps, plane, namespace }) => {
    await plane.kubectl(["create", "configmap", "a", "-n", namespace, "--from-literal=x=theirs", "--from-literal=y=1"]);
    expect((await maps.apply({ ...named("a"), data: { x: "ours" } })).data).toEqual({ x: "ours", y: "1" });
  });

  test("have their status written apart", async ({ direct, namespace }) => {
    const objects = direct.resource(namespaces);
    const status = { conditions: [{ type: "Tested", status: "True" }] };
    const current = { ...named(namespace), ...(await objects.get(namespace)), status };
    expect(await objects.update(current)).not.toMatchObject({ status });
    expect(await objects.updateStatus({ ...current, ...named(namespace) })).toMatchObject({ status });
  });

  test("are listed in pages, and deleted by label", async ({ maps }) => {
    for (const name of ["a", "b", "c"]) await maps.create({ metadata: { name, labels: { name } } });
    const pages = [];
    for await (const { items } of maps.pages({ limit: 2 })) pages.push(items.map((item) => item.metadata.name));
    expect(pages).toEqual([["a", "b"], ["c"]]);
    await maps.deleteAll({ labelSelector: "name in (a, c)" });
    expect(await maps.list()).toMatchObject([{ kind: "ConfigMap", ...named("b") }]);
  });

  test("are safe from a name or selector that would mean something else", async ({ maps }) => {
    await maps.create(named("a"));
    for (const name of ["", ".", "..", "a/status"])
      await expect(maps.delete(name)).rejects.toThrow("cannot be the name");
    await expect(maps.deleteAll({ labelSelector: " " })).rejects.toThrow("empty selector");
    expect(await maps.delete("a?x=1")).toBe(false);
    expect(await maps.list()).toHaveLength(1);
  });

  test("are refused in the API server's own words", async ({ maps }) => {
    await expect(maps.create(named("Not_Valid"))).rejects.toMatchObject({
      status: 422,
      reason: "Invalid",
      message: expect.stringContaining("RFC 1123"),
    });
  });
});

describe("credentials", () => {
  test("a tokenFile beside the kubeconfig is read again on 401", async ({ plane }) => {
    const path = writeKubeconfig(clusterOf(plane), { tokenFile: "token" });
    writeFileSync(join(dirname(path), "token"), "expired\n");
    const client = clientOf(path);
    expect((await client.request(GET)).status).toBe(401);
    writeFileSync(join(dirname(path), "token"), `${plane.token}\n`);
    expect((await client.request(GET)).status).toBe(200);
  });

  test("a pod uses its service account", async ({ plane }) => {
    const directory = scratchDir("pod");
    const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: new URL(plane.server).port };
    expect(inClusterConnection({}, directory)).toBeUndefined();
    expect(() => inClusterConnection(env, directory)).toThrow("automountServiceAccountToken");
    writeFileSync(join(directory, "token"), plane.token);
    writeFileSync(join(directory, "ca.crt"), readFileSync(plane.caFile));
    const client = new KubeClient(inClusterConnection(env, directory) ?? expect.unreachable());
    expect((await client.request(GET)).status).toBe(200);
    client.close();
  });

  test("an exec plugin runs once for many requests, and again on 401 or expiry", async ({ plane }) => {
    const directory = scratchDir("plugin");
    const issue = (status: object) => writeFileSync(join(directory, "credential"), JSON.stringify({ status }));
    const runs = () => readFileSync(join(directory, "runs"), "utf8").match(/ExecCredential/g)?.length;
    const script = 'echo "$KUBERNETES_EXEC_INFO" >> "$DIR/runs"; cat "$DIR/credential"';
    const exec = { command: "sh", args: ["-c", script], env: [{ name: "DIR", value: directory }] };
    const clock = skippingClock();
    const client = clientOf(writeKubeconfig(clusterOf(plane), { exec }), clock);

    issue({ token: plane.token });
    await Promise.all([client.json(GET), client.json(GET), client.json(GET)]);
    clock.skip(3_600_000);
    await client.json(GET);
    expect(runs()).toBe(1);

    issue({ token: plane.token, expirationTimestamp: new Date(clock.wallMs() + 600_000).toISOString() });
    client.connection.refused(await client.connection.requestOptions());
    await client.json(GET);
    await client.json(GET);
    expect(runs()).toBe(2);
    clock.skip(600_000);
    await client.json(GET);
    expect(runs()).toBe(3);
  });

  test.for([
    [{ command: "no-such-plugin", installHint: "Install it first." }, "is not installed. Install it first."],
    [{ command: "sh", args: ["-c", "echo log in again >&2; exit 3"] }, "failed (3): log in again"],
    [{ command: "echo", args: ["{}"] }, "printed no ExecCredential"],
  ] as const)("a broken exec plugin is named, and nothing is sent: %j", async ([exec, message], { plane }) => {
    await expect(clientOf(writeKubeconfig(clusterOf(plane), { exec })).request(GET)).rejects.toMatchObject({
      maybeSent: false,
      message: expect.stringContaining(message),
    });
  });

  test("a kubeconfig's impersonation applies, groups too", async ({ plane }) => {
    const user = { token: plane.token, as: "reader", "as-groups": ["a", "b"] };
    const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    const review = await clientOf(writeKubeconfig(clusterOf(plane), user)).json({ method: "POST", path, body: {} });
    expect(review).toMatchObject({
      status: { userInfo: { username: "reader", groups: ["a", "b", "system:authenticated"] } },
    });
  });

  test("a request's own impersonation, as for --command-user, takes the place of the kubeconfig's", async ({
    plane,
  }) => {
    const user = { token: plane.token, as: "daemon", "as-groups": ["system:masters"] };
    const review = await clientOf(writeKubeconfig(clusterOf(plane), user)).json({
      method: "POST",
      path: "/apis/authentication.k8s.io/v1/selfsubjectreviews",
      headers: { "impersonate-user": "narrow" },
      body: {},
    });
    expect(review.status.userInfo).toEqual({ username: "narrow", groups: ["system:authenticated"] });
  });

  test("the server's certificate is checked, against tls-server-name where that is set", async ({ plane }) => {
    const get = (cluster: object) => clientOf(writeKubeconfig(cluster, { token: plane.token })).request(GET);
    await expect(get({ server: plane.server })).rejects.toMatchObject({ maybeSent: false });
    await expect(get({ ...clusterOf(plane), "tls-server-name": "other.test" })).rejects.toMatchObject({
      maybeSent: false,
      message: expect.stringContaining("other.test"),
    });
    expect((await get({ server: plane.server, "insecure-skip-tls-verify": true })).status).toBe(200);
  });

  test("proxy-url is honoured, with one tunnel for many requests", async ({ plane }) => {
    const tunnels: unknown[] = [];
    const proxy = http.createServer().on("connect", (request, socket) => {
      tunnels.push([request.url, request.headers["proxy-authorization"]]);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(socket, connect(Number(new URL(plane.server).port), "127.0.0.1"), socket, () => {});
    });
    const cluster = { ...clusterOf(plane), "proxy-url": `http://me:pw@localhost:${await listen(proxy)}` };
    const client = clientOf(writeKubeconfig(cluster, { token: plane.token }));
    for (let i = 0; i < 3; i++) await client.json(GET);
    expect(tunnels).toEqual([[new URL(plane.server).host, `Basic ${btoa("me:pw")}`]]);

    const misnamed = clientOf(writeKubeconfig({ ...cluster, "tls-server-name": "other.test" }, {}));
    await expect(misnamed.request(GET)).rejects.toMatchObject({ maybeSent: false });
  });

  test("a SOCKS proxy-url is honoured too", async ({ plane }) => {
    const ports: number[] = [];
    const proxy = createServer((socket) =>
      socket.once("data", () => {
        socket.write(Buffer.from([5, 0]));
        socket.once("data", (request) => {
          ports.push(request.readUInt16BE(request.length - 2));
          socket.write(Buffer.from([5, 0, 0, 1, 127, 0, 0, 1, 0, 0]));
          pipeline(socket, connect(Number(new URL(plane.server).port), "127.0.0.1"), socket, () => {});
        });
      }),
    );
    const cluster = { ...clusterOf(plane), "proxy-url": `socks5://127.0.0.1:${await listen(proxy)}` };
    const client = clientOf(writeKubeconfig(cluster, { token: plane.token }));
    for (let i = 0; i < 3; i++) await client.json(GET);
    expect(ports).toEqual([Number(new URL(plane.server).port)]);
  });

  test("a client certificate that is rotated on disk replaces the kept-alive sockets", async () => {
    const directory = scratchDir("certificates");
    const [cert, key] = [join(directory, "tls.crt"), join(directory, "tls.key")];
    const issue = (name: string) => {
      const flags = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}`.split(" ");
      execFileSync("openssl", [...flags, "-out", cert, "-keyout", key], { stdio: "ignore" });
    };
    issue("old");
    const tls = { cert: readFileSync(cert), key: readFileSync(key), requestCert: true, rejectUnauthorized: false };
    const server = https.createServer(tls, (request, response) =>
      response.end((request.socket as TLSSocket).getPeerCertificate().subject.CN),
    );
    const cluster = { server: `https://127.0.0.1:${await listen(server)}`, "insecure-skip-tls-verify": true };
    const clock = skippingClock();
    const client = clientOf(writeKubeconfig(cluster, { "client-certificate": cert, "client-key": key }), clock);
    expect(String((await client.request(GET)).body)).toBe("old");
    issue("new");
    clock.skip(60_000);
    expect(String((await client.request(GET)).body)).toBe("new");
  });
});

function clusterOf(plane: TestControlPlane) {
  return { server: plane.server, "certificate-authority": plane.caFile };
}

function clientOf(path: string, clock = systemClock) {
  const client = new KubeClient(loadKubeconfig({ path }, clock));
  onTestFinished(() => client.close());
  return client;
}

async function listen(server: Server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

function skippingClock() {
  let skippedMs = 0;
  return {
    ...systemClock,
    wallMs: () => systemClock.wallMs() + skippedMs,
    monotonicMs: () => systemClock.monotonicMs() + skippedMs,
    skip(ms: number) {
      skippedMs += ms;
    },
  };
}
