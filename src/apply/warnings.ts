import type { RawResponse } from "../kube/exchange.ts";

const WARNING = /\b299 \S+ "((?:[^"\\]|\\.)*)"/g;

/** The API server's own warnings, cut off before any value. */
const WITHOUT_VALUES = [
  /^would violate PodSecurity "\w+:[\w.]+"/,
  /^[\w./-]+ \w+ is deprecated( in v[\d.]+\+)?(, unavailable in v[\d.]+\+)?(; use [\w./-]+ \w+$)?/,
  /^tls: (failed to find any PEM data in (certificate|key) input|private key does not match public key)/,
];

/** One line for each. A webhook may quote anything, so `discreet` keeps only what is known to hold no value. */
export function warningsOf({ headers }: Pick<RawResponse, "headers">, discreet: boolean): string[] {
  // Node reads a header as Latin-1.
  const header = Buffer.from(headers.warning ?? "", "latin1").toString();
  const texts = [...header.matchAll(WARNING)].map(([, text = ""]) => text.replace(/\\(.)/g, "$1"));
  return [...new Set(texts.map((text) => `warning: ${discreet ? withoutValues(text) : text}`))];
}

function withoutValues(text: string): string {
  const known = WITHOUT_VALUES.map((pattern) => pattern.exec(text)?.[0]).find(Boolean);
  if (known === text) return text;
  return known ? `${known} (the rest is withheld, as it may quote a Secret)` : "withheld, as it may quote a Secret";
}
