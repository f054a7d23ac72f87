import { existsSync } from "node:fs";
import { join } from "node:path";
import { inject } from "vitest";
import { Child } from "../../src/playground/child.ts";
import { scratchDir } from "./scratch.ts";

/** `kubectl proxy` on a Unix socket, which is the simplest real shim. */
export async function startKubectlProxy(kubeconfig: string) {
  const dir = scratchDir("proxy");
  const socket = join(dir, "sock");
  const command = [inject("binaries").kubectl, "proxy", `--kubeconfig=${kubeconfig}`, `--unix-socket=${socket}`];
  const proxy = new Child("kubectl proxy", command, { logFile: join(dir, "log") });
  await proxy.until(() => existsSync(socket), new AbortController().signal);
  return { socket, stop: () => proxy.stop("SIGKILL") };
}
