import { BlockList, isIP } from "node:net";
import { bareHost } from "./address.ts";

/**
 * The proxy for a link, by the variables that kubectl and the kubelet read. Every link is a CONNECT tunnel,
 * so the proxy for the other scheme serves where this one has none.
 */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv): URL | undefined {
  const isSecure = url.protocol === "wss:";
  const variable = (isSecure ? ["HTTPS_PROXY", "HTTP_PROXY"] : ["HTTP_PROXY", "HTTPS_PROXY"])
    .flatMap((name) => [name, name.toLowerCase()])
    .find((name) => env[name]);
  if (!variable) return undefined;
  const port = url.port || (isSecure ? "443" : "80");
  const exemptions = (env.NO_PROXY || env.no_proxy || "").toLowerCase().split(/[\s,]+/);
  if (exemptions.some((entry) => exempts(entry, bareHost(url), port))) return undefined;
  return parseProxy(variable, env[variable] ?? "");
}

/** An entry is `*`, a CIDR range, or an address or domain with an optional port. */
function exempts(entry: string, host: string, port: string): boolean {
  if (entry === "*") return true;
  const [, bracketed, plain, onlyPort] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(entry) ?? [];
  if (onlyPort !== undefined && onlyPort !== port) return false;
  const pattern = bracketed ?? plain ?? entry;
  if (isIP(host)) return isInRange(host, pattern);
  const domain = pattern.replace(/^\*?\./, "");
  return domain !== "" && (host === domain || host.endsWith(`.${domain}`));
}

function isInRange(address: string, range: string): boolean {
  const [, network = "", prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  const [family, bits] = isIP(address) === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const length = Number(prefix ?? bits);
  if (isIP(network) !== isIP(address) || length > bits) return false;
  const ranges = new BlockList();
  ranges.addSubnet(network, length, family);
  return ranges.check(address, family);
}

function parseProxy(variable: string, text: string): URL {
  try {
    const proxy = new URL(text.includes("://") ? text : `http://${text}`);
    decodeURIComponent(`${proxy.username}:${proxy.password}`);
    // After a bare / ? or # in a password, its start would pass for the port, and be logged.
    const isCut = `${proxy.pathname}${proxy.search}${proxy.hash}`.includes("@");
    if (/^https?:$/.test(proxy.protocol) && !isCut) return proxy;
  } catch {
    // Reported below, without the text.
  }
  throw new Error(`${variable} is not an http:// or https:// URL; percent-encode any / ? # or % in its password`);
}
