import http from "node:http";
import https from "node:https";
import { checkServerIdentity, createSecureContext, type ConnectionOptions as TlsOptions } from "node:tls";
import { urlToHttpOptions } from "node:url";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SocksProxyAgent } from "socks-proxy-agent";

export type TlsSettings = Pick<TlsOptions, "ca" | "cert" | "key" | "servername" | "rejectUnauthorized">;

/** A keep-alive agent, with the TLS options that must go along with each request. */
export type Pool = { agent: http.Agent } & TlsSettings & Pick<TlsOptions, "checkServerIdentity">;

/** Idle sockets go before a load balancer's usual minute, so that a write seldom meets one that was dropped. */
const POOLING = { keepAlive: true, maxFreeSockets: 32, timeout: 30_000 };

export function createPool(server: string, proxyUrl: string | undefined, tls: TlsSettings): Pool {
  const { protocol, hostname } = urlToHttpOptions(new URL(server));
  if (!proxyUrl) {
    if (protocol !== "https:") return { agent: new http.Agent(POOLING) };
    // Without a context of its own, the agent would parse the key and the certificates again for each socket.
    return { agent: new https.Agent({ ...POOLING, ...tls, secureContext: createSecureContext(tls) }) };
  }
  return {
    ...tls,
    // To kubectl, socks5 means that the proxy resolves the name. This agent calls that socks5h.
    agent: proxyUrl.startsWith("socks5:")
      ? new SocksProxyAgent(proxyUrl.replace("socks5:", "socks5h:"), POOLING)
      : new HttpsProxyAgent(proxyUrl, POOLING),
    // Where the server is an IP address, these agents would check its certificate against the proxy's name.
    checkServerIdentity: (_name, certificate) => checkServerIdentity(tls.servername ?? hostname ?? "", certificate),
  };
}

/** Closes idle sockets now, and the others when their requests end. */
export function drainPool({ agent }: Pool): void {
  agent.maxFreeSockets = 0;
  for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}
