import { cp, mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { Child } from "./child.ts";
import { type Port, reservePort } from "./ports.ts";
import { answersOk } from "./probe.ts";

interface EtcdOptions {
  binary: string;
  /** For its data and its log. */
  dir: string;
  /** False is faster. The data then outlives a killed etcd, but not a crash of the machine. */
  fsync?: boolean;
  signal: AbortSignal;
}

/** One etcd on loopback. Any number of control planes can share it. */
export class Etcd {
  readonly url: string;
  readonly #options: EtcdOptions;
  readonly #client: Port;
  readonly #peer: Port;
  readonly #dataDir: string;
  #child: Child | undefined;

  private constructor(options: EtcdOptions, client: Port, peer: Port) {
    this.url = `http://${client.address}`;
    this.#options = options;
    this.#client = client;
    this.#peer = peer;
    this.#dataDir = join(options.dir, "data");
  }

  /** Resolves once it serves. */
  static async launch(options: EtcdOptions): Promise<Etcd> {
    await mkdir(options.dir, { recursive: true, mode: 0o700 });
    const etcd = new Etcd(options, await reservePort(), await reservePort());
    try {
      await etcd.start();
      return etcd;
    } catch (error) {
      await etcd.close();
      throw error;
    }
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  /** Starts it again after `stop`, with the same ports and data. */
  async start(): Promise<void> {
    if (this.#child && !this.#child.exit) return;
    const { binary, dir, fsync = true, signal } = this.#options;
    const peerUrl = `http://${this.#peer.address}`;
    const command = [
      binary,
      `--data-dir=${this.#dataDir}`,
      `--listen-client-urls=${this.url}`,
      `--advertise-client-urls=${this.url}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      ...(fsync ? [] : ["--unsafe-no-fsync"]),
    ];
    // The user's ETCD_* and proxy variables are meant for other servers. Before 3.5, etcd runs on Arm only if asked.
    const env = process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {};
    this.#child = new Child("etcd", command, { logFile: join(dir, "etcd.log"), env });
    await this.#child.until(() => answersOk(`${this.url}/health`), signal);
  }

  async stop(): Promise<void> {
    await this.#child?.stop("SIGKILL");
  }

  /** Copies the data to a new directory. etcd is frozen meanwhile, so the copy is what a crash would leave. */
  async snapshot(toDir: string): Promise<void> {
    this.#child?.signal("SIGSTOP");
    try {
      await cp(this.#dataDir, toDir, { recursive: true });
    } finally {
      this.#child?.signal("SIGCONT");
    }
  }

  /** Goes back to a snapshot. Stop the control planes first: their caches would be ahead of it. */
  async restore(fromDir: string): Promise<void> {
    await this.stop();
    await rm(this.#dataDir, { recursive: true });
    await cp(fromDir, this.#dataDir, { recursive: true });
    await this.start();
  }

  async close(): Promise<void> {
    await this.stop();
    this.#client.release();
    this.#peer.release();
  }
}
