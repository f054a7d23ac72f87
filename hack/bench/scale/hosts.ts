import { type ChildProcess, fork } from "node:child_process";
import { once, setMaxListeners } from "node:events";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { Scope, unlessAborted } from "../../../src/kube/scope.ts";
import { entry } from "../../../src/runtime/collections.ts";
import type { Context } from "../benchmark.ts";
import type { Call, Calls, Reply } from "./calls.ts";

/** A process that runs many clusters, and answers calls. It ends when this one does. */
class Host<Served extends Calls> {
  readonly #child: ChildProcess;
  readonly #life: Scope;
  readonly #waiting = new Map<number, (reply: Reply) => void>();
  #calls = 0;

  constructor(program: string, signal: AbortSignal) {
    this.#life = new Scope(signal);
    setMaxListeners(0, this.#life.signal);
    // A real daemon has four threads to itself for files. Here a crowd would queue for them.
    const env = { ...process.env, UV_THREADPOOL_SIZE: "64" };
    // And a young generation to itself. In a small one, a crowd's garbage would live long enough to be kept.
    const execArgv = ["--max-old-space-size=4096", "--min-semi-space-size=128", "--max-semi-space-size=128"];
    this.#child = fork(program, { execArgv, detached: true, env });
    this.#child.on("message", (reply: Reply) => this.#waiting.get(reply.id)?.(reply));
    this.#child.on("error", (error) => this.#life.abort(error));
    this.#child.on("exit", (code, cause) => this.#life.abort(new Error(`a host process ended with ${cause ?? code}`)));
  }

  async call<Name extends keyof Served & string>(
    name: Name,
    ...args: Parameters<Served[Name]>
  ): Promise<Awaited<ReturnType<Served[Name]>>> {
    const id = ++this.#calls;
    const replied = new Promise<Reply>((resolve) => this.#waiting.set(id, resolve));
    this.#child.send({ id, name, args } satisfies Call);
    const { error, value } = await unlessAborted(replied, this.#life.signal).finally(() => this.#waiting.delete(id));
    if (error !== undefined) throw new Error(error);
    return value as Awaited<ReturnType<Served[Name]>>;
  }

  async close(): Promise<void> {
    if (this.#child.kill("SIGKILL")) await once(this.#child, "exit");
  }
}

/** The processes over which a fleet is spread. Each starts when it is first needed. */
export class Hosts<Served extends Calls> {
  readonly #context: Context;
  readonly #program: string;
  readonly #byNumber = new Map<number, Host<Served>>();

  private constructor(context: Context, program: string) {
    this.#context = context;
    this.#program = program;
  }

  /** The program is bundled, as the product is, because a loader's rewriting would slow it. */
  static async launch<Served extends Calls>(context: Context, source: URL): Promise<Hosts<Served>> {
    const outfile = join(context.dir, `${basename(source.pathname, ".ts")}.mjs`);
    await build({
      entryPoints: [fileURLToPath(source)],
      outfile,
      bundle: true,
      format: "esm",
      platform: "node",
      external: ["bufferutil", "utf-8-validate"],
      banner: { js: 'import{createRequire as __require_}from"node:module";const require=__require_(import.meta.url);' },
    });
    return new Hosts(context, outfile);
  }

  get all(): Host<Served>[] {
    return [...this.#byNumber.values()];
  }

  of(number: number): Host<Served> {
    const { own, signal } = this.#context;
    return entry(this.#byNumber, number, () => own(new Host<Served>(this.#program, signal)));
  }

  async close(): Promise<void> {
    await Promise.all(this.all.map((host) => host.close()));
  }
}
