import type { IncomingMessage, RequestOptions } from "node:http";
import { urlToHttpOptions } from "node:url";
import type { KubeObject, Resource } from "../api/meta.ts";
import { type Clock, sleep, systemClock } from "../runtime/clock.ts";
import type { Meter } from "../runtime/meter.ts";
import { VERSION } from "../runtime/version.ts";
import type { Connection, ConnectionOptions } from "./connection.ts";
import { apiErrorOf, retryAfterMs, TransportError } from "./errors.ts";
import { type RawResponse, readResponse, readText, send, transportErrorOf } from "./exchange.ts";
import type { KindGuard } from "./kind-guard.ts";
import { Objects } from "./objects.ts";
import type { KubeRequest, Requester } from "./requester.ts";
import { Scope, unlessAborted } from "./scope.ts";

const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_ATTEMPTS = 10;
const MAX_REFUSAL_BYTES = 64 * 1024;

export type { KubeRequest };

interface ClientOptions {
  signal?: AbortSignal;
  meter?: Meter | undefined;
  clock?: Clock;
  random?: () => number;
}

/**
 * Requests to one API server. It follows no redirect, and repeats a request only where that cannot do anything
 * twice: after a 429 or a 401, which the server gives before it acts, and a GET that met a dead kept-alive socket.
 */
export class KubeClient implements Requester {
  /** These also serve each informer on this client that is given none. */
  readonly clock: Clock;
  readonly random: () => number;
  readonly connection: Connection;
  /** If set, the informers on this client ask it before they believe a deletion. */
  kindGuard: KindGuard | undefined;
  readonly #origin: RequestOptions;
  readonly #pathPrefix: string;
  readonly #lifetime: Scope;
  readonly #meter: Meter | undefined;

  /** The signal aborts every request of this client. Several clients may share one connection. */
  constructor(
    connection: Connection,
    { signal, meter, clock = systemClock, random = Math.random }: ClientOptions = {},
  ) {
    const url = new URL(connection.server);
    const { protocol, hostname, port } = urlToHttpOptions(url);
    this.connection = connection;
    this.#origin = { protocol, hostname, port };
    this.#pathPrefix = url.pathname.replace(/\/+$/, "");
    this.#lifetime = new Scope(signal);
    this.#meter = meter;
    this.clock = clock;
    this.random = random;
  }

  /** Without a namespace, a namespaced resource is listed and watched across all of them. */
  resource<T extends KubeObject>(resource: Resource<T>, namespace?: string): Objects<T> {
    return new Objects(this, resource, namespace);
  }

  /** Gives the answer whatever its status. Throws only TransportError. */
  request(request: KubeRequest): Promise<RawResponse> {
    return this.#exchange(request, readResponse);
  }

  /** The same as text, which leaves far less memory behind where many large answers follow each other. */
  text(request: KubeRequest): Promise<RawResponse<string>> {
    return this.#exchange(request, readText);
  }

  /** Sends and receives JSON. Any status but 2xx is an ApiError. */
  async json<T>(request: KubeRequest<unknown>): Promise<T> {
    const body = request.body === undefined ? undefined : JSON.stringify(request.body);
    const headers = { accept: "application/json", ...(body && { "content-type": "application/json" }) };
    return this.parse(request, await this.request({ ...request, body, headers: { ...headers, ...request.headers } }));
  }

  /** Reads an answer as `json` does, for a caller that needs its headers or its size too. */
  parse<T>(request: KubeRequest<unknown>, response: RawResponse<Buffer | string>): T {
    if (response.status < 200 || response.status > 299)
      throw apiErrorOf({ ...response, body: Buffer.from(response.body) });
    const answer = `the answer to ${request.method} ${request.path}`;
    if (response.truncated) throw new Error(`${answer} is over the limit of ${Buffer.byteLength(response.body)} bytes`);
    try {
      return JSON.parse(response.body.toString());
    } catch {
      throw new Error(`${answer} is not JSON; is ${this.connection.server} a Kubernetes API server?`);
    }
  }

  /** Gives the answer as a stream, whatever its status. The time-out ends with its head; the signals do not. */
  async open(request: KubeRequest): Promise<IncomingMessage> {
    const scope = new Scope(this.#lifetime.signal, request.signal);
    try {
      const response = await this.#send(request, scope);
      scope.clearDeadline();
      return response.once("close", () => scope.close());
    } catch (error) {
      scope.close();
      throw error;
    }
  }

  /** Aborts this client's requests and lets go of its sockets. */
  close(): void {
    this.#lifetime.abort(new Error("the Kubernetes client is closed"));
    this.connection.close();
  }

  async #exchange<T>(
    request: KubeRequest,
    read: (response: IncomingMessage, signal: AbortSignal, maxBodyBytes?: number) => Promise<T>,
  ): Promise<T> {
    const scope = new Scope(this.#lifetime.signal, request.signal);
    try {
      return await read(await this.#send(request, scope), scope.signal, request.maxBodyBytes);
    } finally {
      scope.close();
    }
  }

  async #send(request: KubeRequest, scope: Scope): Promise<IncomingMessage> {
    const { signal } = scope;
    const timeoutMs = request.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const tooLate = `no answer from ${this.connection.server} within ${timeoutMs / 1000} s`;
    let deadlineMs = this.clock.monotonicMs() + timeoutMs;
    scope.setDeadline(this.clock, timeoutMs, tooLate);
    let reloaded = false;

    for (let attempt = 1; ; attempt++) {
      const last = attempt === MAX_ATTEMPTS;
      const leftMs = deadlineMs - this.clock.monotonicMs();
      if (this.connection.waitsForLogin) scope.clearDeadline();
      const credentials = await this.#credentials(signal);
      if (this.connection.waitsForLogin) {
        deadlineMs = this.clock.monotonicMs() + leftMs;
        scope.setDeadline(this.clock, leftMs, tooLate);
      }
      let response: IncomingMessage;
      try {
        response = await send(this.#optionsFor(request, credentials), request.body, signal);
      } catch (error) {
        if (!last && request.method === "GET" && error instanceof TransportError && error.staleSocket) continue;
        if (!this.#lifetime.signal.aborted && !request.signal?.aborted) this.#count(request, "error");
        throw error;
      }
      this.#count(request, String(response.statusCode));

      const waitMs = response.statusCode === 429 ? retryAfterMs(response.headers) : undefined;
      const throttled = waitMs !== undefined && this.clock.monotonicMs() + waitMs < deadlineMs;
      const unauthorized = response.statusCode === 401 && !reloaded;
      if (last || !(throttled || unauthorized)) return response;

      await readResponse(response, signal, MAX_REFUSAL_BYTES);
      if (throttled) {
        await sleep(this.clock, waitMs, signal);
      } else {
        this.connection.refused(credentials);
        reloaded = true;
      }
    }
  }

  #count({ method }: KubeRequest, code: string): void {
    this.#meter?.count("api_requests_total", { method, code });
  }

  async #credentials(signal: AbortSignal): Promise<ConnectionOptions> {
    try {
      signal.throwIfAborted();
      return await unlessAborted(this.connection.requestOptions(), signal);
    } catch (error) {
      throw transportErrorOf(error, signal, { maybeSent: false });
    }
  }

  #optionsFor({ method, path, headers }: KubeRequest, credentials: ConnectionOptions): RequestOptions {
    return {
      ...this.#origin,
      ...credentials,
      method,
      path: this.#pathPrefix + path,
      // Of two headers with one name, in any letter case, Node sends the later.
      headers: { "user-agent": `clustercontroller/${VERSION}`, ...headers, ...proofFor(headers, credentials) },
    };
  }
}

/** A request that impersonates someone has that user's rights, and not those of one whom the kubeconfig impersonates. */
function proofFor(asked: KubeRequest["headers"], { headers }: ConnectionOptions): ConnectionOptions["headers"] {
  if (!Object.keys(asked ?? {}).some((name) => /^impersonate-user$/i.test(name))) return headers;
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !/^impersonate-/i.test(name)));
}
