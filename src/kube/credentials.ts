import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { type Clock, systemClock } from "../runtime/clock.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { decodePem, decodeText } from "../runtime/text.ts";
import { createPool, drainPool, type Pool, type TlsSettings } from "./agent.ts";
import type { Connection, ConnectionOptions } from "./connection.ts";
import { type ExecCredential, type ExecPlugin, runExecPlugin } from "./exec-plugin.ts";
import { type KubeconfigChoice, type ResolvedContext, resolveContext } from "./kubeconfig.ts";

const SERVICE_ACCOUNT_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount";
/** How soon a token or certificate that was rotated on disk is picked up, if no 401 asks for it sooner. */
const REREAD_AFTER_MS = 60_000;

/** A connection that can say where it leads, and as whom. */
export interface KubeconfigConnection extends Connection {
  readonly context: ResolvedContext;
  /** The same user at another server. */
  to(cluster: ResolvedContext["cluster"]): Connection;
}

/** Who connects. A command does just as kubectl does. A daemon has nobody to log in, or to mend its HTTPS_PROXY. */
export type Caller = "command" | "daemon";

/** Chooses as kubectl does: the path, else the files in KUBECONFIG, else the one in the home directory. */
export function loadKubeconfig(
  choice: KubeconfigChoice = {},
  clock: Clock = systemClock,
  caller: Caller = "daemon",
): KubeconfigConnection {
  const first = resolveContext(choice);
  let latest = first;
  const reread = (): ResolvedContext => {
    try {
      const next = resolveContext({ path: choice.path, context: first.name });
      // Credentials may change under a running process. The cluster that it works on may not.
      if (next.cluster.server === first.cluster.server) latest = next;
    } catch {
      // The file is being rewritten, or was a pipe that can be read only once.
    }
    return latest;
  };
  return new ContextConnection(first, reread, clock, caller);
}

/** The pod's service account, or undefined outside a pod. */
export function inClusterConnection(
  env: NodeJS.ProcessEnv = process.env,
  directory = SERVICE_ACCOUNT_DIRECTORY,
  caller: Caller = "daemon",
): KubeconfigConnection | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port) return undefined;
  const tokenFile = join(directory, "token");
  if (!existsSync(tokenFile)) {
    throw new UsageError("this pod has no service account token; set automountServiceAccountToken or --kube-config");
  }
  const name = "in-cluster";
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const context = {
    name,
    cluster: { name, server, caFile: join(directory, "ca.crt"), skipTLSVerify: false },
    user: { name, tokenFile },
  };
  return new ContextConnection(context, () => context, systemClock, caller);
}

class ContextConnection implements KubeconfigConnection {
  readonly context: ResolvedContext;
  readonly server: string;
  readonly contextName: string;
  readonly #reread: () => ResolvedContext;
  readonly #clock: Clock;
  readonly #caller: Caller;
  #current: { options: ConnectionOptions; staleAtMs: number } | undefined;
  #loading: Promise<ConnectionOptions> | undefined;
  #pooled: { pool: Pool; settings: unknown } | undefined;
  #fromPlugin: ExecCredential | undefined;
  #pluginRun: AbortController | undefined;

  constructor(first: ResolvedContext, reread: () => ResolvedContext, clock: Clock, caller: Caller) {
    this.context = first;
    this.server = first.cluster.server;
    this.contextName = first.name;
    this.#reread = reread;
    this.#clock = clock;
    this.#caller = caller;
  }

  get waitsForLogin(): boolean {
    return this.#caller === "command" && this.context.user.exec !== undefined;
  }

  to(cluster: ResolvedContext["cluster"]): Connection {
    const reread = (): ResolvedContext => ({ ...this.#reread(), cluster });
    const other = new ContextConnection({ ...this.context, cluster }, reread, this.#clock, this.#caller);
    // One login serves both, unless the plugin's answer may depend on the server.
    if (!this.context.user.exec?.provideClusterInfo) other.#fromPlugin = this.#fromPlugin;
    return other;
  }

  async requestOptions(): Promise<ConnectionOptions> {
    if (this.#current && this.#clock.monotonicMs() < this.#current.staleAtMs) return this.#current.options;
    this.#loading ??= this.#load().finally(() => {
      this.#loading = undefined;
    });
    return this.#loading;
  }

  refused(options: ConnectionOptions): void {
    // Of many requests that were refused together, only the first has news.
    if (options !== this.#current?.options) return;
    this.#current = undefined;
    this.#fromPlugin = undefined;
  }

  close(): void {
    this.#pluginRun?.abort();
    if (this.#pooled) drainPool(this.#pooled.pool);
    this.#pooled = undefined;
    this.#current = undefined;
  }

  async #load(): Promise<ConnectionOptions> {
    const context = this.#reread();
    const { tls, headers } = await staticCredentials(context);
    if (context.user.exec && !headers.Authorization) {
      const credential = await this.#pluginCredential(context.user.exec, tls);
      if (credential.token) headers.Authorization = `Bearer ${credential.token}`;
      tls.cert = credential.clientCertificateData ?? tls.cert;
      tls.key = credential.clientKeyData ?? tls.key;
    }
    const options = { ...this.#poolFor(context.cluster.proxyUrl, tls), headers };
    const goodForMs = Math.min(REREAD_AFTER_MS, this.#pluginGoodForMs());
    this.#current = { options, staleAtMs: this.#clock.monotonicMs() + goodForMs };
    return options;
  }

  async #pluginCredential(plugin: ExecPlugin, tls: TlsSettings): Promise<ExecCredential> {
    if (this.#fromPlugin && this.#pluginGoodForMs() > 0) return this.#fromPlugin;
    const cluster = {
      server: this.server,
      "proxy-url": this.context.cluster.proxyUrl,
      "tls-server-name": tls.servername,
      "insecure-skip-tls-verify": tls.rejectUnauthorized === false,
      "certificate-authority-data": tls.ca?.toString("base64"),
    };
    this.#pluginRun = new AbortController();
    this.#fromPlugin = await runExecPlugin(plugin, cluster, {
      attended: this.#caller === "command",
      clock: this.#clock,
      signal: this.#pluginRun.signal,
    });
    return this.#fromPlugin;
  }

  /** A credential with no expiry is good until the server refuses it. */
  #pluginGoodForMs(): number {
    const expiresAtMs = Date.parse(this.#fromPlugin?.expirationTimestamp ?? "");
    return Number.isNaN(expiresAtMs) ? Number.POSITIVE_INFINITY : expiresAtMs - this.#clock.wallMs();
  }

  /** A socket keeps the certificate that it was opened with, so a new certificate needs new sockets. */
  #poolFor(proxyUrl: string | undefined, tls: TlsSettings): Pool {
    const settings = { proxyUrl, tls };
    if (this.#pooled && isDeepStrictEqual(this.#pooled.settings, settings)) return this.#pooled.pool;
    if (this.#pooled) drainPool(this.#pooled.pool);
    const choice = { proxyUrl, orDirectly: this.#caller === "daemon" };
    this.#pooled = { pool: createPool(this.server, choice, tls, this.#clock), settings };
    return this.#pooled.pool;
  }
}

/** Everything but what an exec plugin gives, read afresh from disk. */
async function staticCredentials({
  cluster,
  user,
}: ResolvedContext): Promise<{ tls: TlsSettings; headers: ConnectionOptions["headers"] }> {
  const token = await tokenOf(user);
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    // KubeConfig refuses plain HTTP, as `kubectl proxy` serves it, unless told to skip TLS verification.
    { ...cluster, skipTLSVerify: cluster.skipTLSVerify || cluster.server.startsWith("http:") },
    { ...user, token, exec: undefined },
  );
  const headers: ConnectionOptions["headers"] = {};
  const applied: RequestOptions = { headers };
  await config.applyToHTTPSOptions(applied);
  if (applied.auth) headers.Authorization ??= `Basic ${Buffer.from(applied.auth).toString("base64")}`;
  if (user.impersonateGroups?.length) headers["Impersonate-Group"] = user.impersonateGroups;
  const { servername, rejectUnauthorized = true } = applied;
  const ca = pem(applied.ca, cluster.caFile ?? "certificate-authority-data");
  const cert = pem(applied.cert, user.certFile ?? "client-certificate-data");
  const key = pem(applied.key, user.keyFile ?? "client-key-data");
  return { tls: { ca, cert, key, rejectUnauthorized, ...(servername && { servername }) }, headers };
}

/** An empty file is what a failed command leaves. To go on without a token would hide that behind a 401 or a 403. */
async function tokenOf({ token, tokenFile }: ResolvedContext["user"]): Promise<string | undefined> {
  if (!tokenFile) return token;
  const found = decoded(await readFile(tokenFile), tokenFile, decodeText).trim() || token;
  if (!found) throw new Error(`the token file ${tokenFile} is empty`);
  return found;
}

function pem(bytes: unknown, source: string): Buffer | undefined {
  return Buffer.isBuffer(bytes) ? Buffer.from(decoded(bytes, source, decodePem)) : undefined;
}

function decoded(bytes: Buffer, source: string, decode: (bytes: Buffer) => string): string {
  try {
    return decode(bytes);
  } catch (error) {
    throw new Error(`${source}, ${messageOf(error)}`);
  }
}
