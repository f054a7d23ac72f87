import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { inject } from "vitest";
import { run, stdoutOf } from "../../src/playground/child.ts";
import { binaries } from "./binaries.ts";
import { borrowed } from "./cpu.ts";
import { type ControlPlaneOptions, launch } from "./launch.ts";
import { scratchDir } from "./scratch.ts";

export type { ControlPlaneOptions };
export type TestControlPlane = ReturnType<typeof forTests>;

/** A real API server that no other test has seen. It takes seconds to start, so borrow one if you can. */
export async function startControlPlane(name: string, options: ControlPlaneOptions = {}) {
  const { plane, etcd, ...controls } = await launch(name, scratchDir(name), binaries(), options);
  return Object.assign(forTests(name, plane, controls), { etcd });
}

/** A real API server that holds only what a new one does, and is this caller's alone until `close`. */
export async function borrowControlPlane(name: string): Promise<TestControlPlane> {
  binaries();
  const socket = connect(inject("lender"));
  await once(socket, "connect");
  const answers = createInterface({ input: socket })[Symbol.asyncIterator]();
  const plane = {};
  const ask = async (action: string, argument?: string) => {
    socket.write(`${JSON.stringify({ action, argument })}\n`);
    const { value = '{"error": "the lender hung up"}' } = await answers.next();
    const { error, cpuSeconds, ...state } = JSON.parse(value);
    if (error) throw new Error(`could not ${action} the control plane of ${name}: ${error}`);
    borrowed.cpuSeconds += cpuSeconds;
    Object.assign(plane, state);
  };
  await ask("borrow");

  const kubeconfig = join(scratchDir(name), "kubeconfig");
  const renamed = readFileSync(plane.kubeconfig, "utf8").replaceAll(`: ${plane.name}\n`, `: ${JSON.stringify(name)}\n`);
  writeFileSync(kubeconfig, renamed, { mode: 0o600 });
  let closed: Promise<unknown> | undefined;
  const controls = {
    stop: () => ask("stop"),
    start: () => ask("start"),
    snapshot: (toDir: string) => ask("snapshot", toDir),
    restore: (fromDir: string) => ask("restore", fromDir),
    async close() {
      closed ??= ask("return").finally(() => socket.destroy());
      await closed;
    },
  };
  return forTests(name, plane, controls, kubeconfig);
}

function forTests(name: string, plane, controls, kubeconfig: string = plane.kubeconfig) {
  const kubectl = [binaries().kubectl, `--kubeconfig=${kubeconfig}`, `--cache-dir=${scratchDir("kubectl")}`];
  return {
    name,
    /** The path of the administrator's kubeconfig. */
    kubeconfig,
    server: plane.server as string,
    token: plane.token as string,
    caFile: plane.caFile as string,
    /** The API server's present process. SIGSTOP makes it hang. */
    get pid(): number {
      return plane.pid;
    },
    /** Gives kubectl's stdout. If kubectl fails, rejects with its stderr. */
    kubectl: (args: string[], { input }: { input?: string } = {}) => stdoutOf([...kubectl, ...args], { input }),
    /** Gives `{code, stdout, stderr}`, whether or not kubectl fails. */
    tryKubectl: (args: string[], { input }: { input?: string } = {}) => run([...kubectl, ...args], { input }),
    /** Kills the API server. */
    stop: (): Promise<void> => controls.stop(),
    /** Starts it again on the same port, with the same objects. */
    start: (): Promise<void> => controls.start(),
    /** Backs up etcd, and gives what `restore` takes. */
    async snapshot() {
      const snapshot = join(scratchDir("snapshot"), "data");
      await controls.snapshot(snapshot);
      return snapshot;
    },
    restore: (snapshot: string): Promise<void> => controls.restore(snapshot),
    close: (): Promise<void> => controls.close(),
  };
}
