import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import { FatalError, messageOf } from "../runtime/errors.ts";

export const LOOPBACK = "127.0.0.1";

/** Below the ephemeral range of Linux and macOS, so no outgoing connection takes a port while its server is down. */
const PORTS = { first: 20_000, last: 29_999 };
const TRIES = 200;

export interface Port {
  number: number;
  /** `host:port`. */
  address: string;
  release(): void;
}

/**
 * A free TCP port on loopback that no other caller gets, in any process, until it is released. The lock is the UDP
 * port of the same number: it leaves the TCP one to a server that comes and goes, and ends with its holder.
 */
export async function reservePort(): Promise<Port> {
  let cause: unknown;
  for (let tries = 0; tries < TRIES; tries++) {
    const number = randomInt(PORTS.first, PORTS.last + 1);
    const lock = createSocket("udp4").unref();
    try {
      await once(lock.bind(number, LOOPBACK), "listening");
      const probe = createServer((socket) => socket.destroy()).listen(number, LOOPBACK);
      await once(probe, "listening");
      await once(probe.close(), "close");
      let held = true;
      const release = (): void => {
        if (held) lock.close();
        held = false;
      };
      return { number, address: `${LOOPBACK}:${number}`, release };
    } catch (error) {
      cause = error;
      lock.close();
    }
  }
  throw new FatalError(`found no free port from ${PORTS.first} to ${PORTS.last} on ${LOOPBACK}: ${messageOf(cause)}`);
}
