/** Chart repositories on loopback, over TLS: a web server that records its requests, and a real OCI registry. */
import { once } from "node:events";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { type Headers, pack } from "tar-stream";
import { stringify } from "yaml";
import { Child, stdoutOf } from "../../../src/playground/child.ts";
import { reservePort } from "../../../src/playground/ports.ts";
import { digestOf } from "../../../src/runtime/digest.ts";
import { ECDSA, selfSigned } from "../../identity/openssl.ts";
import { binaries } from "../../support/binaries.ts";
import { scratchDir } from "../../support/scratch.ts";
import { tool } from "../../support/tools.ts";

export const LOGIN = { username: "robot", password: "quince-7-marmalade" };
/** The bcrypt of that password, at the lowest cost. */
const HTPASSWD = "robot:$2b$04$abcdefghijklmnopqrstuuPGwSIuPTc1plGSbgfW4h9ZJiweLKpQm\n";
export const BASIC = Buffer.from(`${LOGIN.username}:${LOGIN.password}`).toString("base64");

const tls = await selfSigned(ECDSA, "subjectAltName=IP:127.0.0.1");
export const CA_FILE = tls.certificate;
export const CA = readFileSync(CA_FILE, "utf8");

const TEMPLATE = `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  text: {{ printf "%s %s %s" .Chart.Version .Values.size .Values.greeting | quote }}
`;

/** The chart shop, whose one ConfigMap has the text "VERSION SIZE GREETING". */
export function shopFiles(version: string): Record<string, string> {
  return {
    "Chart.yaml": `apiVersion: v2\nname: shop\nversion: ${version}\n`,
    "values.yaml": "size: small\ngreeting: hello\n",
    "large.yaml": "size: large\n",
    "templates/shop.yaml": TEMPLATE,
  };
}

export async function shopArchive(version: string, files: Record<string, string> = {}, ...odd: Headers[]) {
  const tar = pack();
  for (const [path, text] of Object.entries({ ...shopFiles(version), ...files }))
    tar.entry({ name: `shop/${path}` }, text);
  for (const header of odd) tar.entry(header, "");
  tar.finalize();
  return gzipSync(await buffer(tar));
}

type Route = string | Buffer | ((request: IncomingMessage, response: ServerResponse) => unknown);

export const redirectTo =
  (location: string): Route =>
  (_, response) =>
    response.writeHead(302, { location }).end();

export async function startWebServer({ needsLogin = false } = {}) {
  const routes = new Map<string, Route>();
  const requests: { path: string; authorization: string | undefined }[] = [];
  const entries = new Map<string, object>();
  const server = createServer({ cert: CA, key: readFileSync(tls.key) }, (request, response) => {
    const [path] = request.url.split("?");
    const { authorization } = request.headers;
    requests.push({ path, authorization });
    const route = routes.get(path);
    // As some servers do, it repeats what it refuses.
    if (needsLogin && authorization !== `Basic ${BASIC}`) response.writeHead(401).end(`refused: ${authorization}`);
    else if (typeof route === "function") route(request, response);
    else response.writeHead(route === undefined ? 404 : 200).end(route);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    host,
    url: `https://${host}`,
    routes,
    requests,
    /** Adds a version of shop to the index. `entry` overrides what the index says of it. */
    publish(version: string, archive: Buffer, entry = {}) {
      const file = `shop-${version}.tgz`;
      routes.set(`/${file}`, archive);
      entries.set(version, { name: "shop", version, digest: digestOf(archive), urls: [file], ...entry });
      routes.set("/index.yaml", stringify({ apiVersion: "v1", entries: { shop: [...entries.values()] } }));
    },
    close() {
      server.close().closeAllConnections();
    },
  };
}

/** It takes LOGIN. */
export async function startRegistry({ isPlain = false } = {}) {
  const [program, port, dir] = [await tool("docker-registry"), await reservePort(), scratchDir("registry")];
  const [config, htpasswd, storage] = ["config.yaml", "htpasswd", "storage"].map((name) => join(dir, name));
  writeFileSync(htpasswd, HTPASSWD);
  let child: Child;

  /** With `blobsAt`, it sends downloads on to that URL, as a registry does that has a CDN. */
  async function start({ blobsAt = undefined as string | undefined } = {}) {
    const settings = {
      version: "0.1",
      storage: { filesystem: { rootdirectory: storage } },
      http: { addr: port.address, tls: isPlain ? undefined : tls },
      auth: { htpasswd: { realm: "charts", path: htpasswd } },
      middleware: blobsAt && { storage: [{ name: "redirect", options: { baseurl: blobsAt } }] },
    };
    writeFileSync(config, stringify(settings));
    const logFile = join(scratchDir("log"), "registry.log");
    child = new Child("docker-registry", [program, "serve", config], { logFile, env: {} });
    await child.until(() => readFileSync(logFile, "utf8").includes("listening on"), new AbortController().signal);
  }

  await start();
  const url = `oci://${port.address}/charts`;
  return {
    url,
    start,
    stop: () => child.stop("SIGKILL"),
    /** With the real Helm. */
    async push(archive: Buffer, folder = "") {
      const file = join(scratchDir("push"), "chart.tgz");
      writeFileSync(file, archive);
      const login = [`--username=${LOGIN.username}`, `--password=${LOGIN.password}`];
      const trust = isPlain ? "--plain-http" : `--ca-file=${CA_FILE}`;
      await stdoutOf([binaries().helm, "push", file, url + folder, ...login, trust], { env: { HOME: dir } });
    },
    /** Gives a version of shop more tags, in the registry's own storage. */
    tag(folder: string, version: string, others: string[]) {
      const tags = join(storage, "docker/registry/v2/repositories/charts", folder, "shop/_manifests/tags");
      for (const other of others) cpSync(join(tags, version), join(tags, other), { recursive: true });
    },
    async close() {
      await child.stop("SIGKILL");
      port.release();
    },
  };
}
