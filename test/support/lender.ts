import { once } from "node:events";
import { mkdtemp } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { messageOf } from "../../src/runtime/errors.ts";
import { cpuSeconds } from "./cpu.ts";
import { noteFirstState } from "./first-state.ts";
import { type Launched, launch } from "./launch.ts";

/** Each holds some 400 MB. */
const MAX_IDLE = 6;

interface Lendable extends Launched {
  /** Absent from one that may not be lent again. */
  empty?: () => Promise<void>;
  /** How much of each process's CPU a borrower has been told of. */
  charged: Map<number, number>;
}

/**
 * Lends API servers to the test files of a run. A loan is a connection, on which a line of JSON asks and another
 * answers. A server is lent again only if it was returned, never stopped, and then seen to be as new.
 */
export class Lender {
  readonly #binaries;
  readonly #dir: string;
  readonly #server = createServer((socket) => this.#accept(socket));
  readonly #loans = new Map<Socket, Promise<void>>();
  /** Each settles once it is emptied, or has been thrown away. */
  readonly #idle: Promise<Lendable | undefined>[] = [];

  constructor(binaries, dir: string) {
    this.#binaries = binaries;
    this.#dir = dir;
  }

  /** Gives the path of its socket. */
  async listen(): Promise<string> {
    const path = join(this.#dir, "socket");
    await once(this.#server.listen(path), "listening");
    return path;
  }

  async close(): Promise<void> {
    this.#server.close();
    for (const socket of this.#loans.keys()) socket.destroy();
    await Promise.all(this.#loans.values());
    await Promise.all(this.#idle.splice(0).map(async (lent) => (await lent)?.close()));
  }

  #accept(socket: Socket): void {
    const loan = this.#serve(socket).finally(() => this.#loans.delete(socket));
    this.#loans.set(socket, loan);
  }

  async #serve(socket: Socket): Promise<void> {
    const lines = createInterface({ input: socket });
    // A borrower that is killed resets its connection, which ends the loan like any other close.
    for (const emitter of [socket, lines]) emitter.prependListener("error", () => lines.close());
    socket.on("close", () => lines.close());
    let lent: Lendable | undefined;
    const act = async ({ action, argument }) => {
      lent ??= (await this.#idle.shift()) ?? (await this.#launch());
      if (action === "borrow") return { ...addressOf(lent), cpuSeconds: charge(lent) };
      const cpuSeconds = charge(lent);
      if (action === "return") {
        if (lent.empty && this.#idle.length < MAX_IDLE) this.#idle.push(emptied(lent));
        else await lent.close();
        lent = undefined;
        return { cpuSeconds };
      }
      if (action === "stop" || action === "restore") lent.empty = undefined;
      await lent[action](argument);
      return { pid: pidOf(lent), cpuSeconds };
    };
    try {
      for await (const line of lines) {
        const answer = await act(JSON.parse(line)).catch((error) => ({ error: messageOf(error) }));
        socket.write(`${JSON.stringify(answer)}\n`);
      }
    } catch {
      socket.destroy();
    }
    await lent?.close();
  }

  async #launch(): Promise<Lendable> {
    const launched = await launch("lent", await mkdtemp(join(this.#dir, "plane-")), this.#binaries);
    const empty = await noteFirstState(launched).catch(() => undefined);
    return { ...launched, empty, charged: new Map() };
  }
}

async function emptied(lent: Lendable): Promise<Lendable | undefined> {
  try {
    // The borrower may have left it frozen.
    process.kill(lent.plane.pid, "SIGCONT");
    await lent.empty();
    return lent;
  } catch (error) {
    console.error(`An API server is not lent again: ${messageOf(error)}`);
    await lent.close();
    return undefined;
  }
}

function addressOf({ plane: { name, kubeconfig, server, token, caFile, pid } }: Lendable) {
  return { name, kubeconfig, server, token, caFile, pid };
}

function pidOf({ plane }: Lendable): number | null {
  try {
    return plane.pid;
  } catch {
    return null;
  }
}

/** The CPU seconds that it has used since the last call. */
function charge(lent: Lendable): number {
  let sum = 0;
  for (const pid of [pidOf(lent), lent.etcd.pid]) {
    if (!pid) continue;
    const used = cpuSeconds(pid);
    sum += Math.max(0, used - (lent.charged.get(pid) ?? 0));
    lent.charged.set(pid, used);
  }
  return sum;
}
