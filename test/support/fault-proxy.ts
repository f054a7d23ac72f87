import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import http, { type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import type { TestControlPlane } from "./control-planes.ts";
import { scratchDir } from "./scratch.ts";

type Fault =
  /** Never answers. */
  | "hang"
  /** Resets the connection, and the API server never sees the request. */
  | "reset"
  /** Lets the API server act, then resets the connection in place of the answer. */
  | "lose-answer"
  /** Passes on the head of the answer, and none of its body. */
  | "stall-body"
  /** Answers in the API server's place. With `afterActing`, the API server has had the request. */
  | { status: number; headers?: Record<string, string>; body?: object; afterActing?: boolean };

interface SeenRequest {
  method: string;
  url: string;
  /** Tells one connection from another. */
  clientPort: number | undefined;
}

export const isWatch = ({ url }: SeenRequest) => url.includes("watch=true");

export type FaultProxy = Awaited<ReturnType<typeof startFaultProxy>>;

/** Plain HTTP on loopback, in front of a real API server. With `prefix`, it serves the API under that path. */
export async function startFaultProxy(plane: TestControlPlane, { prefix = "" } = {}) {
  const agent = new https.Agent({ keepAlive: true, ca: readFileSync(plane.caFile) });
  const requests: SeenRequest[] = [];
  const answering = new Map<ServerResponse, IncomingMessage>();
  let rules: { fault: Fault; when: (request: SeenRequest) => boolean; times: number }[] = [];

  function forward(request: IncomingMessage, response: ServerResponse, fault: Fault | undefined) {
    const { host: _host, ...headers } = request.headers;
    const path = request.url?.slice(prefix.length);
    const upstream = https.request(plane.server, { agent, method: request.method, path, headers }, (answer) => {
      if (fault === "lose-answer") return request.socket.resetAndDestroy();
      if (typeof fault === "object") return answer.resume().on("end", () => answerWith(fault, response));
      response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
      if (fault === "stall-body") return;
      answering.set(response, answer);
      answer.on("error", () => response.destroy()).pipe(response);
    });
    upstream.on("error", () => response.destroy());
    response.on("close", () => {
      answering.delete(response);
      if (!response.writableFinished) upstream.destroy();
    });
    pipeline(request, upstream, () => {});
  }

  const server = http.createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const seen = { method: request.method ?? "", url: request.url ?? "", clientPort: request.socket.remotePort };
    requests.push(seen);
    const rule = rules.find(({ when, times }) => times > 0 && when(seen));
    if (rule) rule.times--;
    const fault = seen.url.startsWith(`${prefix}/`) ? rule?.fault : { status: 404 };
    if (fault === "reset") request.socket.resetAndDestroy();
    else if (typeof fault === "object" && !fault.afterActing) answerWith(fault, response);
    else if (fault !== "hang") forward(request, response, fault);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}${prefix}`;
  return {
    url,
    /** The administrator's kubeconfig, through this proxy. */
    kubeconfig: writeKubeconfig({ server: url }, { token: plane.token }),
    requests,
    /** Applies to the next `times` requests that match. */
    inject(fault: Fault, { when = (_request: SeenRequest): boolean => true, times = 1 } = {}) {
      rules.push({ fault, when, times });
    },
    /** Drops the faults that are still to come. */
    heal() {
      rules = [];
    },
    /** How many answers are being passed on. With nothing else in flight, these are the open watches. */
    get streams() {
      return answering.size;
    },
    /** Breaks every connection. */
    cut: () => server.closeAllConnections(),
    /** The open streams stay open, and carry nothing more. */
    silence() {
      for (const [response, answer] of answering) answer.unpipe(response);
    },
    /** Ends the open streams in good order, as a server that shuts down does, after `lastLine` if given. */
    endStreams(lastLine?: object) {
      for (const [response, answer] of answering) {
        answer.unpipe(response).destroy();
        response.end(lastLine && `${JSON.stringify(lastLine)}\n`);
      }
    },
    async close() {
      server.close().closeAllConnections();
      agent.destroy();
      await once(server, "close");
    },
  };
}

function answerWith({ status, headers, body }: Exclude<Fault, string>, response: ServerResponse) {
  response.writeHead(status, headers).end(JSON.stringify(body));
}

/** Writes a kubeconfig of one context, named `test`, and gives its path. */
export function writeKubeconfig(cluster: object, user: object, path = join(scratchDir("kubeconfig"), "config")) {
  const config = {
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    clusters: [{ name: "test", cluster }],
    users: [{ name: "test", user }],
  };
  writeFileSync(path, JSON.stringify(config));
  return path;
}
