import { exemptionsIn, isExempt, namedProxy } from "../runtime/proxy.ts";

/**
 * The proxy for a link. It goes further than `environmentProxy`: every link is a CONNECT tunnel, so the proxy for
 * the other scheme serves where this one has none, and loopback is exempt only if NO_PROXY says so.
 */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv): URL | undefined {
  const domainsToo = exemptionsIn(env).map((entry) => entry.replace(/^\*?\./, ""));
  if (isExempt(url, domainsToo)) return undefined;
  const variables = url.protocol === "wss:" ? ["HTTPS_PROXY", "HTTP_PROXY"] : ["HTTP_PROXY", "HTTPS_PROXY"];
  return namedProxy(variables, env, ["http:", "https:"]);
}
