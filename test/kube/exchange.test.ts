import { once } from "node:events";
import http from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { exchange } from "../../src/kube/exchange.ts";
import { scratchDir } from "../support/scratch.ts";

const timeoutMs = 30_000;

async function serve(handler: http.RequestListener) {
  const socketPath = join(scratchDir("exchange"), "s");
  const server = http.createServer(handler);
  await once(server.listen(socketPath), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { socketPath };
}

test.for(["GET", "DELETE", "POST"])("the body of a %s arrives whole", async (method) => {
  const target = await serve((request, response) => request.pipe(response));
  const response = await exchange({ ...target, method }, { body: "héllo", timeoutMs, maxBodyBytes: 6 });
  expect(response).toMatchObject({ status: 200, body: Buffer.from("héllo"), truncated: false });
});

test("a body that never ends is cut at the limit", async () => {
  const target = await serve((_request, response) => response.write("0123456789"));
  const response = await exchange(target, { timeoutMs, maxBodyBytes: 4 });
  expect(response).toMatchObject({ body: Buffer.from("0123"), truncated: true });
});

test.for([
  ["chunked", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"],
  ["ended by the connection", "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\na"],
] as const)("the deadline covers a body that is %s", async ([, start]) => {
  const target = await serve((request) => request.socket.write(start));
  await expect(exchange(target, { timeoutMs: 200 })).rejects.toMatchObject({ timedOut: true, maybeSent: true });
});

test.for([
  ["half a body", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"],
  ["an upgrade", "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: other\r\n\r\n"],
  ["something other than HTTP", "hello\n"],
  ["nothing", ""],
] as const)("an answer of %s is a failure that may have had its effect", async ([, answer]) => {
  const target = await serve((request) => request.socket.end(answer));
  await expect(exchange(target, { timeoutMs })).rejects.toMatchObject({ timedOut: false, maybeSent: true });
});

test("a request surely never left if nothing listens, it is malformed, or it was aborted first", async () => {
  const target = await serve((_request, response) => response.end());
  const unsent = { name: "TransportError", timedOut: false, maybeSent: false };
  await expect(exchange({ socketPath: `${target.socketPath}x` }, { timeoutMs })).rejects.toMatchObject(unsent);
  await expect(exchange({ ...target, path: "/a b" }, { timeoutMs })).rejects.toMatchObject(unsent);
  await expect(exchange(target, { timeoutMs, signal: AbortSignal.abort() })).rejects.toMatchObject(unsent);
});
