/** Where a chart may be fetched from. A message never quotes a URL that was refused, which may hold a password. */
import { isIPv4 } from "node:net";
import { InvalidSource } from "../revision/errors.ts";
import { CHART_NAME, quoted } from "./files.ts";

export const WHOLE_VERSION = /^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/;
const RANGE = /^[\w*^~<>=!][\w*^~<>=!.+|, -]{0,255}$/;

export function isLoopback({ hostname }: URL): boolean {
  return ["localhost", "[::1]"].includes(hostname) || (isIPv4(hostname) && hostname.startsWith("127."));
}

/** With a slash at its end. */
export function repositoryUrl(text: string): URL {
  const url = /^(https?|oci):\/\/[^\s\\/-][^\s\\]*$/.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url) throw new InvalidSource("a chart's repository must be a URL that begins with https:// or oci://");
  if (/[@?#]/.test(text)) {
    throw new InvalidSource("a chart repository's URL must have no @, ? or #; put a user and password in its Secret");
  }
  if (/\/(\.|%2e){1,2}(\/|$)/i.test(text))
    throw new InvalidSource("a chart repository's URL must have no . or .. part");
  if (url.protocol === "http:" && !isLoopback(url)) {
    throw new InvalidSource(`anyone on the way could change a chart from http://${url.host}; use https://`);
  }
  return new URL(url.href.replace(/\/*$/, "/"));
}

export function checkChartName(name: string): void {
  if (!CHART_NAME.test(name)) throw new InvalidSource(`${quoted(name)} cannot be a chart's name`);
}

export function checkRange(range: string): void {
  if (!RANGE.test(range)) throw notARange(range);
}

export function notARange(range: string): InvalidSource {
  return new InvalidSource(`${quoted(range)} is neither a version nor a range, such as 1.2.3 or 1.x`);
}

/** For messages and the history. */
export function shownUrl(url: URL): string {
  return `${url.protocol}//${url.host}${url.pathname.replace(/\/$/, "")}`.slice(0, 200);
}
