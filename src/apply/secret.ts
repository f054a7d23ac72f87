import { isRecord } from "../runtime/parse.ts";
import { type Fields, recordOf } from "./manifest.ts";

/** In JSON or YAML, at any depth, and inside a string too. */
const SECRET_KIND = /\bkind\\*["']?\s*:(?:\s|\\+n)*\\*["']?(Secret|SecretList|TokenReview)\b/;

export function isSecret({ apiVersion, kind }: { apiVersion?: unknown; kind?: unknown }): boolean {
  return apiVersion === "v1" && kind === "Secret";
}

export function holdsSecret(text: string): boolean {
  return SECRET_KIND.test(text.replace(/\\u00([0-7][0-9a-f])/gi, (_, hex) => decodeURIComponent(`%${hex}`)));
}

/**
 * An API server records who owns a key of `stringData`, but stores it in `data`, and so never removes it.
 * What is malformed stays where it is, for the API server to refuse.
 */
export function withoutStringData(manifest: Fields): Fields {
  const { stringData, ...rest } = manifest;
  if (!isSecret(manifest) || !isRecord(stringData) || !isRecord(rest.data ?? {})) return manifest;
  const entries = Object.entries(stringData);
  if (entries.some(([, value]) => typeof (value ?? "") !== "string")) return manifest;
  const encoded = entries.map(([key, value]) => [key, Buffer.from(String(value ?? "")).toString("base64")]);
  return { ...rest, data: { ...recordOf(rest.data), ...Object.fromEntries(encoded) } };
}
