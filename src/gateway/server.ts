import { constants } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { hostname } from "node:os";
import type { SecureContextOptions } from "node:tls";
import { ASK_FOR_CERTIFICATE } from "../kube/authentication.ts";
import type { KubeClient } from "../kube/client.ts";
import { ApiError } from "../kube/errors.ts";
import { type Call, handleCalls } from "../kube/serving.ts";
import { sleep } from "../runtime/clock.ts";
import { FatalError, messageOf } from "../runtime/errors.ts";
import { quietWarnings } from "../runtime/log.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { isWildcard, joinHostPort, type ListenAddress } from "../tunnel/address.ts";
import { type CertificateFiles, type Credentials, ownCertificate, suppliedCertificate } from "./certificate.ts";
import { publish } from "./publication.ts";

const MAX_CONNECTIONS = 8192;
const REPUBLISH_MS = 60_000;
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

export interface GatewayOptions {
  listen: ListenAddress;
  /** Where users reach it. An ingress ends TLS itself, with a certificate of its own. */
  advertise: { url: URL; isIngress: boolean } | undefined;
  files: CertificateFiles | undefined;
}

export interface GatewayServer {
  /** The path of its URL, with no slash at the end. */
  prefix: string;
  /** Until this is called, every request gets a 503. */
  serve(handle: (call: Call) => Promise<void>): void;
}

/** Listens until the signal aborts, and keeps the certificate fresh and the address published. */
export async function openGatewayServer(
  { listen, advertise, files }: GatewayOptions,
  { client, namespace }: { client: KubeClient; namespace: string },
  runtime: Runtime,
): Promise<GatewayServer> {
  const { clock, log } = runtime;
  const isGuess = !advertise && isWildcard(listen.host);
  const host = advertise?.url.hostname.replace(/^\[|\]$/g, "") ?? (isGuess ? hostname() : (listen.host ?? ""));
  const source = files ? suppliedCertificate(files) : ownCertificate(client, namespace, host, clock);
  let credentials = await keepTrying("get the gateway's certificate", runtime, source.load);

  const server = createServer({ ...SERVING, ...ASK_FOR_CERTIFICATE, ...tlsOf(credentials) });
  let handle = (_call: Call): Promise<void> =>
    Promise.reject(new ApiError(503, "ServiceUnavailable", "the gateway is starting"));
  handleCalls(server, log, (call) => handle(call));
  const port = await listenUntilAborted(server, listen, runtime);
  const url = advertise?.url.href.replace(/\/+$/, "") ?? `https://${joinHostPort(host, port)}`;
  log.info({ url }, "the gateway listens");
  if (isGuess)
    log.warn({ url }, "the gateway's address is a guess; set --gateway-advertise to the one that users dial");

  const reload = chore("renew the gateway's certificate", source.everyMs, runtime, async () => {
    const next = await source.load();
    if (next.cert === credentials.cert && next.key === credentials.key) return;
    server.setSecureContext(tlsOf(next));
    credentials = next;
    log.info("the gateway has a new certificate");
  });
  const republish = chore("publish the gateway's address", REPUBLISH_MS, runtime, () =>
    publish(client, namespace, url, advertise?.isIngress ? undefined : credentials.ca),
  );
  await republish.run();
  void reload.repeat();
  void republish.repeat();
  return {
    prefix: new URL(url).pathname.replace(/\/$/, ""),
    serve(handler) {
      handle = handler;
    },
  };
}

/** A resumed session would come without the intermediates of its client's certificate. */
function tlsOf({ cert, key }: Credentials): SecureContextOptions {
  return { cert, key, ca: [], minVersion: "TLSv1.2", secureOptions: constants.SSL_OP_NO_TICKET };
}

async function listenUntilAborted(
  server: Server,
  { host, port }: ListenAddress,
  { log, signal }: Runtime,
): Promise<number> {
  // The server's own list leaves out those that were upgraded.
  const sockets = new Set<Socket>();
  server.maxConnections = MAX_CONNECTIONS;
  server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  await once(server.listen({ host, port }), "listening").catch((error: unknown) => {
    throw new FatalError(`the gateway cannot listen: ${messageOf(error)}; choose another --gateway-listen`);
  });
  server.on("error", (error) => log.warn({ cause: messageOf(error) }, "the gateway could not accept a connection"));
  const close = (): void => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  if (signal.aborted) close();
  signal.throwIfAborted();
  signal.addEventListener("abort", close);
  return (server.address() as AddressInfo).port;
}

/** Work whose failure is worth a warning, while the gateway serves on with what it has. */
function chore(
  what: string,
  everyMs: number,
  { clock, log, signal }: Runtime,
  work: () => Promise<void>,
): { run(): Promise<void>; repeat(): Promise<void> } {
  const warn = quietWarnings(log, clock);
  const run = (): Promise<void> =>
    work().catch((error: unknown) => {
      if (!signal.aborted) warn({ cause: messageOf(error) }, `cannot ${what}`);
    });
  const repeat = async (): Promise<void> => {
    for (await sleep(clock, everyMs, signal); !signal.aborted; await sleep(clock, everyMs, signal)) await run();
  };
  return { run, repeat };
}
