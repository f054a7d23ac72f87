import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { copyFileSync, readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { join } from "node:path";
import { json, text } from "node:stream/consumers";
import { pino } from "pino";
import { beforeAll, expect, inject, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { configMaps, DEFAULT_NAMESPACE } from "../../src/api/core.ts";
import { clusterRoleBindings, clusterRoles, RBAC_GROUP } from "../../src/api/rbac.ts";
import { Bindings } from "../../src/gateway/bindings.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { run, stdoutOf } from "../../src/playground/child.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { ECDSA, selfSigned } from "../identity/openssl.ts";
import { eventually } from "../support/eventually.ts";
import { writeKubeconfig } from "../support/fault-proxy.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";
import { startNginx } from "../tunnel/middleboxes.ts";

const clientCa = await selfSigned(ECDSA);
const supplied = await selfSigned(ECDSA, "subjectAltName=IP:127.0.0.1");
const fleet = sharedFleet({
  root: { gateway: true, controlPlane: { apiServerFlags: [`--client-ca-file=${clientCa.certificate}`] } },
  eu: {},
  paris: {
    parent: "eu",
    controlPlane: {},
    gateway: true,
    flags: ["--modules=gateway", `--gateway-cert-file=${supplied.certificate}`, `--gateway-key-file=${supplied.key}`],
  },
});
const paris = () => fleet.controlPlane("paris");
const cacheDir = scratchDir("kubectl");
const tokens: Record<string, string> = {};
let gateway: { url: string; ca: string };

const account = (name) => `system:serviceaccount:default:${name}`;
const configMap = (name) => JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name } });

async function published() {
  const { data = {} } =
    (await fleet.client.resource(configMaps, DEFAULT_NAMESPACE).get("clustercontroller-gateway")) ?? {};
  return { url: data.url ?? "", ca: data["ca.crt"] ?? "" };
}

async function grant(verb: string, kind: "User" | "Group", name: string) {
  const metadata = { name: `paris-${verb}` };
  const rules = [
    { apiGroups: ["clustercontroller.io"], resources: ["clusters"], resourceNames: ["paris"], verbs: [verb] },
  ];
  await fleet.client.resource(clusterRoles).create({ metadata, rules });
  const roleRef = { apiGroup: RBAC_GROUP, kind: "ClusterRole" as const, ...metadata };
  await fleet.client.resource(clusterRoleBindings).create({ metadata, roleRef, subjects: [{ kind, name }] });
}

beforeAll(async () => {
  gateway = await published();
  await grant("view", "User", account("viewer"));
  await grant("connect", "User", account("guest"));
  await grant("admin", "Group", "ops");
  tokens.admin = fleet.controlPlane().token;
  for (const name of ["viewer", "guest", "nobody"]) {
    await fleet.kubectl(["create", "serviceaccount", name]);
    tokens[name] = (await fleet.kubectl(["create", "token", name])).trim();
  }
});

function kubectl(user, args: string, { cluster = "paris", input = "", url = gateway.url, ca = gateway.ca } = {}) {
  const server = { server: `${url}/clusters/${cluster}`, "certificate-authority-data": btoa(ca) };
  const kubeconfig = writeKubeconfig(server, typeof user === "string" ? { token: tokens[user] } : user);
  return run(
    [inject("binaries").kubectl, `--kubeconfig=${kubeconfig}`, `--cache-dir=${cacheDir}`, ...args.split(" ")],
    { input },
  );
}

async function open(
  user,
  path,
  { url = gateway.url, ...options }: Record<string, unknown> = {},
): Promise<IncomingMessage> {
  const headers = { ...(user && { authorization: `Bearer ${tokens[user] ?? user}` }), ...(options.headers as object) };
  return (
    await once(request(`${url}${path}`, { ca: gateway.ca, agent: false, ...options, headers }).end(), "response")
  )[0];
}

const ask = async (user, path, options = {}) =>
  (await json(await open(user, path, options))) as Record<string, unknown>;
const whoami = async (user, options = {}) =>
  JSON.parse((await kubectl(user, "auth whoami -o json", options)).stdout).status.userInfo;

async function clientCertificate(subject: string, ca = clientCa, usage = "clientAuth") {
  const dir = scratchDir("client");
  const [cert, key] = [join(dir, "tls.crt"), join(dir, "tls.key")];
  await stdoutOf([
    ...[
      "openssl",
      "req",
      "-x509",
      "-nodes",
      "-utf8",
      "-subj",
      subject,
      ...ECDSA,
      "-CA",
      ca.certificate,
      "-CAkey",
      ca.key,
    ],
    ...["-addext", "basicConstraints=CA:FALSE", "-addext", `extendedKeyUsage=${usage}`, "-out", cert, "-keyout", key],
  ]);
  return { cert: readFileSync(cert, "utf8"), key: readFileSync(key, "utf8") };
}

test("stock kubectl applies, gets and watches two hops down", async () => {
  expect(await kubectl("admin", "apply -f -", { input: configMap("first") })).toMatchObject({ code: 0, stderr: "" });
  expect(await paris().kubectl(["get", "configmaps", "-o=name"])).toContain("configmap/first");
  expect((await kubectl("admin", "get configmaps")).stdout).toMatch(/^NAME +DATA +AGE\nfirst /);

  let isOver = false;
  const watching = kubectl("admin", "get configmaps --watch-only -o=name --request-timeout=2s").finally(() => {
    isOver = true;
  });
  for (let n = 0; !isOver; n++) await paris().kubectl(["create", "configmap", `later-${n}`]);
  expect((await watching).stdout).toContain("configmap/later-");
});

test.for(["paris", "root"])("%s knows the user by the gateway's name and their own", async (cluster) => {
  expect(await whoami("admin", { cluster })).toEqual({
    username: "fleet:root:admin",
    groups: [
      "fleet:root:system:masters",
      "fleet:root:system:authenticated",
      "clustercontroller:gateway:admin",
      "system:authenticated",
    ],
  });
});

test("a client certificate names its user and groups, if the cluster's CA issued it for a client", async () => {
  const { cert, key } = await clientCertificate("/O=ops/O=Zürich, 東/CN=zoë");
  expect(await whoami({ "client-certificate-data": btoa(cert), "client-key-data": btoa(key) })).toMatchObject({
    username: "fleet:root:zoë",
    groups: expect.arrayContaining(["fleet:root:ops", "fleet:root:Zürich, 東"]),
  });
  for (const wrong of [
    await clientCertificate("/O=ops/CN=zoë", await selfSigned(ECDSA)),
    await clientCertificate("/O=ops/CN=zoë", clientCa, "serverAuth"),
  ]) {
    expect(await ask(undefined, "/clusters/paris/version", wrong)).toMatchObject({ code: 401 });
  }
});

test("a WebSocket may bring its token as a subprotocol", async () => {
  const bearer = `base64url.bearer.authorization.k8s.io.${Buffer.from(tokens.viewer ?? "").toString("base64url")}`;
  const url = `${gateway.url}/clusters/paris/api/v1/namespaces?watch=true&resourceVersion=0`;
  const socket = new WebSocket(url, [bearer, "binary.k8s.io"], { ca: gateway.ca, origin: gateway.url });
  const [event] = await once(socket, "message");
  socket.terminate();
  expect(JSON.parse(event)).toMatchObject({ type: "ADDED", object: { kind: "Namespace" } });
});

test("view only reads, and no Secrets, even where the cluster binds more to that name", async () => {
  await paris().kubectl([
    "create",
    "clusterrolebinding",
    "too-much",
    "--clusterrole=cluster-admin",
    `--user=fleet:root:${account("viewer")}`,
  ]);
  const pod = "/namespaces/default/pods/web";
  for (const [method, path] of [
    ["DELETE", "/namespaces/default/configmaps"],
    ...["/secrets", `${pod}/exec`, `${pod}/attach`, `${pod}/portforward`, "/nodes/a/proxy"].map((path) => [
      "GET",
      path,
    ]),
  ]) {
    const refusal = { kind: "Status", code: 403, message: expect.stringContaining("may only view") };
    expect(await ask("viewer", `/clusters/paris/api/v1${path}`, { method })).toMatchObject(refusal);
  }
  expect((await kubectl("viewer", "get secrets --as=admin")).stderr).toContain("does not pass on impersonation");
  await paris().kubectl(["delete", "clusterrolebinding", "too-much"]);
  expect(await kubectl("viewer", "get nodes,pods,deployments,configmaps -A")).toMatchObject({ code: 0 });
  expect((await whoami("viewer")).groups).toEqual(["clustercontroller:gateway:view", "system:authenticated"]);
});

test("connect gives only what the cluster binds", async () => {
  const list = () => ask("guest", "/clusters/paris/api/v1/secrets");
  expect(await list()).toMatchObject({ code: 403, message: expect.stringContaining(`fleet:root:${account("guest")}`) });
  await paris().kubectl([
    "create",
    "clusterrolebinding",
    "guests",
    "--clusterrole=cluster-admin",
    "--group=fleet:root:system:serviceaccounts",
  ]);
  await eventually(async () => expect(await list()).toMatchObject({ kind: "SecretList" }));
});

test("a user cannot name another principal", async () => {
  const principal = { kind: "user", name: "admin", groups: [], verbs: ["admin"] };
  const headers = { "clustercontroller-principal": Buffer.from(JSON.stringify(principal)).toString("base64url") };
  expect(await ask("viewer", "/clusters/paris/api/v1/secrets", { headers })).toMatchObject({ code: 403 });
});

test("those without a verb learn nothing of which clusters exist", async () => {
  for (const [user, code] of [
    [undefined, 401],
    ["wrong", 401],
    ["nobody", 403],
    ["viewer", 403],
  ]) {
    const [real, unreal] = [await ask(user, "/clusters/eu/version"), await ask(user, "/clusters/xx/version")];
    expect(real).toMatchObject({ kind: "Status", code });
    expect(JSON.stringify(unreal).replace("xx", "eu")).toBe(JSON.stringify(real));
  }
  expect(await ask("admin", "/clusters/xx/version")).toMatchObject({ code: 404 });
});

test("every user may read where the gateway is", async () => {
  const path = `/api/v1/namespaces/${DEFAULT_NAMESPACE}/configmaps/clustercontroller-gateway`;
  const { server: url, caFile } = fleet.controlPlane();
  expect(await ask("nobody", path, { url, ca: readFileSync(caFile) })).toMatchObject({ data: { url: gateway.url } });
});

test("a daemon that may not bind the groups says why", async () => {
  const { server, caFile } = fleet.controlPlane();
  const path = writeKubeconfig({ server, "certificate-authority": caFile }, { token: tokens.nobody });
  const client = new KubeClient(loadKubeconfig({ path }));
  onTestFinished(() => client.close());
  const runtime = {
    clock: systemClock,
    log: pino({ level: "silent" }),
    signal: new AbortController().signal,
    random: Math.random,
  };
  expect(await new Bindings(client, runtime).ensure("view")).toMatch(/cannot bind the group .*:view.* is forbidden/);
});

test("a cluster with only a shim says so", async () => {
  expect((await kubectl("admin", "get pods", { cluster: "eu" })).stderr).toContain("cluster eu has only a shim");
});

async function parisGateway() {
  const got = await paris().kubectl([
    "get",
    "configmap/clustercontroller-gateway",
    `-n=${DEFAULT_NAMESPACE}`,
    "-o=json",
  ]);
  return { ...JSON.parse(got).data, ca: readFileSync(supplied.certificate, "utf8") };
}

test("a leaf's gateway opens its own API, and no other cluster's", async () => {
  const leaf = await parisGateway();
  expect(await ask(paris().token, "/clusters/paris/api/v1/secrets", leaf)).toMatchObject({ kind: "SecretList" });
  for (const cluster of ["root", "eu"]) {
    const refusal = { code: 403, message: expect.stringContaining(`paris may not open the API of ${cluster}`) };
    expect(await ask(paris().token, `/clusters/${cluster}/version`, leaf)).toMatchObject(refusal);
  }
});

test("a supplied certificate is not published, and is reloaded when it changes", async () => {
  const next = await selfSigned(ECDSA, "subjectAltName=IP:127.0.0.1");
  copyFileSync(next.certificate, supplied.certificate);
  copyFileSync(next.key, supplied.key);
  const leaf = await parisGateway();
  expect(leaf["ca.crt"]).toBeUndefined();
  await eventually(async () => expect(await ask(undefined, "/", leaf)).toMatchObject({ code: 401 }));
});

test("a cut link ends a watch with an error, and then a 503 says since when and why", async () => {
  const watch = await open("admin", "/clusters/paris/api/v1/namespaces?watch=true&resourceVersion=0");
  const ending = expect(text(watch)).rejects.toThrow("aborted");
  await fleet.daemon("paris").stop("SIGKILL");
  await ending;
  await fleet.untilPhase("Offline", "paris");
  const message = /cluster paris has been offline since \d{4}-\S+Z: its link to eu was closed/;
  await eventually(async () =>
    expect(await ask("admin", "/clusters/paris/version")).toMatchObject({
      code: 503,
      message: expect.stringMatching(message),
    }),
  );
  expect((await kubectl("admin", "get pods")).stderr).toMatch(message);
  await paris().kubectl(["delete", "clusterrolebinding", "clustercontroller:gateway:admin"]);
  await fleet.daemon("paris").start();
  await fleet.untilPhase("Online", "paris");
  expect(await ask("admin", "/clusters/paris/api/v1/nodes")).toMatchObject({ kind: "NodeList" });
});

test("behind nginx under a prefix it serves kubectl and watches, with a certificate reissued by the same CA", async () => {
  const nginx = await startNginx(
    new URL(gateway.url).host,
    `location /k8s/ { proxy_pass ${gateway.url}; proxy_http_version 1.1; }`,
  );
  onTestFinished(nginx.close);
  const ingress = { url: `https://${nginx.address}/k8s`, ca: readFileSync(nginx.caFile, "utf8") };
  // The name is only ever advertised. The test dials loopback.
  fleet.daemon("root").flags.push("--gateway-advertise=https://hub.invalid/k8s");
  await fleet.daemon("root").restart();
  expect(await published()).toEqual({ url: "https://hub.invalid/k8s", ca: "" });
  const checkServerIdentity = (_host, { raw }) =>
    new X509Certificate(raw).checkHost("hub.invalid") ? undefined : new Error("not reissued");
  await eventually(async () =>
    expect(await ask("admin", "/clusters/paris/version", { checkServerIdentity })).toHaveProperty("gitVersion"),
  );

  expect(await kubectl("admin", "apply -f -", { ...ingress, input: configMap("by-ingress") })).toMatchObject({
    code: 0,
  });
  const watch = await open(
    "admin",
    "/clusters/paris/api/v1/configmaps?watch=true&resourceVersion=0&fieldSelector=metadata.name=by-ingress",
    ingress,
  );
  expect(String(await once(watch, "data"))).toContain("by-ingress");
  watch.destroy();
});
