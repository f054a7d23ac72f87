import { join } from "node:path";
import { ROOT } from "../api/cluster.ts";
import { FatalError } from "../runtime/errors.ts";
import { type Output, type RunOptions, run, stdoutOf } from "./child.ts";
import { DaemonProcess } from "./daemon-process.ts";
import { type Port, reservePort } from "./ports.ts";

/** More would only make each start slower, until their dials time out. */
const CONCURRENT_STARTS = 4;

/** The user's settings are meant for a real fleet, and their proxy cannot reach our loopback. */
const FOREIGN_VARIABLES = /^(CLUSTERCONTROLLER_.*|KUBERNETES_.*|(HTTPS?|ALL|NO)_PROXY)$/i;

interface LocalFleetOptions {
  /** The path of bin/clustercontroller. */
  executable: string;
  /** Each daemon gets a directory in it. */
  dir: string;
  /** The root cluster's, for operator commands. */
  kubeconfig: string;
  env: NodeJS.ProcessEnv;
  /** For every daemon. */
  flags?: readonly string[];
  /** Makes the default tokens in place of `token create`, unless the root runs another release. */
  mintToken?: (terms: TokenTerms) => Promise<string>;
  signal: AbortSignal;
}

interface TokenTerms {
  uses: number;
  labels: Record<string, string>;
}

export interface DaemonSpec {
  /** By default its key in the fleet. Two daemons with different keys can thus claim one name. */
  clusterName?: string;
  /** Another release's bin/clustercontroller, in place of the fleet's. */
  executable?: string;
  /** The daemon to dial. The default is the root. */
  parent?: string;
  /** Dialled in place of the parent's own address: a proxy in front of it, say. */
  parentAddress?: string;
  /** The default is to listen if a daemon that is added with it names it as parent. */
  listen?: boolean;
  /** Serves the gateway on a free loopback port. The ConfigMap `clustercontroller-gateway` has its URL and CA. */
  gateway?: boolean;
  /** Serves the webhook, and the virtual nodes' logs and exec, on a free loopback port. */
  offload?: boolean;
  kubeconfig?: string;
  shimSocket?: string;
  /** The default is a new directory for a daemon without a kubeconfig. */
  stateDir?: string;
  /** The default is a good token. Null is none. */
  token?: string | null;
  /** Given to the cluster by its default token. */
  labels?: Record<string, string>;
  flags?: readonly string[];
  env?: NodeJS.ProcessEnv;
  /** False spawns it and waits for nothing, as suits one that will be refused. */
  wait?: boolean;
}

/** Real daemon processes on loopback, joined into a tree with real tokens. */
export class LocalFleet {
  /** The environment of an operator whose kubeconfig is the root's. */
  readonly env: NodeJS.ProcessEnv;
  readonly daemons = new Map<string, DaemonProcess>();
  readonly #options: LocalFleetOptions;
  readonly #closing = new AbortController();
  readonly #signal: AbortSignal;
  readonly #ports: Port[] = [];

  constructor(options: LocalFleetOptions) {
    this.#options = options;
    this.#signal = AbortSignal.any([options.signal, this.#closing.signal]);
    const inherited = Object.entries(options.env).filter(([name]) => !FOREIGN_VARIABLES.test(name));
    this.env = { ...Object.fromEntries(inherited), KUBECONFIG: options.kubeconfig };
  }

  daemon(name: string): DaemonProcess {
    const daemon = this.daemons.get(name);
    if (!daemon) throw new FatalError(`the fleet has no daemon ${name}; add a parent before its children`);
    return daemon;
  }

  /** Starts daemons, by name, and resolves once they are ready. A parent must come before its children. */
  async add(specs: Record<string, DaemonSpec>): Promise<void> {
    const { [ROOT]: root, ...others } = specs;
    if (root) await this.#start(ROOT, { kubeconfig: this.#options.kubeconfig, listen: true, ...root });

    const members = Object.entries(others);
    const parents = new Set(members.map(([, spec]) => spec.parent));
    const uses = members.filter(([, spec]) => spec.token === undefined && !spec.labels).length;
    const sharedToken = uses > 0 ? await this.#defaultToken({ uses, labels: {} }) : undefined;
    const starts = new Map<string, Promise<void>>();
    const start = async (name: string, spec: DaemonSpec): Promise<void> => {
      await starts.get(spec.parent ?? ROOT);
      const { labels } = spec;
      const token =
        spec.token !== undefined ? spec.token : labels ? await this.#defaultToken({ uses: 1, labels }) : sharedToken;
      await this.#start(name, { listen: parents.has(name), ...spec, token });
    };
    const queue = members.values();
    const work = async (): Promise<void> => {
      for (const [name, spec] of queue) await starts.set(name, start(name, spec)).get(name);
    };
    await Promise.all(Array.from({ length: CONCURRENT_STARTS }, work));
  }

  /** Runs an operator command against the root. */
  cli(args: readonly string[], options: RunOptions & { executable?: string } = {}): Promise<Output> {
    const { executable = this.#options.executable } = options;
    const env = { ...this.env, ...options.env };
    return run([process.execPath, executable, ...args], { signal: this.#signal, ...options, env });
  }

  /** Runs `token create` with these flags, on the release that the root runs. */
  async token(flags: readonly string[] = []): Promise<string> {
    const { executable } = this.daemons.get(ROOT) ?? this.#options;
    const command = [process.execPath, executable, "token", "create", ...flags];
    return (await stdoutOf(command, { env: this.env, signal: this.#signal })).trim();
  }

  /** Kills every daemon. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([...this.daemons.values()].map((daemon) => daemon.close()));
    for (const port of this.#ports) port.release();
  }

  #defaultToken(terms: TokenTerms): Promise<string> {
    const { mintToken, executable } = this.#options;
    if (mintToken && this.daemons.get(ROOT)?.executable === executable) return mintToken(terms);
    const labels = Object.entries(terms.labels).map(([key, value]) => `--label=${key}=${value}`);
    return this.token([`--uses=${terms.uses}`, ...labels]);
  }

  async #start(name: string, spec: DaemonSpec): Promise<void> {
    if (this.daemons.has(name)) throw new FatalError(`the fleet already has a daemon ${name}`);
    const { flags: fleetFlags = [] } = this.#options;
    const dir = join(this.#options.dir, name);
    const port = spec.listen ? await reservePort() : undefined;
    if (port) this.#ports.push(port);
    const gatewayPort = spec.gateway ? await reservePort() : undefined;
    const offloadPort = spec.offload ? await reservePort() : undefined;
    for (const extra of [gatewayPort, offloadPort]) if (extra) this.#ports.push(extra);
    const clusterName = spec.clusterName ?? name;
    const settings = {
      "cluster-name": clusterName === ROOT ? undefined : clusterName,
      "parent-cluster": clusterName === ROOT ? undefined : (spec.parentAddress ?? this.#addressOf(spec.parent ?? ROOT)),
      "tunnel-listen": port?.address,
      "gateway-listen": gatewayPort?.address,
      "offload-listen": offloadPort?.address,
      "kube-config": spec.kubeconfig,
      "remote-shim-endpoint": spec.shimSocket,
      "state-dir": spec.stateDir ?? (spec.kubeconfig ? undefined : join(dir, "state")),
    };
    const flags = Object.entries(settings).flatMap(([flag, value]) => (value ? [`--${flag}=${value}`] : []));
    const daemon = new DaemonProcess({
      name,
      executable: spec.executable ?? this.#options.executable,
      dir,
      flags: [...flags, ...fleetFlags, ...(spec.flags ?? [])],
      // Not a flag, which every user of the machine could read.
      env: { ...this.env, CLUSTERCONTROLLER_JOIN_TOKEN: spec.token ?? undefined, ...spec.env },
      address: port?.address,
      signal: this.#signal,
    });
    this.daemons.set(name, daemon);
    daemon.spawn();
    if (spec.wait !== false) await daemon.ready();
  }

  #addressOf(parent: string): string {
    const { address } = this.daemon(parent);
    if (!address) throw new FatalError(`${parent} cannot be a parent, since it was added without "listen"`);
    return address;
  }
}
