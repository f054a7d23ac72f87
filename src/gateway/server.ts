import { hostname } from "node:os";
import { configMaps } from "../api/core.ts";
import type { KubeClient } from "../kube/client.ts";
import { chore } from "../runtime/chore.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { bareHost, isWildcard, joinHostPort, type ListenAddress } from "../tunnel/address.ts";
import { type HttpsServer, openHttpsServer, ownCertificate } from "../tunnel/https-server.ts";
import { type CertificateFiles, suppliedCertificate } from "./certificate.ts";
import { GATEWAY_CONFIG_MAP, publish } from "./publication.ts";

export const GATEWAY_SECRET = "clustercontroller-gateway-serving";
const LOOK_MS = 5000;
const REPUBLISH_MS = 60_000;

export interface GatewayOptions {
  listen: ListenAddress;
  /** Where users reach it. An ingress ends TLS itself, with a certificate of its own. */
  advertise: { url: URL; isIngress: boolean } | undefined;
  files: CertificateFiles | undefined;
}

interface GatewayServer extends Pick<HttpsServer, "serve"> {
  /** The path of its URL, with no slash at the end. */
  prefix: string;
}

/** Listens until the signal aborts, and keeps the certificate fresh and the address published. */
export async function openGatewayServer(
  { listen, advertise, files }: GatewayOptions,
  { client, namespace }: { client: KubeClient; namespace: string },
  runtime: Runtime,
): Promise<GatewayServer> {
  const { clock, log } = runtime;
  const isGuess = !advertise && isWildcard(listen.host);
  const host = advertise ? bareHost(advertise.url) : isGuess ? hostname() : (listen.host ?? "");
  const certificates = files
    ? suppliedCertificate(files)
    : ownCertificate(client, namespace, GATEWAY_SECRET, host, clock);
  const { port, ca, serve } = await openHttpsServer(
    { name: "the gateway", flag: "--gateway-listen", listen, certificates },
    runtime,
  );
  const url = advertise?.url.href.replace(/\/+$/, "") ?? `https://${joinHostPort(host, port)}`;
  log.info({ url }, "the gateway listens");
  if (isGuess)
    log.warn({ url }, "the gateway's address is a guess; set --gateway-advertise to the one that users dial");

  const republish = chore("publish the gateway's address", REPUBLISH_MS, runtime, () =>
    publish(client, namespace, url, advertise?.isIngress ? undefined : ca()),
  );
  await republish.run();
  void republish.repeat();
  // Polled, so that it needs no right to watch.
  const putBack = async (): Promise<void> => {
    if (!(await client.resource(configMaps, namespace).get(GATEWAY_CONFIG_MAP))) await republish.run();
  };
  void chore("look for the gateway's address", LOOK_MS, runtime, putBack).repeat();
  return {
    prefix: new URL(url).pathname.replace(/\/$/, ""),
    serve,
  };
}
