import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { inject } from "vitest";
import { run, stdoutOf } from "../../src/playground/child.ts";
import { ControlPlane } from "../../src/playground/control-plane.ts";
import { Etcd } from "../../src/playground/etcd.ts";
import { scratchDir } from "./scratch.ts";

export interface ControlPlaneOptions {
  scheduler?: boolean;
  /** Without it there is no garbage collection, and a deleted namespace stays Terminating. */
  controllerManager?: boolean;
  apiServerFlags?: string[];
  /** Another control plane's etcd, to share. That one must be closed last. */
  etcd?: Etcd;
}

export type TestControlPlane = Awaited<ReturnType<typeof startControlPlane>>;

/** A real API server. It takes seconds to start, so share one among the tests of a file, and `close` it after them. */
export async function startControlPlane(name: string, options: ControlPlaneOptions = {}) {
  const binaries = inject("binaries");
  const dir = scratchDir(name);
  await writeServingCertificate(dir);
  const { signal } = new AbortController();
  const etcd = options.etcd ?? (await Etcd.launch({ binary: binaries.etcd, dir: join(dir, "etcd"), signal }));
  const closeEtcd = () => (options.etcd ? undefined : etcd.close());
  const plane = await ControlPlane.launch({
    name,
    dir,
    etcdUrl: etcd.url,
    binaries: {
      "kube-apiserver": binaries["kube-apiserver"],
      "kube-scheduler": options.scheduler ? binaries["kube-scheduler"] : undefined,
      "kube-controller-manager": options.controllerManager ? binaries["kube-controller-manager"] : undefined,
    },
    apiServerFlags: options.apiServerFlags,
    signal,
  }).catch(async (error) => {
    await closeEtcd();
    throw error;
  });
  const kubectl = [binaries.kubectl, `--kubeconfig=${plane.kubeconfig}`, `--cache-dir=${join(dir, "kubectl")}`];

  return {
    name,
    /** The path of the administrator's kubeconfig. */
    kubeconfig: plane.kubeconfig,
    server: plane.server,
    token: plane.token,
    caFile: plane.caFile,
    etcd,
    /** The API server's present process. SIGSTOP makes it hang. */
    get pid() {
      return plane.pid;
    },
    /** Gives kubectl's stdout. If kubectl fails, rejects with its stderr. */
    kubectl: (args: string[], { input }: { input?: string } = {}) => stdoutOf([...kubectl, ...args], { input }),
    /** Gives `{code, stdout, stderr}`, whether or not kubectl fails. */
    tryKubectl: (args: string[], { input }: { input?: string } = {}) => run([...kubectl, ...args], { input }),
    /** Kills the API server. */
    stop: () => plane.stop(),
    /** Starts it again on the same port, with the same objects. */
    start: () => plane.start(),
    /** Backs up etcd, and gives what `restore` takes. */
    async snapshot() {
      const snapshot = join(scratchDir("snapshot"), "data");
      await etcd.snapshot(snapshot);
      return snapshot;
    },
    async restore(snapshot: string) {
      await plane.stop();
      await etcd.restore(snapshot);
      await plane.start();
    },
    async close() {
      await plane.close();
      await closeEtcd();
      await rm(dir, { recursive: true, force: true });
    },
  };
}

/** Like the one that an API server would make for itself, but ECDSA: RSA keys are slow to make and to sign with. */
async function writeServingCertificate(dir: string): Promise<void> {
  const hosts = ["localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"];
  const names = ["IP:127.0.0.1", "IP:10.96.0.1", ...hosts.map((host) => `DNS:${host}`)];
  await stdoutOf([
    ...["openssl", "req", "-x509", "-nodes", "-days", "365", "-subj", `/CN=${randomUUID()}`],
    ...["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-addext", `subjectAltName=${names.join(",")}`],
    ...["-out", join(dir, "apiserver.crt"), "-keyout", join(dir, "apiserver.key")],
  ]);
}
