import http from "node:http";
import https from "node:https";
import { checkServerIdentity, createSecureContext, type ConnectionOptions as TlsOptions } from "node:tls";
import { urlToHttpOptions } from "node:url";
import { type Clock, systemClock } from "../runtime/clock.ts";
import { environmentProxy } from "../runtime/proxy.ts";
import { DIRECT, proxyAgent, RoutedAgent, through } from "./routes.ts";
import { systemRoots } from "./system-roots.ts";

export type TlsSettings = Pick<TlsOptions, "ca" | "cert" | "key" | "servername" | "rejectUnauthorized">;

/** A keep-alive agent, which holds the TLS settings. */
export type Pool = { agent: http.Agent };

export interface ProxyChoice {
  /** The kubeconfig's `proxy-url`, which outranks the environment. */
  proxyUrl?: string | undefined;
  /**
   * Whether to dial directly where the environment's proxy does not lead to the server. A daemon's HTTPS_PROXY is
   * often meant for its parent alone, and one that loses its own API cannot be mended from the root.
   */
  orDirectly: boolean;
}

/** Idle sockets go before a load balancer's usual minute, so that a write seldom meets one that was dropped. */
const POOLING = { keepAlive: true, maxFreeSockets: 32, timeout: 30_000 };

export function createPool(server: string, choice: ProxyChoice, tls: TlsSettings, clock: Clock = systemClock): Pool {
  const url = new URL(server);
  const proxy = proxyOf(url, choice);
  const orDirectly = choice.orDirectly && !choice.proxyUrl;
  if (url.protocol !== "https:") {
    // Without TLS, nothing tells the server's answer from the proxy's.
    return { agent: proxy && !orDirectly ? proxyAgent(proxy, POOLING) : new http.Agent(POOLING) };
  }
  const ca = tls.ca ?? (tls.rejectUnauthorized === false ? undefined : systemRoots(process.env));
  // Without a context of its own, the agent would parse the key and the certificates again for each socket.
  // As for kubectl, any certificate that is trusted ends a chain, be it a root or not.
  const options = {
    ...POOLING,
    ...tls,
    secureContext: createSecureContext({ ...tls, ca, allowPartialTrustChain: true }),
  };
  if (!proxy) return { agent: new https.Agent(options) };
  const name = tls.servername ?? urlToHttpOptions(url).hostname ?? "";
  // Where the server is an IP address, Node would check its certificate against the proxy's name.
  const identity: TlsOptions["checkServerIdentity"] = (_name, certificate) => checkServerIdentity(name, certificate);
  const routes = [through(proxy, tls.ca), ...(orDirectly ? [DIRECT] : [])];
  return { agent: new RoutedAgent(routes, { ...options, checkServerIdentity: identity }, clock) };
}

function proxyOf(server: URL, { proxyUrl, orDirectly }: ProxyChoice): URL | undefined {
  if (proxyUrl) return new URL(proxyUrl);
  try {
    return environmentProxy(server, process.env);
  } catch (error) {
    if (orDirectly) return undefined;
    throw error;
  }
}

/** Closes idle sockets now, and the others when their requests end. */
export function drainPool({ agent }: Pool): void {
  agent.maxFreeSockets = 0;
  for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}
