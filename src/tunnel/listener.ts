import { once } from "node:events";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { SecureContext } from "node:tls";
import { WebSocketServer } from "ws";
import { Alarm } from "../runtime/alarm.ts";
import { FatalError, messageOf } from "../runtime/errors.ts";
import { quietWarnings, type Warn } from "../runtime/log.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { ListenAddress } from "./address.ts";
import { type Channel, SocketChannel } from "./channel.ts";
import { LIMITS, TIMEOUTS } from "./protocol.ts";
import { byteStreamOf, secure } from "./secure.ts";

interface ListenerOptions {
  secureContext: () => SecureContext;
  /** Takes over a channel. Its handshake counts as in progress until this settles. */
  accept: (channel: Channel) => Promise<void>;
}

const BUSY = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";

/** Accepts links on any path. It paces handshakes, so that a crowd of dials cannot starve the links that it has. */
export class Listener {
  readonly #options: ListenerOptions;
  readonly #runtime: Runtime;
  readonly #server: Server;
  readonly #webSockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    autoPong: false,
    maxPayload: LIMITS.messageBytes,
  });
  /** When each began, oldest first. */
  readonly #handshakes = new Map<Socket, number>();
  /** Those of them that have yet to begin TLS. */
  readonly #waiting = new Map<Socket, Duplex>();
  readonly #pace: Alarm;
  readonly #warn: Warn;
  #nextStartMs = 0;

  constructor(options: ListenerOptions, runtime: Runtime) {
    const { clock, log, signal } = runtime;
    this.#options = options;
    this.#runtime = runtime;
    this.#warn = quietWarnings(log, clock);
    this.#pace = new Alarm(clock, signal, () => this.#startNext());
    const timeouts = { headersTimeout: TIMEOUTS.handshakeMs, requestTimeout: TIMEOUTS.handshakeMs };
    this.#server = createServer(
      { ...timeouts, connectionsCheckingInterval: Math.ceil(TIMEOUTS.handshakeMs / 3) },
      (_request, response) => {
        response.writeHead(426, { Upgrade: "websocket", Connection: "close", "Content-Type": "text/plain" });
        response.end("This is a clustercontroller tunnel. It speaks only WebSocket.\n");
      },
    );
    this.#server.maxConnections = LIMITS.links;
    this.#server.on("drop", () => this.#warn({ limit: LIMITS.links }, "refused a connection: too many links"));
    this.#server.on("upgrade", (request, _socket, head) => this.#enqueue(request, head));
  }

  /** Resolves with the port. */
  async listen({ host, port }: ListenAddress): Promise<number> {
    try {
      await once(this.#server.listen({ host, port, backlog: LIMITS.handshakes }), "listening");
    } catch (error) {
      throw new FatalError(`cannot listen for children: ${messageOf(error)}; change --tunnel-listen`);
    }
    this.#server.on("error", (error) => this.#warn({ cause: messageOf(error) }, "cannot accept a connection"));
    return (this.#server.address() as AddressInfo).port;
  }

  /** Stops accepting. The links belong to whoever accepted them. */
  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
    for (const socket of this.#handshakes.keys()) socket.destroy();
  }

  #enqueue(request: IncomingMessage, head: Buffer): void {
    const { socket } = request;
    socket.on("error", () => socket.destroy());
    const nowMs = this.#runtime.clock.monotonicMs();
    const [oldest] = this.#handshakes;
    // Otherwise a few idle strangers could hold every place.
    if (oldest && this.#handshakes.size >= LIMITS.handshakes && nowMs - oldest[1] > TIMEOUTS.crowdedHandshakeMs) {
      this.#handshakes.delete(oldest[0].destroy());
    }
    if (this.#handshakes.size >= LIMITS.handshakes) {
      this.#warn({ limit: LIMITS.handshakes }, "refused a connection: too many handshakes in progress");
      socket.end(BUSY, () => socket.destroy());
      return;
    }
    this.#handshakes.set(socket, nowMs);
    socket.once("close", () => {
      this.#handshakes.delete(socket);
      this.#waiting.delete(socket);
    });
    // Only TLS waits its turn. The upgrade is cheap, and tells the dialler that it need not look for another parent.
    this.#webSockets.handleUpgrade(request, socket, head, (webSocket) => {
      const stream = byteStreamOf(webSocket).on("error", () => socket.destroy());
      this.#waiting.set(socket, stream);
      this.#pace.within(this.#nextStartMs - nowMs);
    });
  }

  #startNext(): void {
    const [next] = this.#waiting;
    if (!next) return;
    const [socket, stream] = next;
    this.#waiting.delete(socket);
    this.#nextStartMs = this.#runtime.clock.monotonicMs() + TIMEOUTS.handshakePaceMs;
    if (this.#waiting.size > 0) this.#pace.within(TIMEOUTS.handshakePaceMs);
    secure(stream, "server", this.#options.secureContext())
      .then((secured) => this.#options.accept(new SocketChannel(secured, socket)))
      .catch((error: unknown) => {
        this.#runtime.log.debug({ from: socket.remoteAddress, cause: messageOf(error) }, "a handshake failed");
        socket.destroy();
      })
      .finally(() => this.#handshakes.delete(socket));
  }
}
