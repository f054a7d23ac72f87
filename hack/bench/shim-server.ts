// A program: serves a shim on each Unix socket that its arguments name, and answers at once.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";

const VERSION = JSON.stringify({ major: "1", minor: "34", gitVersion: "v1.34.3", platform: "linux/amd64" });

async function serve(socketPath: string): Promise<void> {
  let served = 0;
  const answer = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const body = await text(request);
    response.setHeader("content-type", "application/json");
    if (request.url === "/served") return void response.end(String(served));
    served++;
    if (request.method === "GET") return void response.end(VERSION);
    // As with real API servers, no two answers to a create are equal, so relays cannot merge them.
    const object = JSON.parse(body);
    response.statusCode = 201;
    response.end(JSON.stringify({ ...object, metadata: { ...object.metadata, uid: randomUUID() } }));
  };
  // Idle connections are never closed, so the baseline's stay warm.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    answer(request, response).catch(() => response.destroy());
  });
  await once(server.listen(socketPath), "listening");
}

for (const socketPath of process.argv.slice(2)) await serve(socketPath);
