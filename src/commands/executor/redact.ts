import { unescape as decodePercent } from "node:querystring";
import { LAST_APPLIED_ANNOTATION } from "../../api/meta.ts";
import { withoutQuery } from "../../api/request-url.ts";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";

const REDACTED = "REDACTED";
const SENSITIVE_KIND = /\bkind\\*"?\s*:\s*\\*"?(Secret|SecretList|TokenRequest|TokenReview)\b/;
const SENSITIVE_PATH =
  /^\/api\/v1\/(watch\/)?(namespaces\/[^/]+\/)?(secrets(\/|$)|serviceaccounts\/[^/]+\/token\/?$)|\/tokenreviews\/?$/;

/**
 * An answer without Secret data or tokens. It goes by what the answer holds, since many URLs lead to a Secret.
 * Undefined if it may hold some and cannot be read. An answer with nothing to remove is kept byte for byte.
 */
export function redact(text: string, url: string): string | undefined {
  const path = decodePercent(withoutQuery(url)).replace(/\/+/g, "/");
  const isSensitivePath = SENSITIVE_PATH.test(path);
  if (text === "" || !(isSensitivePath || SENSITIVE_KIND.test(text))) return text;
  const whole = jsonOrUndefined(text);
  // A watch gives one document a line.
  const documents = whole === undefined ? text.trim().split("\n").map(jsonOrUndefined) : [whole];
  if (documents.includes(undefined)) return undefined;
  try {
    const before = documents.map((document) => JSON.stringify(document)).join("\n");
    for (const document of documents) scrub(document, undefined, isSensitivePath);
    const after = documents.map((document) => JSON.stringify(document)).join("\n");
    return after === before ? text : after;
  } catch {
    // It is nested too deeply to walk.
    return undefined;
  }
}

/** The items of a list have no kind of their own, so they inherit it. */
function scrub(value: unknown, inheritedKind: string | undefined, isSensitivePath: boolean): void {
  if (Array.isArray(value)) for (const item of value) scrub(item, inheritedKind, isSensitivePath);
  if (!isRecord(value)) return;
  const kind = typeof value.kind === "string" ? value.kind : inheritedKind;
  if (kind === "Secret") {
    for (const field of [value.data, value.stringData].filter(isRecord)) {
      for (const key of Object.keys(field)) field[key] = REDACTED;
    }
  }
  if (kind === "TokenRequest" || kind === "TokenReview") {
    for (const part of [value.spec, value.status].filter(isRecord)) if (part.token) part.token = REDACTED;
  }
  if (kind === "Status" && isSensitivePath) scrubStatus(value);
  const annotations = isRecord(value.metadata) ? value.metadata.annotations : undefined;
  if (isRecord(annotations) && typeof annotations[LAST_APPLIED_ANNOTATION] === "string") {
    if (kind === "Secret" || SENSITIVE_KIND.test(annotations[LAST_APPLIED_ANNOTATION]))
      delete annotations[LAST_APPLIED_ANNOTATION];
  }
  for (const [field, inner] of Object.entries(value)) {
    scrub(inner, field === "items" ? kind?.replace(/List$/, "") : undefined, isSensitivePath);
  }
}

/** When a patch does not decode, the API server quotes the whole patched object in its refusal. */
function scrubStatus(status: Record<string, unknown>): void {
  const causes = isRecord(status.details) && Array.isArray(status.details.causes) ? status.details.causes : [];
  for (const part of [status, ...causes].filter(isRecord)) {
    if (typeof part.message !== "string") continue;
    part.message = part.message.replace(/(Invalid value: )"(?:\{|map\[)(?:[^"\\]|\\.)*"?/g, `$1"${REDACTED}"`);
  }
}
