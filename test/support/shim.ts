import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { scratchDir } from "./scratch.ts";

interface ShimRequest {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: string;
}

interface ShimAnswer {
  /** The default is 200. */
  code?: number;
  headers?: Record<string, string>;
  /** Anything but a string or a Buffer is sent as JSON. */
  body?: unknown;
}

/** It may take its time. To misbehave, it uses the response itself and returns nothing. */
type Answerer = (
  request: ShimRequest,
  response: ServerResponse,
) => ShimAnswer | undefined | Promise<ShimAnswer | undefined>;

const DEFAULT_ANSWER: ShimAnswer = { body: { ok: true } };

/** An HTTP server on a Unix socket that records what it is asked, and answers as the test says. */
export class Shim {
  readonly socket = join(scratchDir("shim"), "sock");
  /** In order of arrival, held ones too. */
  readonly requests: ShimRequest[] = [];
  #answerer: Answerer = () => DEFAULT_ANSWER;
  #held: Promise<void> | undefined;

  readonly #server = createServer((incoming, response) => {
    const { method = "", url = "", headers } = incoming;
    buffer(incoming).then(
      (body) => this.#serve({ method, url, headers, body: body.toString() }, response),
      () => response.destroy(),
    );
  });

  /** Sets the answer to every request from now on. */
  answer(answer: ShimAnswer | Answerer): void {
    this.#answerer = typeof answer === "function" ? answer : () => answer;
  }

  /** Records requests but answers none, until the returned function is called. */
  hold(): () => void {
    let release = () => {};
    this.#held = new Promise((resolve) => {
      release = resolve;
    });
    return release;
  }

  /** Forgets the requests, the answer and any hold. */
  reset(): void {
    this.requests.length = 0;
    this.#held = undefined;
    this.answer(DEFAULT_ANSWER);
  }

  async start(): Promise<this> {
    if (!this.#server.listening) await once(this.#server.listen(this.socket), "listening");
    return this;
  }

  /** Cuts its connections and removes the socket. It can start again. */
  async stop(): Promise<void> {
    if (!this.#server.listening) return;
    const closed = once(this.#server.close(), "close");
    this.#server.closeAllConnections();
    await closed;
  }

  async #serve(request: ShimRequest, response: ServerResponse): Promise<void> {
    this.requests.push(request);
    await this.#held;
    const answer = await this.#answerer(request, response);
    if (!answer) return;
    const { code = 200, headers, body = "" } = answer;
    const raw = typeof body === "string" || Buffer.isBuffer(body);
    response.writeHead(code, { "content-type": raw ? "text/plain" : "application/json", ...headers });
    response.end(raw ? body : JSON.stringify(body));
  }
}

export function startShim(): Promise<Shim> {
  return new Shim().start();
}
