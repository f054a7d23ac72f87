import { afterAll, test as base, beforeAll, beforeEach, expect } from "vitest";
import { releasedExecutable } from "../../hack/released.ts";
import { type Cluster, clusters, ROOT } from "../../src/api/cluster.ts";
import { type CommandSpec, clusterControllers } from "../../src/api/cluster-controller.ts";
import { configMaps, DEFAULT_NAMESPACE } from "../../src/api/core.ts";
import { CA_CONFIG_MAP, caFingerprint } from "../../src/identity/fingerprint.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import type { RunOptions } from "../../src/playground/child.ts";
import { type DaemonSpec, LocalFleet } from "../../src/playground/local-fleet.ts";
import { Command, type WithResults } from "./command.ts";
import { ControlPlanePool } from "./control-plane-pool.ts";
import {
  borrowControlPlane,
  type ControlPlaneOptions,
  startControlPlane,
  type TestControlPlane,
} from "./control-planes.ts";
import { PROGRAM_ENV } from "./environment.ts";
import { eventually } from "./eventually.ts";
import { executable } from "./executable.ts";
import { mintToken } from "./join-token.ts";
import { startKubectlProxy } from "./kubectl-proxy.ts";
import { scratchDir } from "./scratch.ts";
import { type Shim, startShim } from "./shim.ts";

const LOG_LINES_SHOWN = 60;
/** The default of `token create`. */
const TOKEN_TTL_MS = 24 * 3_600_000;

export interface Member extends DaemonSpec {
  /**
   * An API server for it, as the root always has. `true` borrows one that the file's tests share. Options, even `{}`,
   * give one that is as new, as suits a test that changes CRDs or RBAC.
   */
  controlPlane?: true | ControlPlaneOptions;
  /** A cluster that runs already, in place of `controlPlane`. The fleet leaves it running. */
  cluster?: Pick<TestControlPlane, "kubeconfig" | "kubectl" | "tryKubectl">;
  /** A recording shim. The default is to have one unless it has a control plane, a kubeconfig or a shim socket. */
  shim?: boolean;
  /** Runs the code of this release, such as "0.1.0". */
  release?: string;
}

export type Members = Record<string, Member>;

// Each test file loads this module anew, so each has a pool of its own.
const pool = new ControlPlanePool();
afterAll(() => pool.close());

/** Real daemon processes under a root with a real API server. */
export class Fleet {
  /** An administrator's client on the root. */
  client!: KubeClient;
  #local: LocalFleet | undefined;
  readonly #planes = new Map<string, TestControlPlane>();
  readonly #shims = new Map<string, Shim>();
  readonly #cleanUps: (() => unknown)[] = [];
  #commands = 0;

  /**
   * Starts the root, unless it runs already, and these members, parents first. Resolves once the root shows them
   * Online. Call it again for more members. The key `root` sets up the root itself.
   */
  async start(members: Members = {}): Promise<this> {
    const bin = executable();
    const all: Members = this.#local ? members : { [ROOT]: {}, ...members };
    const specs = await Promise.all(
      Object.entries(all).map(async ([name, member]) => [name, await this.#equip(name, member)]),
    );
    if (!this.#local) {
      const { kubeconfig } = this.controlPlane();
      this.client = new KubeClient(loadKubeconfig({ path: kubeconfig }));
      this.#local = new LocalFleet({
        executable: bin,
        dir: scratchDir("fleet"),
        kubeconfig,
        env: PROGRAM_ENV,
        flags: ["--heartbeat-interval=500ms", "--log-level=debug"],
        mintToken: (terms) => this.#mintToken(terms),
        signal: new AbortController().signal,
      });
    }
    await this.#local.add(Object.fromEntries(specs));
    const awaited = Object.entries(all).filter(([, member]) => member.wait !== false);
    await this.untilPhase("Online", ...awaited.map(([name, member]) => member.clusterName ?? name));
    return this;
  }

  /** Has address, pid, flags, env, logs(), records(), kill(signal), stop(), start(), restart(), exit and exited. */
  daemon(name: string) {
    return this.#started().daemon(name);
  }

  /** Restarts a daemon on today's build, with the same flags and state. */
  upgrade(name: string): Promise<void> {
    return this.daemon(name).restartOn(executable());
  }

  async rollBack(name: string, release: string): Promise<void> {
    await this.daemon(name).restartOn(await releasedExecutable(release));
  }

  shim(name: string): Shim {
    return this.#shims.get(name) ?? expect.fail(`${name} has no shim`);
  }

  controlPlane(name: string = ROOT): TestControlPlane {
    return this.#planes.get(name) ?? expect.fail(`${name} has no control plane`);
  }

  /** Runs an operator command on the root, and gives `{code, stdout, stderr}`. */
  async cli(args: string[], { release, ...options }: RunOptions & { release?: string } = {}) {
    return this.#started().cli(args, { ...options, executable: release && (await releasedExecutable(release)) });
  }

  /** Runs kubectl on the root, and gives its stdout. If kubectl fails, rejects with its stderr. */
  kubectl(args: string[], options?: { input?: string }): Promise<string> {
    return this.controlPlane().kubectl(args, options);
  }

  /** Starts `kubectl proxy` in front of the root's API server, and gives its socket, for a member's `shimSocket`. */
  async kubectlProxy(): Promise<string> {
    const proxy = await startKubectlProxy(this.controlPlane().kubeconfig);
    this.#cleanUps.push(() => proxy.stop());
    return proxy.socket;
  }

  /** Runs `token create` with these flags. */
  token(flags?: string[]): Promise<string> {
    return this.#started().token(flags);
  }

  cluster(name: string): Promise<Cluster | undefined> {
    return this.client.resource(clusters).get(name);
  }

  async untilPhase(phase: string, ...names: string[]): Promise<void> {
    if (names.length === 0) return;
    await eventually(async () => {
      const listed = await this.client.resource(clusters).list();
      const phases = Object.fromEntries(listed.map(({ metadata, status }) => [metadata.name, status?.phase]));
      expect(phases).toMatchObject(Object.fromEntries(names.map((name) => [name, phase])));
    });
  }

  /** Creates a ClusterController, in the root or in the cluster `origin`, and does not wait for it. */
  async submit(spec: CommandSpec, { name = `command-${++this.#commands}`, origin = ROOT as string } = {}) {
    const client =
      origin === ROOT ? this.client : new KubeClient(loadKubeconfig({ path: this.controlPlane(origin).kubeconfig }));
    if (origin !== ROOT) this.#cleanUps.push(() => client.close());
    await client.resource(clusterControllers).create({ metadata: { name }, spec });
    return new Command(client, name);
  }

  /** Creates a ClusterController, waits until it is Complete, and gives it with all its `results`. */
  async command(spec: CommandSpec, options?: { name?: string; origin?: string }): Promise<WithResults> {
    return (await this.submit(spec, options)).complete();
  }

  printLogs(): void {
    for (const daemon of this.#local?.daemons.values() ?? []) {
      const state = daemon.exit ? `ended with ${daemon.exit.signal ?? daemon.exit.code}` : "running";
      const lines = daemon.logs().trimEnd().split("\n").slice(-LOG_LINES_SHOWN);
      console.error([`--- ${daemon.name} (${state})`, ...lines].join("\n"));
    }
  }

  resetShims(): void {
    for (const shim of this.#shims.values()) shim.reset();
  }

  async close(): Promise<void> {
    await this.#local?.close();
    this.client?.close();
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) await cleanUp();
  }

  async #equip(name: string, { controlPlane, cluster, shim, release, ...spec }: Member): Promise<DaemonSpec> {
    if (release) spec.executable = await releasedExecutable(release);
    const wanted = controlPlane ?? (name === ROOT || undefined);
    if (cluster) {
      this.#planes.set(name, cluster);
      spec.kubeconfig ??= cluster.kubeconfig;
    } else if (wanted) {
      const plane = wanted === true ? await pool.take() : await unshared(name, wanted);
      this.#cleanUps.push(() => (wanted === true ? pool.giveBack(plane) : plane.close()));
      this.#planes.set(name, plane);
      spec.kubeconfig ??= plane.kubeconfig;
    }
    if (shim ?? !(spec.kubeconfig || spec.shimSocket)) {
      const started = await startShim();
      this.#cleanUps.push(() => started.stop());
      this.#shims.set(name, started);
      spec.shimSocket = started.socket;
    }
    return spec;
  }

  async #mintToken(terms): Promise<string> {
    const published = await this.client.resource(configMaps, DEFAULT_NAMESPACE).get(CA_CONFIG_MAP);
    const certificate = published?.data?.["ca.crt"] ?? expect.fail("the root has published no CA");
    const expiresAt = new Date(Date.now() + TOKEN_TTL_MS).toISOString();
    return await mintToken(this.client, caFingerprint(certificate), { ...terms, expiresAt });
  }

  #started(): LocalFleet {
    return this.#local ?? expect.fail("call fleet.start() first");
  }
}

function unshared(name: string, options: ControlPlaneOptions): Promise<TestControlPlane> {
  return Object.keys(options).length === 0 ? borrowControlPlane(name) : startControlPlane(name, options);
}

async function fleetFixture({ task }, use) {
  const fleet = new Fleet();
  await use(fleet);
  if (task.result?.state === "fail") fleet.printLogs();
  await fleet.close();
}

/** Gives a test a `fleet` to start, and an `otherFleet` with another root. A failed test prints their logs. */
export const test = base.extend<{ fleet: Fleet; otherFleet: Fleet }>({ fleet: fleetFixture, otherFleet: fleetFixture });

/** One fleet for all the tests of a file or a `describe`. Its shims are reset before each test. */
export function sharedFleet(members: Members): Fleet {
  const fleet = new Fleet();
  beforeAll(async () => {
    await fleet.start(members).catch((error) => {
      fleet.printLogs();
      throw error;
    });
  });
  beforeEach(({ onTestFailed }) => {
    fleet.resetShims();
    onTestFailed(() => fleet.printLogs());
  });
  afterAll(() => fleet.close());
  return fleet;
}
