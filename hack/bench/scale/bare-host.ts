// A program: many nodes of the bare tree in one process.
import { once } from "node:events";
import { WebSocket } from "ws";
import { answerTo, type Request } from "../workload.ts";
import { type BareReply, type Pem, serveBare } from "./bare-node.ts";
import { serveCalls } from "./calls.ts";

const calls = {
  /** Dials the parent, and answers each message. With a certificate it relays too, and gives its URL. */
  async start(cluster: string, parentUrl: string, ca: string, pem: Pem | null): Promise<string | undefined> {
    const parent = new WebSocket(parentUrl, { ca, perMessageDeflate: false });
    await once(parent, "open");
    const server = pem && (await serveBare(pem, (reply) => parent.send(reply)));
    parent.on("error", () => {});
    parent.on("message", (message: Buffer) => {
      server?.broadcast(message);
      const { method, body }: Request = JSON.parse(message.toString());
      parent.send(JSON.stringify({ cluster, ...answerTo(method, body) } satisfies BareReply));
    });
    return server?.url;
  },
};
export type BareCalls = typeof calls;

serveCalls(calls);
