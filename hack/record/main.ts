// Records what this release stores, sends and offers, from real daemons, for test/compatibility to open ever after.
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ROOT } from "../../src/api/cluster.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { findBinaries } from "../../src/playground/binaries.ts";
import { ControlPlane } from "../../src/playground/control-plane.ts";
import { Etcd } from "../../src/playground/etcd.ts";
import { furnishSite } from "../../src/playground/simulated-sites.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { VERSION } from "../../src/runtime/version.ts";
import type { Recording } from "./recording.ts";
import { recordSession, type Site } from "./session.ts";

const TARGET = `test/compatibility/recordings/${VERSION}`;
const TIMEOUT_MS = 300_000;

async function record(): Promise<Recording> {
  const stopping = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => stopping.abort());
  const binaries = await findBinaries(["etcd", "kube-apiserver"], {
    env: process.env,
    say: console.error,
    signal: stopping.signal,
  });
  setTimeout(() => stopping.abort(new Error(`it took over ${TIMEOUT_MS / 1000} s`)), TIMEOUT_MS).unref();
  const { signal } = stopping;
  const dir = mkdtempSync(join(tmpdir(), "cc-record-"));
  const parts: { close(): unknown }[] = [];
  const own = <T extends { close(): unknown }>(part: T): T => {
    parts.unshift(part);
    return part;
  };
  try {
    const etcd = own(await Etcd.launch({ binary: binaries.etcd, dir: join(dir, "etcd"), signal }));
    const launch = async (name: string): Promise<Site> => {
      const options = { name, dir: join(dir, name), etcdUrl: etcd.url, binaries, signal };
      const { kubeconfig } = own(await ControlPlane.launch(options));
      const client = own(new KubeClient(loadKubeconfig({ path: kubeconfig }), { signal }));
      await furnishSite(client, name);
      return { kubeconfig, client };
    };
    return await recordSession({ root: await launch(ROOT), paris: await launch("paris"), dir, signal, own });
  } finally {
    for (const part of parts) await part.close();
    rmSync(dir, { recursive: true, force: true });
  }
}

try {
  const target = fileURLToPath(new URL(`../../${TARGET}`, import.meta.url));
  if (existsSync(target)) {
    throw new Error(
      `${TARGET} exists, and a release's recording is never made again; raise the version in package.json`,
    );
  }
  const recording = await record();
  mkdirSync(target, { recursive: true });
  for (const [name, value] of Object.entries(recording)) {
    writeFileSync(join(target, `${name}.json`), `${JSON.stringify(value, null, 2)}\n`, { flag: "wx" });
  }
  console.log(`recorded ${TARGET}`);
} catch (error) {
  console.error(`error: ${messageOf(error)}`);
  process.exitCode = 1;
}
