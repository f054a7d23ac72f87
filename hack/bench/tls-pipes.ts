import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Child } from "../../src/playground/child.ts";
import type { Context } from "./benchmark.ts";
import type { Pipe } from "./tls-pipe-process.ts";

const PROGRAM = fileURLToPath(new URL("tls-pipe-process.ts", import.meta.url));

export interface PipesOptions {
  hops: number;
  apiPort: number;
  cert: string;
  key: string;
  /** The two ends are plain HTTP proxies, as a gateway and a member must be to know who asks for what. */
  parsesHttp: boolean;
}

/**
 * The least that Node needs to carry a request over some hops: a process in place of each daemon, with the same
 * layers of TLS, but with no WebSocket, frames or checks. Gives the port of the first.
 */
export async function launchTlsPipes(
  { dir, signal, own }: Context,
  { hops, apiPort, cert, key, parsesHttp }: PipesOptions,
): Promise<{ port: number; pids: number[] }> {
  // The member and the gateway have the stream's TLS inside the link's. A relay has only its links'.
  const relays = Array.from({ length: hops - 1 }, () => ({ layersIn: 1, layersOut: 1, parsesHttp: false }));
  const chain = [{ layersIn: 2, layersOut: 1, parsesHttp }, ...relays, { layersIn: 1, layersOut: 2, parsesHttp }];
  const pids: number[] = [];
  let port = apiPort;
  for (const [index, layers] of chain.entries()) {
    const path = join(dir, `${parsesHttp ? "proxy" : "pipe"}-${hops}-${index}`);
    const pipe: Pipe = { cert, key, ...layers, toPort: port, portFile: `${path}.port` };
    writeFileSync(`${path}.json`, JSON.stringify(pipe), { mode: 0o600 });
    writeFileSync(pipe.portFile, "");
    const command = [process.execPath, "--import", import.meta.resolve("tsx"), PROGRAM, `${path}.json`];
    const child = new Child("a TLS pipe", command, { logFile: `${path}.log` });
    own({ close: () => child.stop("SIGKILL") });
    const listensOn = (): number => Number(readFileSync(pipe.portFile, "utf8"));
    await child.until(() => listensOn() > 0, signal);
    port = listensOn();
    pids.push(child.pid);
  }
  return { port, pids };
}
