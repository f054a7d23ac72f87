import { unescape as decodePercent } from "node:querystring";
import { hasLongNumber } from "../../api/manifests.ts";
import { LAST_APPLIED_ANNOTATION } from "../../api/meta.ts";
import { withoutQuery } from "../../api/request-url.ts";
import { digestOf } from "../../runtime/digest.ts";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";
import { PLACEHOLDER } from "../placeholder.ts";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?\d[\d.eE+-]*/g;
/** Where k3s and Rancher keep what they applied. */
const COMPRESSED_COPY_ANNOTATION = "objectset.rio.cattle.io/applied";
const SENSITIVE_KIND = /\bkind\\*"?\s*:\s*\\*"?(Secret|SecretList|TokenRequest|TokenReview)\b/;
const SENSITIVE_PATH =
  /^\/api\/v1\/(watch\/)?(namespaces\/[^/]+\/)?(secrets(\/|$)|serviceaccounts\/[^/]+\/token\/?$)|\/tokenreviews\/?$/;

/**
 * An answer without Secret data or tokens. It goes by what the answer holds, since many URLs lead to a Secret.
 * Undefined if it may hold some and cannot be read. An answer with nothing to remove is kept byte for byte.
 */
export function redact(text: string, url: string): string | undefined {
  if (text === "" || !(isSensitiveUrl(url) || SENSITIVE_KIND.test(text))) return text;
  try {
    const { guarded, restore } = guardLongNumbers(text);
    const whole = jsonOrUndefined(guarded);
    // A watch gives one document a line.
    const documents = whole === undefined ? guarded.trim().split("\n").map(jsonOrUndefined) : [whole];
    if (documents.includes(undefined)) return undefined;
    const before = documents.map((document) => JSON.stringify(document)).join("\n");
    for (const document of documents) scrub(document, undefined);
    const after = documents.map((document) => JSON.stringify(document)).join("\n");
    return after === before ? text : restore(after);
  } catch {
    // It is nested too deeply to walk.
    return undefined;
  }
}

export function isSensitiveUrl(url: string): boolean {
  return SENSITIVE_PATH.test(decodePercent(withoutQuery(url)).replace(/\/+/g, "/"));
}

/** `JSON.parse` would round them, so they pass through it as strings, under a mark that the text cannot hold. */
function guardLongNumbers(text: string): { guarded: string; restore(json: string): string } {
  if (!hasLongNumber(text)) return { guarded: text, restore: (json) => json };
  const mark = digestOf(text);
  return {
    guarded: text.replace(STRING_OR_NUMBER, (token) => (/^-?\d{16}/.test(token) ? `"${mark}${token}"` : token)),
    restore: (json) => json.replace(new RegExp(`"${mark}([^"]*)"`, "g"), "$1"),
  };
}

/** The items of a list have no kind of their own, so they inherit it. */
function scrub(value: unknown, inheritedKind: string | undefined): void {
  if (Array.isArray(value)) for (const item of value) scrub(item, inheritedKind);
  if (!isRecord(value)) return;
  const kind = typeof value.kind === "string" ? value.kind : inheritedKind;
  if (kind === "Secret") {
    for (const field of [value.data, value.stringData].filter(isRecord)) {
      for (const key of Object.keys(field)) field[key] = PLACEHOLDER;
    }
  }
  if (kind === "TokenRequest" || kind === "TokenReview") {
    for (const part of [value.spec, value.status].filter(isRecord)) if (part.token) part.token = PLACEHOLDER;
  }
  if (kind === "Status") scrubStatus(value);
  if (isRecord(value.metadata) && isRecord(value.metadata.annotations))
    scrubAnnotations(value.metadata.annotations, kind === "Secret");
  for (const [field, inner] of Object.entries(value)) {
    scrub(inner, field === "items" ? kind?.replace(/List$/, "") : undefined);
  }
}

/** Tools that apply an object keep a copy of it there. */
function scrubAnnotations(annotations: Record<string, unknown>, isOfSecret: boolean): void {
  const holdsSecret = (text: unknown): boolean => typeof text === "string" && redact(text, "") !== text;
  // Many objects only refer to a Secret. They keep it, or to write one back would break the next `kubectl apply`.
  if (isOfSecret || holdsSecret(annotations[LAST_APPLIED_ANNOTATION])) delete annotations[LAST_APPLIED_ANNOTATION];
  if (!isOfSecret) return;
  for (const [key, text] of Object.entries(annotations)) {
    if (key === COMPRESSED_COPY_ANNOTATION || holdsSecret(text)) annotations[key] = PLACEHOLDER;
  }
}

/** When a patch does not decode, the API server quotes the whole patched object in its refusal. */
function scrubStatus(status: Record<string, unknown>): void {
  const causes = isRecord(status.details) && Array.isArray(status.details.causes) ? status.details.causes : [];
  for (const part of [status, ...causes].filter(isRecord)) {
    if (typeof part.message !== "string") continue;
    part.message = part.message.replace(/(Invalid value: )"(?:\{|map\[)(?:[^"\\]|\\.)*"?/g, `$1"${PLACEHOLDER}"`);
  }
}
