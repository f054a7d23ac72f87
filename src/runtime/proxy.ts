import { BlockList, isIP } from "node:net";

const LOOPBACK = ["127.0.0.0/8", "::1"];

/** The proxy for an http:// or https:// URL, as kubectl and every other Go program choose it. */
export function environmentProxy(url: URL, env: NodeJS.ProcessEnv): URL | undefined {
  if (url.hostname === "localhost" || isExempt(url, [...LOOPBACK, ...exemptionsIn(env)])) return undefined;
  const variable = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  return namedProxy([variable], env, ["http:", "https:", "socks5:", "socks5h:"]);
}

/** From the first of the variables that is set, in capitals or not. */
export function namedProxy(variables: string[], env: NodeJS.ProcessEnv, protocols: string[]): URL | undefined {
  const variable = variables.flatMap((name) => [name, name.toLowerCase()]).find((name) => env[name]);
  return variable === undefined ? undefined : parseProxy(variable, env[variable] ?? "", protocols);
}

export function exemptionsIn(env: NodeJS.ProcessEnv): string[] {
  return (env.NO_PROXY || env.no_proxy || "").toLowerCase().split(/[\s,]+/);
}

export function isExempt(url: URL, exemptions: string[]): boolean {
  const port = url.port || (url.protocol === "https:" || url.protocol === "wss:" ? "443" : "80");
  return exemptions.some((entry) => exempts(entry, url.hostname.replace(/^\[|\]$/g, ""), port));
}

/** An entry is `*`, a CIDR range, or an address or domain with an optional port. A leading dot means subdomains only. */
function exempts(entry: string, host: string, port: string): boolean {
  if (entry === "*") return true;
  const [, bracketed, plain, onlyPort] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(entry) ?? [];
  if (onlyPort !== undefined && onlyPort !== port) return false;
  const pattern = bracketed ?? plain ?? entry;
  if (isIP(host)) return isInRange(host, pattern);
  const domain = pattern.replace(/^\*?\./, "");
  return domain !== "" && (host === pattern || host.endsWith(`.${domain}`));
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

function parseProxy(variable: string, text: string, protocols: string[]): URL {
  try {
    const proxy = new URL(text.includes("://") ? text : `http://${text}`);
    decodeURIComponent(`${proxy.username}:${proxy.password}`);
    // After a bare / ? or # in a password, its start would pass for the port, and be logged.
    const isCut = `${proxy.pathname}${proxy.search}${proxy.hash}`.includes("@");
    if (protocols.includes(proxy.protocol) && !isCut) return proxy;
  } catch {
    // Reported below, without the text.
  }
  throw new Error(`${variable} is not an http:// or https:// URL; percent-encode any / ? # or % in its password`);
}
