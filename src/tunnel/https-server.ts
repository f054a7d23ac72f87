import { constants } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import type { SecureContextOptions } from "node:tls";
import { secrets } from "../api/core.ts";
import { ensureServingCertificate } from "../identity/serving-certificate.ts";
import { ASK_FOR_CERTIFICATE } from "../kube/authentication.ts";
import type { KubeClient } from "../kube/client.ts";
import { ApiError } from "../kube/errors.ts";
import { type Call, handleCalls } from "../kube/serving.ts";
import { chore } from "../runtime/chore.ts";
import type { Clock } from "../runtime/clock.ts";
import { FatalError, messageOf } from "../runtime/errors.ts";
import { quietWarnings } from "../runtime/log.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { ListenAddress } from "./address.ts";

const MAX_CONNECTIONS = 8192;
const SERVING = {
  maxHeaderSize: 64 * 1024,
  handshakeTimeout: 15_000,
  headersTimeout: 30_000,
  // For sending a request. Its answer may last for ever.
  requestTimeout: 300_000,
  // Longer than client-go's 90 s and nginx's 60 s, so that it is they who close an idle connection.
  keepAliveTimeout: 120_000,
  // Finds out a client that vanished during a quiet watch.
  keepAlive: true,
  keepAliveInitialDelay: 30_000,
};

interface Credentials {
  cert: string;
  key: string;
  /** Known only for a certificate that the daemon made. */
  ca?: string;
}

/** Where a server's certificate comes from, and how often to look for a new one. */
export interface CertificateSource {
  everyMs: number;
  load(): Promise<Credentials>;
}

interface HttpsOptions {
  /** What messages call it, such as `the gateway`, and the flag that says where it listens. */
  name: string;
  flag: string;
  listen: ListenAddress;
  certificates: CertificateSource;
}

export interface HttpsServer {
  port: number;
  /** The CA of its present certificate, if the daemon made that. */
  ca(): string | undefined;
  /** Until this is called, every request gets a 503. */
  serve(handle: (call: Call) => Promise<void>): void;
}

/** A server for Kubernetes clients. It listens until the signal aborts, and keeps its certificate fresh. */
export async function openHttpsServer(options: HttpsOptions, runtime: Runtime): Promise<HttpsServer> {
  const { name, certificates } = options;
  let credentials = await keepTrying(`get ${name}'s certificate`, runtime, certificates.load);
  const server = createServer({ ...SERVING, ...ASK_FOR_CERTIFICATE, ...tlsOf(credentials) });
  let handle = (_call: Call): Promise<void> =>
    Promise.reject(new ApiError(503, "ServiceUnavailable", `${name} is starting`));
  handleCalls(server, runtime.log, (call) => handle(call));
  const port = await listenUntilAborted(server, options, runtime);
  const reload = chore(`renew ${name}'s certificate`, certificates.everyMs, runtime, async () => {
    const next = await certificates.load();
    if (next.cert === credentials.cert && next.key === credentials.key) return;
    server.setSecureContext(tlsOf(next));
    credentials = next;
    runtime.log.info(`${name} has a new certificate`);
  });
  void reload.repeat();
  return {
    port,
    ca: () => credentials.ca,
    serve(handler) {
      handle = handler;
    },
  };
}

/** One that the daemon makes and renews, in a Secret of its namespace. */
export function ownCertificate(
  client: KubeClient,
  namespace: string,
  secretName: string,
  host: string,
  clock: Clock,
): CertificateSource {
  // Loopback is for `kubectl port-forward`.
  const hosts = [...new Set([host, "localhost", "127.0.0.1"])];
  return {
    everyMs: 3_600_000,
    load: () =>
      ensureServingCertificate(client.resource(secrets, namespace), {
        secretName,
        hosts,
        nowMs: clock.wallMs(),
      }),
  };
}

/** A resumed session would come without the intermediates of its client's certificate. */
function tlsOf({ cert, key }: Credentials): SecureContextOptions {
  return { cert, key, ca: [], minVersion: "TLSv1.2", secureOptions: constants.SSL_OP_NO_TICKET };
}

async function listenUntilAborted(
  server: Server,
  { name, flag, listen: { host, port } }: HttpsOptions,
  { clock, log, signal }: Runtime,
): Promise<number> {
  // The server's own list leaves out those that were upgraded.
  const sockets = new Set<Socket>();
  server.maxConnections = MAX_CONNECTIONS;
  server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  await once(server.listen({ host, port }), "listening").catch((error: unknown) => {
    throw new FatalError(`${name} cannot listen: ${messageOf(error)}; choose another ${flag}`);
  });
  const warn = quietWarnings(log, clock);
  server.on("error", (error) => warn({ cause: messageOf(error) }, `${name} could not accept a connection`));
  const close = (): void => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  if (signal.aborted) close();
  signal.throwIfAborted();
  signal.addEventListener("abort", close);
  return (server.address() as AddressInfo).port;
}
