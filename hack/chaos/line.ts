import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { LOOPBACK } from "../../src/playground/ports.ts";

/** Small enough that a thin line is never silent for a heartbeat. */
const STEP_BYTES = 1024;

/** A daemon's way to ports on loopback, which can be made thin, reset or cut. */
export class Line {
  /** In each direction of each connection. */
  bytesPerSecond: number | undefined;
  /** It takes no new connection. */
  isCut = false;
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();

  /** Without a port to lead to, it is an HTTP proxy, and so also carries the dials to parents that are learnt later. */
  constructor(port?: number) {
    this.#server = port
      ? createServer((client) => this.#join(client, port))
      : createHttpServer().on("connect", ({ url = "" }, client: Socket) => {
          this.#join(client, Number(url.split(":").at(-1)), "HTTP/1.1 200 Connection established\r\n\r\n");
        });
  }

  /** Gives its `host:port`. */
  async listen(): Promise<string> {
    await once(this.#server.listen(0, LOOPBACK), "listening");
    return `${LOOPBACK}:${(this.#server.address() as AddressInfo).port}`;
  }

  /** Breaks every connection. */
  reset(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  close(): void {
    this.#server.close();
    this.reset();
  }

  #join(client: Socket, port: number, greeting = ""): void {
    this.#hold(client);
    if (this.isCut) {
      client.destroy();
      return;
    }
    const server = this.#hold(connect(port, LOOPBACK, () => client.write(greeting)));
    void this.#carry(client, server);
    void this.#carry(server, client);
  }

  #hold(socket: Socket): Socket {
    this.#sockets.add(socket.setNoDelay());
    return socket.on("error", () => {}).on("close", () => this.#sockets.delete(socket));
  }

  async #carry(from: Socket, to: Socket): Promise<void> {
    try {
      for await (let bytes of from as AsyncIterable<Buffer>) {
        for (; this.bytesPerSecond && bytes.length > 0; bytes = bytes.subarray(STEP_BYTES)) {
          await sleep((Math.min(bytes.length, STEP_BYTES) / this.bytesPerSecond) * 1000);
          to.write(bytes.subarray(0, STEP_BYTES));
        }
        to.write(bytes);
      }
      to.end();
    } catch {
      to.destroy();
    }
  }
}
