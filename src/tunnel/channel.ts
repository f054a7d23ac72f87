import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import type { Clock } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { type Frame, LANES, LIMITS, TIMEOUTS } from "./protocol.ts";
import { Window } from "./window.ts";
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

/** What a channel with a queue of its own can do beyond sending in order. */
export interface Queue {
  /** How many bytes a stream's next frame may have. None while streams have enough in the queue. */
  readonly streamRoomBytes: number;
  /** The peer has offered pacing. */
  pace(clock: Clock): void;
  /** Calls back, perhaps at once, when this message is no longer in the queue. */
  whenLeft(frame: Frame, left: () => void): void;
  /** The clusters in whose name frames wait that a message would overtake. */
  overtakenSpeakers(): Set<string>;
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
  readonly queue?: Queue;
  start(events: ChannelEvents): void;
  /** Lifts the limit on frames from a stranger. */
  admit(): void;
  send(frame: Frame): void;
  /** Gives what is queued a moment to leave. */
  close(): void;
}

export class SocketChannel implements Channel, Queue {
  readonly queue: Queue = this;
  readonly certificate: string | undefined;
  readonly localHost: string | undefined;
  readonly remoteHost: string | undefined;
  readonly #secured: TLSSocket;
  readonly #transport: Socket;
  readonly #inbox = new Inbox();
  readonly #outbox = new Outbox();
  /** Those to be told that their frame has left. */
  readonly #left: (() => void)[] = [];
  #window: Window | undefined;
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

  /** Streams keep their lane short, so that one never waits behind much of another's data. */
  get streamRoomBytes(): number {
    const bytes = Math.min(LIMITS.dataBytes, this.#window?.stepBytes ?? LIMITS.dataBytes);
    return this.#outbox.bytesIn(LANES.stream) <= bytes ? bytes : 0;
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
        for (const frame of this.#inbox.read(bytes)) {
          events.frame(frame);
          if (frame.type !== "heartbeat" || !frame.echo) continue;
          this.#window?.echoed();
          this.#pump();
          events.drained?.();
        }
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
    if (frame.type === "bye") this.#stopPacing();
    this.#outbox.push(frame);
    this.#pump();
  }

  whenLeft(frame: Frame, left: () => void): void {
    if (!this.#outbox.whenLeft(frame, () => this.#left.push(left))) left();
  }

  pace(clock: Clock): void {
    this.#window = new Window(clock);
    this.#outbox.paced = true;
  }

  overtakenSpeakers(): Set<string> {
    return this.#outbox.overtakenSpeakers();
  }

  close(): void {
    if (this.#closing) return;
    this.#closing = true;
    this.#stopPacing();
    const timer = setTimeout(() => this.#secured.destroy(), TIMEOUTS.closeMs).unref();
    this.#secured.once("close", () => clearTimeout(timer));
  }

  /** No echo will be read any more, and what the socket takes may still arrive. */
  #stopPacing(): void {
    this.#window = undefined;
    this.#pump();
  }

  /** Hands the socket only what it can take now, so that an urgent frame can still go first. */
  #pump(): void {
    for (let more = true; more && this.#secured.writable && !this.#secured.writableNeedDrain; ) {
      this.#secured.cork();
      for (let count = 0; more && count < FRAGMENTS_PER_WRITE; count++) more = this.#writeFragment();
      this.#secured.uncork();
    }
    if (this.#closing && this.#outbox.bytes === 0 && this.#secured.writable) this.#secured.end();
    // Only now, since they may send.
    for (const left of this.#left.splice(0)) left();
  }

  #writeFragment(): boolean {
    if (this.#window?.takeAsk()) this.#outbox.push({ type: "heartbeat", ask: true });
    const window = this.#outbox.bytesIn(LANES.control) > 0 ? undefined : this.#window;
    if (this.#outbox.bytes === 0 || window?.admits() === false) return false;
    const fragment = this.#outbox.shift(window?.stepBytes);
    if (!fragment) return false;
    window?.sent(fragment.length);
    this.#secured.write(fragment);
    return true;
  }
}
