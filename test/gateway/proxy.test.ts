import { once } from "node:events";
import { Agent, createServer, type IncomingMessage, request, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { pino } from "pino";
import { afterEach, expect, test } from "vitest";
import { forward } from "../../src/kube/proxy.ts";
import { handleCalls } from "../../src/kube/serving.ts";

const servers: Server[] = [];
afterEach(() => {
  for (const server of servers.splice(0)) server.close().closeAllConnections();
});

async function listen(server: Server) {
  servers.push(server);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** The URL of a proxy in front of a plain HTTP server. */
async function proxyTo(upstream: Server) {
  const options = { agent: new Agent(), headers: { Authorization: "Bearer daemon" } };
  const server = await listen(upstream);
  const connection = { server, contextName: "", requestOptions: async () => options, refused() {}, close() {} };
  const proxy = createServer();
  handleCalls(proxy, pino({ level: "silent" }), (call) =>
    forward(call, { connection, name: "upstream", path: call.request.url ?? "" }),
  );
  return listen(proxy);
}

async function ask(url, options = {}, body?: string): Promise<IncomingMessage> {
  return (await once(request(url, { agent: false, ...options }).end(body), "response"))[0];
}

test("a caller's credentials never pass, and its body stays framed whatever Connection names", async () => {
  const url = await proxyTo(
    createServer(async (got, response) => response.end(JSON.stringify([got.headers, await text(got)]))),
  );
  const headers = {
    ...{ authorization: "Bearer user", cookie: "a=b", "impersonate-extra-scopes": "all", "x-remote-user": "admin" },
    ...{
      "clustercontroller-principal": "x",
      connection: "content-length, authorization",
      "content-length": 4,
      accept: "a/b",
    },
  };
  expect(JSON.parse(await text(await ask(url, { headers }, "body")))).toEqual([
    {
      accept: "a/b",
      authorization: "Bearer daemon",
      "content-length": "4",
      connection: expect.any(String),
      host: expect.any(String),
    },
    "body",
  ]);
});

test("the head of a silent answer arrives, and a caller that leaves ends the request", async () => {
  const upstream = createServer((_request, response) => response.flushHeaders());
  const received = once(upstream, "request");
  const answer = await ask(await proxyTo(upstream));
  const [, response] = await received;
  answer.destroy();
  await once(response, "close");
  expect(response.writableFinished).toBe(false);
});

test("an upgrade carries bytes both ways, and each half closes alone", async () => {
  const upstream = createServer().on("upgrade", async (_request, socket) => {
    socket.write("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n");
    let heard = "";
    socket
      .on("data", (chunk) => {
        heard += chunk;
      })
      .on("end", () => socket.end(`heard ${heard}`));
  });
  const headers = { connection: "Upgrade", upgrade: "SPDY/3.1" };
  const [, socket] = await once(request(await proxyTo(upstream), { method: "POST", headers }).end(), "upgrade");
  expect(await text(socket.end("all of it"))).toBe("heard all of it");
});

test.for([
  ["SPDY/3.1", 403],
  ["h2c", 400],
] as const)("an upgrade to %s that is refused closes the connection", async ([upgrade, statusCode]) => {
  const url = await proxyTo(createServer((_request, response) => response.writeHead(403).end("no".repeat(500_000))));
  const answer = await ask(url, { headers: { connection: "Upgrade", upgrade } });
  await text(answer);
  expect(answer).toMatchObject({ statusCode, headers: { connection: "close" } });
});

test.for([
  ["/openapi/v3?hash=1", "https://hub/fleet/clusters/paris/openapi/v3?hash=1"],
  ["./../../openapi/v3", "https://hub/fleet/clusters/paris/openapi/v3"],
  ["https://elsewhere.invalid/", undefined],
  ["//elsewhere.invalid/", undefined],
  ["/../root/api", undefined],
])("a redirect to %s stays within the cluster, or is refused", async ([location, expected]) => {
  const url = await proxyTo(createServer((_request, response) => response.writeHead(307, { location }).end()));
  const { statusCode, headers } = await ask(`${url}/a/b/c`);
  const followed = headers.location && new URL(headers.location, "https://hub/fleet/clusters/paris/a/b/c").href;
  expect([statusCode, followed]).toEqual([expected ? 307 : 502, expected]);
});
