import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { LOOPBACK } from "../../src/playground/ports.ts";

const THROTTLE_STEP_BYTES = 4096;

interface Connection {
  target: string;
  openedAtMs: number;
}

/**
 * One site's way out: an HTTP proxy to loopback ports, with faults. Unlike a proxy in front of one parent, it also
 * catches the addresses that a daemon learns later.
 */
export class Network {
  readonly connections = new Set<Connection>();
  /** Packets to and from these addresses vanish, and neither end is told of a close. */
  blackHoles: (string | undefined)[] = [];
  /** Towards the site, for each connection. */
  bytesPerSecond: number | undefined;
  /** From the site, for each connection. */
  upBytesPerSecond: number | undefined;
  /** If set, only connections to these addresses are slowed and counted. */
  thinTowards: (string | undefined)[] | undefined;
  /** What has crossed, in all those connections. */
  readonly bytes = { up: 0, down: 0 };
  /** Drops a connection that is silent for this long in either direction. */
  idleMs: number | undefined;
  readonly #sockets = new Set<Socket>();
  readonly #swallowed: Socket[] = [];
  readonly #server = createServer().on("connect", ({ url = "" }, client: Socket) => this.#tunnel(url, client));

  /** Gives the environment of a daemon at this site. */
  async start() {
    await once(this.#server.listen(0, LOOPBACK), "listening");
    return { HTTP_PROXY: `http://${LOOPBACK}:${this.port}` };
  }

  get port() {
    return (this.#server.address() as AddressInfo).port;
  }

  heal() {
    this.blackHoles = [];
    this.bytesPerSecond = this.upBytesPerSecond = this.idleMs = undefined;
    // A real network would now deliver their retransmissions. These dials would wait out their whole time-out.
    for (const socket of this.#swallowed.splice(0)) socket.destroy();
  }

  /** Ends every connection, and loses what was on its way. */
  cut() {
    for (const socket of this.#sockets) socket.destroy();
  }

  close() {
    this.#server.close();
    this.cut();
  }

  #tunnel(target: string, client: Socket) {
    this.#hold(client);
    if (this.blackHoles.includes(target)) return void this.#swallowed.push(client);
    const server = this.#hold(connect(Number(target.split(":").at(-1)), LOOPBACK));
    const connection = { target, openedAtMs: performance.now() };
    server.once("connect", () => {
      this.connections.add(connection);
      client.write("HTTP/1.1 200 Connection established\r\n\r\n");
    });
    server.once("close", () => this.connections.delete(connection));
    void this.#carry(target, client, server, "up");
    void this.#carry(target, server, client, "down");
  }

  #hold(socket: Socket) {
    this.#sockets.add(socket.setNoDelay());
    return socket.on("error", () => {}).on("close", () => this.#sockets.delete(socket));
  }

  async #carry(target: string, from: Socket, to: Socket, way: "up" | "down") {
    let idle: NodeJS.Timeout | undefined;
    try {
      for await (const bytes of from) {
        clearTimeout(idle);
        if (this.idleMs) idle = setTimeout(() => this.idleMs && from.destroy(), this.idleMs);
        for (let at = 0; at < bytes.length && !this.blackHoles.includes(target); at += THROTTLE_STEP_BYTES) {
          const part = bytes.subarray(at, at + THROTTLE_STEP_BYTES);
          const isThin = this.thinTowards?.includes(target) ?? true;
          const bytesPerSecond = isThin && (way === "up" ? this.upBytesPerSecond : this.bytesPerSecond);
          if (bytesPerSecond && to.writable) await sleep((part.length / bytesPerSecond) * 1000);
          if (isThin && to.writable) this.bytes[way] += part.length;
          to.write(part);
        }
      }
    } catch {
      // A reset ends the connection as a close does.
    }
    clearTimeout(idle);
    if (!this.blackHoles.includes(target)) to.end();
  }
}
