import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { LOOPBACK, reservePort } from "../../../src/playground/ports.ts";
import { ECDSA, selfSigned } from "../../identity/openssl.ts";
import { scratchDir } from "../../support/scratch.ts";
import { TestRepository } from "./repository.ts";

export const LOGIN = { username: "deploy", password: "pw-of-the-git-server" };
export const TOKEN = "token-of-the-git-server";
export const BASIC = Buffer.from(`${LOGIN.username}:${LOGIN.password}`).toString("base64");

export type HttpsGitServer = Awaited<ReturnType<typeof startHttpsGitServer>>;

/** The real git-http-backend behind TLS. A repository needs a login unless its name starts with "public". */
export async function startHttpsGitServer(identity?: { certificate: string; key: string }) {
  const root = scratchDir("served");
  const port = await reservePort();
  const files = identity ?? (await selfSigned(ECDSA, `subjectAltName=IP:${LOOPBACK}`));
  const ca = readFileSync(files.certificate, "utf8");
  const requests: { url: string; authorization: string | undefined }[] = [];
  /** By a repository's name: what answers in git's place. */
  const detours = new Map<string, (request: IncomingMessage, response: ServerResponse) => void>();

  const server = createServer({ cert: ca, key: readFileSync(files.key) }, (request, response) => {
    const { url = "", headers } = request;
    const name = /^\/([^/.]*)/.exec(url)?.[1] ?? "";
    requests.push({ url, authorization: headers.authorization });
    const isAllowed =
      name.startsWith("public") || [`Basic ${BASIC}`, `Bearer ${TOKEN}`].includes(headers.authorization);
    const detour = detours.get(name);
    if (detour) detour(request, response);
    else if (isAllowed) runBackend(root, request, response).catch(() => response.destroy());
    else response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
  });
  const start = async () => void (await once(server.listen(port.number, LOOPBACK), "listening"));
  const stop = async () => {
    const closed = once(server.close(), "close");
    server.closeAllConnections();
    await closed;
  };
  await start();

  const origin = `https://${port.address}`;
  const settings = [`http.sslCAInfo=${files.certificate}`, `http.extraHeader=Authorization: Basic ${BASIC}`];
  return {
    origin,
    ca,
    identity: files,
    credentials: { ...LOGIN, "ca.crt": ca },
    requests,
    detours,
    start,
    stop,
    close: () => stop().finally(port.release),
    create(name: string): Promise<TestRepository> {
      const url = `${origin}/${name}.git`;
      const pushing = [...settings.flatMap((setting) => ["-c", setting]), "push", url];
      return new TestRepository(join(root, `${name}.git`), url, pushing).init();
    },
  };
}

async function runBackend(root: string, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { pathname, search } = new URL(request.url ?? "", "https://server");
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: "1",
    REMOTE_USER: LOGIN.username,
    REQUEST_METHOD: request.method,
    PATH_INFO: pathname,
    QUERY_STRING: search.slice(1),
    CONTENT_TYPE: request.headers["content-type"],
    HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
    HTTP_GIT_PROTOCOL: request.headers["git-protocol"] as string | undefined,
  };
  const body = await buffer(request);
  const backend = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
  backend.stdin.on("error", () => {}).end(body);
  const answer = await buffer(backend.stdout);
  const headEnd = answer.indexOf("\r\n\r\n");
  const lines = answer.toString("latin1", 0, headEnd).split("\r\n");
  const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
  response.writeHead(Number.parseInt(Status, 10), headers).end(answer.subarray(headEnd + 4));
}
