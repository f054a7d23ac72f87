import http, {
  type ClientRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type RequestOptions,
  type ServerResponse,
} from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import { urlToHttpOptions } from "node:url";
import { urlProblem, withoutQuery } from "../api/request-url.ts";
import { codeOf, messageOf } from "../runtime/errors.ts";
import type { Connection, ConnectionOptions } from "./connection.ts";
import { ApiError } from "./errors.ts";
import { requestHeaders, responseHeaders } from "./proxy-headers.ts";
import type { Call } from "./serving.ts";

/** Any other protocol, such as h2c, could carry further requests that nobody has checked. */
const UPGRADES = /^(websocket|spdy\/3\.1)$/i;

interface Destination {
  connection: Connection;
  /** What errors call it, such as `cluster paris`. */
  name: string;
  /** With its query. It goes after the path of the connection's server. */
  path: string;
  /** Added to those of the caller's that may pass. */
  headers?: OutgoingHttpHeaders;
  /** The caller is part of this daemon, and acts as whoever the daemon does. */
  isOwnCall?: boolean;
}

/**
 * Passes a call on under the connection's credentials, and its answer back, with no time-out. If either side breaks
 * off, the other is broken off too. It resolves once the answer has begun, and until then throws an ApiError.
 */
export async function forward(call: Call, destination: Destination): Promise<void> {
  const { request, isUpgrade } = call;
  const { connection, name, path } = destination;
  const problem = urlProblem(withoutQuery(path));
  if (problem) throw new ApiError(400, "BadRequest", problem);
  if (isUpgrade && !UPGRADES.test(request.headers.upgrade ?? "")) {
    throw new ApiError(400, "BadRequest", "a connection can be upgraded only to WebSocket or SPDY/3.1");
  }

  let sent: Sent | undefined;
  let credentials: ConnectionOptions;
  try {
    credentials = await connection.requestOptions();
    const options = optionsFor(call, destination, credentials);
    while (!sent && !request.socket.destroyed) sent = await send(call, options);
  } catch (error) {
    throw new ApiError(503, "ServiceUnavailable", `${name} cannot be reached: ${messageOf(error)}`);
  }
  if (!sent) return;
  const { answer, tunnel } = sent;
  if (tunnel) return switchProtocols(call, answer, tunnel);
  // Passed on, this would tell the caller that its own credentials are wrong. A pod behind /proxy may mean just that.
  if (answer.statusCode === 401 && !path.includes("/proxy")) {
    connection.refused(credentials);
    throw new ApiError(502, "InternalError", `${name} refused its daemon's credentials`);
  }
  relay(call, answer, destination);
}

interface Sent {
  answer: IncomingMessage;
  tunnel?: Socket;
}

function optionsFor(
  call: Call,
  { connection, path, headers, isOwnCall }: Destination,
  credentials: ConnectionOptions,
): RequestOptions {
  if (!isOwnCall && Object.keys(credentials.headers).some((header) => /^impersonate-/i.test(header))) {
    throw new Error("its daemon's kubeconfig impersonates someone, and so cannot impersonate a caller too");
  }
  const server = new URL(connection.server);
  const { protocol, hostname, port } = urlToHttpOptions(server);
  return {
    protocol,
    hostname,
    port,
    ...credentials,
    method: call.request.method,
    path: server.pathname.replace(/\/+$/, "") + path,
    headers: { ...requestHeaders(call.request, call.isUpgrade), ...headers, ...credentials.headers },
  };
}

/** Undefined if a plain GET met a kept-alive socket that was dead, and so may be sent again. */
function send({ request, response, isUpgrade }: Call, options: RequestOptions): Promise<Sent | undefined> {
  const { "transfer-encoding": encoding, "content-length": length = "0" } = request.headers;
  const hasBody = !isUpgrade && (encoding !== undefined || length !== "0");
  return new Promise((resolve, reject) => {
    let answered: IncomingMessage | undefined;
    const upstream: ClientRequest = (options.protocol === "https:" ? https : http).request(options, (answer) => {
      answered = answer;
      resolve({ answer });
    });
    const abandon = (): void => {
      if (!answered?.readableEnded || !upstream.writableEnded) upstream.destroy();
    };
    response.once("close", abandon);
    if (isUpgrade) {
      upstream.once("upgrade", (answer, tunnel, head) => {
        response.off("close", abandon);
        tunnel.on("error", () => tunnel.destroy());
        if (head.length > 0) tunnel.unshift(head);
        resolve({ answer, tunnel });
      });
    }
    upstream.on("error", (error) => {
      if (answered) return;
      response.off("close", abandon);
      const wasStale = upstream.reusedSocket && ["ECONNRESET", "EPIPE"].includes(codeOf(error) ?? "");
      if (wasStale && request.method === "GET" && !hasBody && !isUpgrade) resolve(undefined);
      else reject(error);
    });
    upstream.once("close", () => {
      reject(new Error("the connection closed without an answer"));
      // What is left of a body that was refused early must be read, or the caller's connection is stuck.
      if (hasBody) request.unpipe(upstream).resume();
    });
    if (hasBody) request.pipe(upstream);
    else upstream.end();
  });
}

function relay({ response }: Call, answer: IncomingMessage, destination: Destination): void {
  const {
    statusCode = 0,
    headers: { location },
  } = answer;
  if (statusCode < 200)
    throw new ApiError(502, "InternalError", `${destination.name} answered with status ${statusCode}`);
  const headers = responseHeaders(answer);
  if (location !== undefined && statusCode >= 300) headers.location = confinedRedirect(location, destination);
  if (headers.warning && response.hasHeader("warning"))
    headers.warning = `${response.getHeader("warning")}, ${headers.warning}`;
  // Tells nginx not to hold back the events of a watch.
  if (!answer.complete) headers["x-accel-buffering"] = "no";
  response.writeHead(statusCode, headers);
  // A watch may have nothing to say for a long time, and its client waits for the head.
  if (!answer.complete && answer.readableLength === 0) response.flushHeaders();
  if (answer.destroyed) response.destroy();
  answer.on("error", () => response.destroy());
  passBody(answer, response);
}

/** Unlike `pipe`, it makes one write of all that has arrived, and of the end too if that has. */
function passBody(answer: IncomingMessage, response: ServerResponse): void {
  let hasRoom = true;
  const pass = (): void => {
    while (hasRoom && !response.writableEnded) {
      const bytes: Buffer | null = answer.read();
      if (answer.complete && answer.readableLength === 0 && !answer.destroyed) response.end(bytes);
      else if (bytes) hasRoom = response.write(bytes);
      else return;
    }
  };
  pass();
  if (response.writableEnded) return;
  answer.on("readable", pass);
  response.on("drain", () => {
    hasRoom = true;
    pass();
  });
}

/**
 * Clients follow a redirect with their credentials, so it may lead only to another path of the same server. It is
 * made relative, since the prefix under which the caller sees that server is not known here.
 */
function confinedRedirect(location: string, { name, path }: Destination): string {
  const [, relative] = /^\.\/(?:\.\.\/)*(.*)$/.exec(location) ?? [];
  const target = relative === undefined ? location : `/${relative}`;
  if (urlProblem(target))
    throw new ApiError(502, "InternalError", `${name} answered with a redirect that leads out of it`);
  return `./${"../".repeat(withoutQuery(path).split("/").length - 2)}${target.slice(1)}`;
}

function switchProtocols({ request: { socket }, response }: Call, answer: IncomingMessage, tunnel: Socket): void {
  if (socket.destroyed || tunnel.destroyed) {
    socket.destroy();
    tunnel.destroy();
    return;
  }
  response.detachSocket(socket);
  const headers = { ...responseHeaders(answer), connection: "Upgrade", upgrade: answer.headers.upgrade };
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`, "latin1");
  for (const [from, to] of [
    [socket, tunnel],
    [tunnel, socket],
  ] as const) {
    from.allowHalfOpen = true;
    from.setTimeout(0).pipe(to);
    from.once("close", () => (from.readableEnded ? to.destroySoon() : to.destroy()));
  }
}
