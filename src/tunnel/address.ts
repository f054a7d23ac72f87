import { isIPv6 } from "node:net";

export interface ListenAddress {
  /** Undefined for every interface. */
  host: string | undefined;
  port: number;
}

const HOST_PORT = /^(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9._-]*)):(\d{1,5})$/;

export function parseListenAddress(text: string): ListenAddress | undefined {
  const [, ipv6, host, port] = HOST_PORT.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535 || (ipv6 !== undefined && !isIPv6(ipv6))) return undefined;
  return { host: ipv6 ?? (host || undefined), port: Number(port) };
}

/** The URL for `host:port` or for a `ws://` or `wss://` address. Undefined if it is neither, or cannot be dialled. */
export function dialUrl(address: string): URL | undefined {
  const text = HOST_PORT.test(address) ? `ws://${address}` : address;
  if (!/^wss?:\/\/(?![/\\])[!-~]+$/i.test(text) || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  // Addresses are handed to other clusters and logged, so they hold no password.
  if (url.username || url.password || url.hash || url.port === "0" || isWildcard(url.hostname)) return undefined;
  return url;
}

export function isWildcard(host: string | undefined): boolean {
  return host === undefined || /^\[?(::ffff:(0\.0\.0\.0|0:0)|[0:.]*)\]?$/i.test(host);
}

export function joinHostPort(host: string, port: number): string {
  const plain = host.replace(/^::ffff:(?=\d+\.)/, "");
  return isIPv6(plain) ? `[${plain}]:${port}` : `${plain}:${port}`;
}

/** Without the brackets of an IPv6 address. */
export function bareHost(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, "");
}
