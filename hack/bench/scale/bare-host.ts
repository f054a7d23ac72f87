// A program: nodes of the bare tree.
import { once } from "node:events";
import { Agent, request as httpRequest } from "node:http";
import { WebSocket } from "ws";
import { answerTo, type Request } from "../workload.ts";
import { type BareReply, type Pem, serveBare } from "./bare-node.ts";
import { serveCalls } from "./calls.ts";

interface BareNode {
  name: string;
  parentUrl: string;
  ca: string;
  /** With it, the node relays. */
  pem?: Pem;
  /** The socket of its shim. */
  shim?: string;
}

const agent = new Agent({ keepAlive: true });

function askShim(
  socketPath: string,
  { method, url, body }: Request,
  reply: (code: number, body: string) => void,
): void {
  httpRequest({ socketPath, agent, method, path: url }, (response) => {
    const chunks: Buffer[] = [];
    response.on("data", (chunk: Buffer) => chunks.push(chunk));
    response.on("end", () => reply(Number(response.statusCode), Buffer.concat(chunks).toString()));
  }).end(body);
}

const calls = {
  /** Dials the parent, and answers each message. Gives a relay's URL. */
  async start({ name: cluster, parentUrl, ca, pem, shim }: BareNode): Promise<string | undefined> {
    const parent = new WebSocket(parentUrl, { ca, perMessageDeflate: false });
    await once(parent, "open");
    const server = pem && (await serveBare(pem, (reply) => parent.send(reply)));
    const reply = (code: number, body: string): void =>
      parent.send(JSON.stringify({ cluster, code, body } satisfies BareReply));
    parent.on("error", () => {});
    parent.on("message", (message: Buffer) => {
      server?.broadcast(message);
      const request: Request = JSON.parse(message.toString());
      if (shim) return askShim(shim, request, reply);
      const { code, body } = answerTo(request.method, request.body);
      reply(code, body);
    });
    return server?.url;
  },
};
export type BareCalls = typeof calls;

serveCalls(calls);
