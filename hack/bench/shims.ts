import { existsSync } from "node:fs";
import { Agent } from "node:http";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { exchange, type RawResponse } from "../../src/kube/exchange.ts";
import { Child } from "../../src/playground/child.ts";
import type { Context } from "./benchmark.ts";
import type { Request } from "./workload.ts";

const SERVER = fileURLToPath(new URL("shim-server.ts", import.meta.url));
const TIMEOUT_MS = 30_000;

/** Every cluster's endpoint. A process of their own serves them, so that they never wait for the one that measures. */
export class Shims {
  readonly #dir: string;
  readonly #agent = new Agent({ keepAlive: true });

  private constructor(dir: string) {
    this.#dir = dir;
  }

  static async launch({ dir, signal, own }: Context, clusters: readonly string[]): Promise<Shims> {
    const shims = new Shims(dir);
    const sockets = clusters.map((cluster) => shims.socketOf(cluster));
    const command = [process.execPath, "--import", import.meta.resolve("tsx"), SERVER, ...sockets];
    const child = new Child("the shim server", command, { logFile: join(dir, "shims.log") });
    own({ close: () => child.stop("SIGKILL") });
    own({ close: () => shims.#agent.destroy() });
    await child.until(() => sockets.every((socket) => existsSync(socket)), signal);
    return shims;
  }

  socketOf(cluster: string): string {
    return join(this.#dir, `${cluster}.sock`);
  }

  /** Asks a shim directly, on a kept-alive connection. */
  request(cluster: string, { method, url, body }: Request): Promise<RawResponse> {
    const options = { socketPath: this.socketOf(cluster), agent: this.#agent, method, path: url };
    return exchange(options, { body, timeoutMs: TIMEOUT_MS });
  }

  /** How many requests the cluster's shim has answered, these questions aside. */
  async served(cluster: string): Promise<number> {
    return Number((await this.request(cluster, { method: "GET", url: "/served" })).body.toString());
  }
}
