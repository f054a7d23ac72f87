import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { stdoutOf } from "../../src/playground/child.ts";
import { ControlPlane } from "../../src/playground/control-plane.ts";
import { Etcd } from "../../src/playground/etcd.ts";

export interface ControlPlaneOptions {
  scheduler?: boolean;
  /** Without it there is no garbage collection, and a deleted namespace stays Terminating. */
  controllerManager?: boolean;
  apiServerFlags?: string[];
  /** Another control plane's etcd, to share. That one must be closed last. */
  etcd?: Etcd;
}

export type Launched = Awaited<ReturnType<typeof launch>>;

/** Starts etcd and a control plane in `dir`. This knows nothing of vitest, so the global set-up can use it too. */
export async function launch(name: string, dir: string, binaries, options: ControlPlaneOptions = {}) {
  await writeServingCertificate(dir);
  const { signal } = new AbortController();
  const etcd =
    options.etcd ?? (await Etcd.launch({ binary: binaries.etcd, dir: join(dir, "etcd"), fsync: false, signal }));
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

  return {
    plane,
    etcd,
    /** Kills the API server. */
    stop: () => plane.stop(),
    /** Starts it again on the same port, with the same objects. */
    start: () => plane.start(),
    snapshot: (toDir: string) => etcd.snapshot(toDir),
    async restore(fromDir: string) {
      await plane.stop();
      await etcd.restore(fromDir);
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
