import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { WebSocketServer } from "ws";

export interface Pem {
  cert: string;
  key: string;
}

export interface BareReply {
  cluster: string;
  code: number;
  body: string;
}

export interface BareServer {
  url: string;
  broadcast(message: Buffer): void;
  close(): void;
}

/** A plain `wss` server on loopback, which hands on whatever its children send. */
export async function serveBare(pem: Pem, onReply: (reply: Buffer) => void): Promise<BareServer> {
  const server = createServer(pem);
  const children = new WebSocketServer({ server });
  children.on("connection", (child) => child.on("message", onReply).on("error", () => {}));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `wss://127.0.0.1:${(server.address() as AddressInfo).port}`,
    broadcast(message) {
      for (const child of children.clients) child.send(message);
    },
    close: () => server.close(),
  };
}
