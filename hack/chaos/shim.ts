import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { systemClock } from "../../src/runtime/clock.ts";
import type { Dice } from "./dice.ts";
import { REMOTE } from "./layout.ts";

/** Long enough for faults to fall between a write and its answer. */
const MAX_ANSWER_MS = 100;
const REFUSED_FRACTION = 0.05;
const LARGE_ANSWER = { fraction: 0.2, padding: randomBytes(30_000).toString("base64") };

/** A write that reached a cluster, and what it was answered. */
export interface Arrival {
  write: number;
  /** The retry that sent it, or 0. */
  attempt: number;
  code: number;
  body: string;
}

export function urlOf(write: number, object: string): string {
  return `/objects/${object}?write=${write}`;
}

/** A cluster's endpoint. Its record is the truth against which the daemons' word is checked. */
export class RecordingShim {
  readonly arrivals: Arrival[] = [];
  readonly #server: Server;

  constructor(cluster: string, dice: Dice) {
    this.#server = createServer((request, response) => {
      const write = Number(request.url?.split("=").at(-1));
      const attempt = Number(String(request.headers["idempotency-key"]).split("-")[1] ?? 0);
      const code = dice.fraction() < REFUSED_FRACTION ? 409 : 201;
      const isLarge = REMOTE.includes(cluster) && dice.fraction() < LARGE_ANSWER.fraction;
      const body = JSON.stringify({ cluster, write, ...(isLarge && { padding: LARGE_ANSWER.padding }) });
      this.arrivals.push({ write, attempt, code, body });
      request.resume();
      systemClock.after(dice.between(0, MAX_ANSWER_MS), () => {
        response.writeHead(code, { "content-type": "application/json" }).end(body);
      });
    });
  }

  async listen(socketPath: string): Promise<void> {
    await once(this.#server.listen(socketPath), "listening");
  }

  /** Resolves when a write has arrived and is not yet answered, or when the time is up. */
  async nextArrival(timeoutMs: number): Promise<void> {
    await once(this.#server, "request", { signal: AbortSignal.timeout(timeoutMs) }).catch(() => {});
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }
}
