import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { KubeClient } from "../kube/client.ts";
import { ApiError } from "../kube/errors.ts";
import { FatalError, messageOf } from "../runtime/errors.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { Access, NO_ACCESS } from "./access.ts";
import { routesOf } from "./api.ts";
import { Observer } from "./observer.ts";
import { reasonOf } from "./reason.ts";

const LOOPBACK = "127.0.0.1";
const MAX_CONNECTIONS = 256;
/** The page's longest query, and the cookies that other programs on this host have set. */
const MAX_HEAD_BYTES = 64 * 1024;
/** Any other name may be a stranger's, made to resolve to loopback. The port may differ, as through `ssh -L`. */
const OWN_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?$/i;

/** The build puts these beside the bundle. */
const FILES = {
  "/": ["dashboard.html", "text/html"],
  "/dashboard.js": ["dashboard.js", "text/javascript"],
  "/dashboard.css": ["dashboard.css", "text/css"],
} as const;

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};

export interface DashboardOptions {
  client: KubeClient;
  /** The name of the kubeconfig's context. */
  context: string;
  /** The daemon's. */
  namespace: string;
  /** 0 takes any that is free. */
  port: number;
  /** The secret that lets a browser in. It must be safe in a URL and in a cookie. */
  token: string;
}

/** Serves the page on loopback until the signal aborts. Gives its URL, which holds the token. */
export async function serveDashboard(
  { client, context, namespace, port, token }: DashboardOptions,
  runtime: Runtime,
): Promise<string> {
  const files = new Map<string, { type: string; bytes: Buffer }>();
  for (const [path, [name, type]] of Object.entries(FILES)) {
    files.set(path, { type, bytes: await readFile(new URL(name, import.meta.url)) });
  }
  const server = createServer({ maxHeaderSize: MAX_HEAD_BYTES });
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen({ host: LOOPBACK, port }), "listening").catch((error: unknown) => {
    throw new FatalError(`the dashboard cannot listen: ${messageOf(error)}; choose another --port`);
  });
  runtime.signal.addEventListener("abort", () => server.close().closeAllConnections());
  const observer = new Observer(client, { context, namespace }, runtime);
  const routes = routesOf(client, observer);
  const access = new Access(token);

  const answer = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const { pathname, searchParams } = vetted(request);
    const [file, route] = [files.get(pathname), routes.get(pathname)];
    const offered = pathname === "/" ? searchParams.get("token") : null;
    if (offered !== null) redirectHome(response, access.cookieFor(offered, request.headers));
    else if (file) send(response, 200, file.type, file.bytes);
    else if (!access.allows(request.headers)) send(response, 401, "text/plain", NO_ACCESS);
    else if (route) send(response, 200, "application/json", JSON.stringify(await route(searchParams)));
    else if (pathname === "/events") streamPulses(observer, response);
    else throw new ApiError(404, "NotFound", "there is no such page");
  };
  server.on("request", (request, response) => {
    answer(request, response).catch((error: unknown) => {
      send(response, error instanceof ApiError ? error.status : 502, "text/plain", reasonOf(error));
    });
  });
  return `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/?token=${token}`;
}

/** Throws unless the request is a read by our own page, or by a person who opens it. */
function vetted({ method, headers, url = "" }: IncomingMessage): URL {
  if (!OWN_HOST.test(headers.host ?? "") || !/^\/(?![/\\])/.test(url)) {
    throw new ApiError(403, "Forbidden", `the dashboard answers only to ${LOOPBACK} and localhost`);
  }
  if (method !== "GET") throw new ApiError(405, "MethodNotAllowed", "the dashboard is read-only");
  const parsed = new URL(url, `http://${LOOPBACK}`);
  const site = headers["sec-fetch-site"] ?? "none";
  if (parsed.pathname !== "/" && site !== "none" && site !== "same-origin") {
    throw new ApiError(403, "Forbidden", "the dashboard answers only its own page");
  }
  return parsed;
}

function send(response: ServerResponse, status: number, type: string, body: string | Buffer): void {
  response.writeHead(status, { ...HEADERS, "content-type": `${type}; charset=utf-8` }).end(body);
}

/** Takes the token out of the address bar. The browser keeps the part after "#". */
function redirectHome(response: ServerResponse, cookie: string | undefined): void {
  response.writeHead(303, { ...HEADERS, location: "/", ...(cookie && { "set-cookie": cookie }) }).end();
}

/** Each pulse says all, so a reader that lags is simply given the latest. */
function streamPulses(observer: Observer, response: ServerResponse): void {
  const tell = (): void => {
    if (!response.writableNeedDrain) response.write(`data: ${JSON.stringify(observer.pulse)}\n\n`);
  };
  response.writeHead(200, { ...HEADERS, "content-type": "text/event-stream" });
  response.on("drain", tell).once("close", observer.onPulse.add(tell));
  tell();
}
