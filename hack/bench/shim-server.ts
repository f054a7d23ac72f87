// A program: serves a shim on each Unix socket that its arguments name, and answers at once.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { answerTo } from "./workload.ts";

async function serve(socketPath: string): Promise<void> {
  let served = 0;
  const answer = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const body = await text(request);
    response.setHeader("content-type", "application/json");
    if (request.url === "/served") return void response.end(String(served));
    served++;
    const answer = answerTo(request.method, body);
    response.statusCode = answer.code;
    response.end(answer.body);
  };
  // Idle connections are never closed, so the baseline's stay warm.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    answer(request, response).catch(() => response.destroy());
  });
  await once(server.listen(socketPath), "listening");
}

for (const socketPath of process.argv.slice(2)) await serve(socketPath);
