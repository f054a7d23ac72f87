import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { messageOf } from "../runtime/errors.ts";
import { type Frame, LIMITS, TIMEOUTS } from "./protocol.ts";
import { Inbox, Outbox } from "./wire.ts";

/** Each write costs a pass through TLS and the WebSocket. Nothing can overtake within one. */
const FRAGMENTS_PER_WRITE = 4;

export interface ChannelEvents {
  frame(frame: Frame): void;
  /** Some byte arrived. */
  alive(): void;
  /** The bytes are not frames. Nothing more is read. */
  malformed(error: unknown): void;
  /** The backlog has shrunk. */
  drained?(): void;
  closed(cause: string): void;
}

/** A secured connection that carries frames in order. The simulation has its own. */
export interface Channel {
  /** The peer holds this certificate's key. Whether it is the fleet's is for the caller to check. */
  readonly certificate: string | undefined;
  readonly localHost: string | undefined;
  readonly remoteHost: string | undefined;
  readonly backlogBytes: number;
  /** Part of a large frame has arrived. */
  readonly midFrame?: boolean;
  start(events: ChannelEvents): void;
  /** Lifts the limit on frames from a stranger. */
  admit(): void;
  send(frame: Frame): void;
  /** Gives what is queued a moment to leave. */
  close(): void;
}

export class SocketChannel implements Channel {
  readonly certificate: string | undefined;
  readonly localHost: string | undefined;
  readonly remoteHost: string | undefined;
  readonly #secured: TLSSocket;
  readonly #transport: Socket;
  readonly #inbox = new Inbox();
  readonly #outbox = new Outbox();
  #closing = false;

  /** `transport` is the socket under the WebSocket. Its bytes count as life long before they make up a TLS record. */
  constructor(secured: TLSSocket, transport: Socket) {
    this.#secured = secured;
    this.#transport = transport;
    this.certificate = secured.getPeerX509Certificate()?.raw.toString("base64");
    this.localHost = transport.localAddress;
    this.remoteHost = transport.remoteAddress;
    secured.on("drain", () => this.#pump());
    secured.on("close", () => transport.destroy());
  }

  get backlogBytes(): number {
    return this.#outbox.bytes;
  }

  get midFrame(): boolean {
    return this.#inbox.midFrame;
  }

  start(events: ChannelEvents): void {
    if (this.#secured.destroyed) {
      events.closed("the connection was closed");
      return;
    }
    this.#transport.on("data", events.alive);
    this.#secured.on("drain", () => events.drained?.());
    this.#secured.on("error", (error) => events.closed(messageOf(error)));
    this.#secured.on("end", () => events.closed("the connection was closed"));
    this.#secured.on("close", () => events.closed("the connection was closed"));
    this.#secured.on("data", (bytes: Buffer) => {
      if (this.#closing) return;
      try {
        for (const frame of this.#inbox.read(bytes)) events.frame(frame);
      } catch (error) {
        events.malformed(error);
      }
    });
  }

  admit(): void {
    this.#inbox.frameBytes = LIMITS.frameBytes;
  }

  send(frame: Frame): void {
    if (this.#closing) return;
    this.#outbox.push(frame);
    this.#pump();
  }

  close(): void {
    if (this.#closing) return;
    this.#closing = true;
    this.#pump();
    const timer = setTimeout(() => this.#secured.destroy(), TIMEOUTS.closeMs).unref();
    this.#secured.once("close", () => clearTimeout(timer));
  }

  /** Hands the socket only what it can take now, so that an urgent frame can still go first. */
  #pump(): void {
    while (this.#secured.writable && !this.#secured.writableNeedDrain) {
      if (this.#outbox.bytes === 0) {
        if (this.#closing) this.#secured.end();
        return;
      }
      this.#secured.cork();
      for (let count = 0; count < FRAGMENTS_PER_WRITE; count++) {
        const fragment = this.#outbox.shift();
        if (fragment) this.#secured.write(fragment);
      }
      this.#secured.uncork();
    }
  }
}
