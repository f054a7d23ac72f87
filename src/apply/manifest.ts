import { DNS_LABEL } from "../api/cluster.ts";
import { MAX_MANIFESTS } from "../api/cluster-controller.ts";
import { hasLongNumber } from "../api/manifests.ts";
import { apiPathOf } from "../api/meta.ts";
import { isRecord, jsonOrUndefined } from "../runtime/parse.ts";

const API_VERSION = /^([a-z0-9][-a-z0-9.]{0,252}\/)?[a-z][-a-z0-9]{0,62}$/;
const KIND = /^[A-Za-z][-A-Za-z0-9]{0,62}$/;
/** Each kind has its own rules for names, and RBAC's are very loose. This only keeps a name within its path segment. */
const PATH_SEGMENT = /^(?!\.\.?([;?#]|$))[^/\\%\p{Cc}\p{Cs}]+$/u;
const MAX_NAME_LENGTH = 253;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[-+.\deE]*/g;

export type Fields = Record<string, unknown>;

/** Which object a manifest is for. */
export interface ObjectRef {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
}

/** Why these cannot be applied, if they cannot. It quotes nothing, since they may have come from a Secret. */
export function manifestsProblem(manifests: readonly string[]): string | undefined {
  if (manifests.length > MAX_MANIFESTS) {
    return `there are ${manifests.length} manifests, and the limit is ${MAX_MANIFESTS}`;
  }
  for (const [index, manifest] of manifests.entries()) {
    const problem = manifestProblem(fieldsOf(manifest));
    if (problem) return `manifest ${index + 1} of ${manifests.length} ${problem}`;
  }
  return undefined;
}

export function manifestProblem(manifest: Record<string, unknown>): string | undefined {
  const { apiVersion, kind, namespace, name } = refOf(manifest);
  if (!API_VERSION.test(apiVersion)) return "needs an apiVersion, such as apps/v1";
  if (!KIND.test(kind)) return "needs a kind, such as Deployment";
  if (name === "" && Array.isArray(manifest.items)) return "is a list; give its items in its place";
  if (name === "") return "needs metadata.name, as a string; server-side apply cannot use generateName";
  if (name.length > MAX_NAME_LENGTH) return `has a name of over ${MAX_NAME_LENGTH} characters`;
  if (!PATH_SEGMENT.test(name)) return 'has a name that is "." or "..", or holds "/", "\\", "%" or a control character';
  // A number, as YAML reads `namespace: 123`, must not pass for no namespace.
  const given = isRecord(manifest.metadata) ? (manifest.metadata.namespace ?? "") : "";
  if (given !== "" && !DNS_LABEL.test(namespace ?? "")) return "has a namespace that is not a DNS label";
  return undefined;
}

/** For looking at only: a long integer loses digits here. */
export function fieldsOf(json: string): Record<string, unknown> {
  const value = jsonOrUndefined(json);
  return isRecord(value) ? value : {};
}

/** The same with a bigint for each integer that a number cannot hold, so `manifestJson` gives every digit back. */
export function exactFieldsOf(json: string): Fields {
  const fields = fieldsOf(json);
  if (!hasLongNumber(json)) return fields;
  const quoted = json.replace(STRING_OR_NUMBER, (token) => (/^-?\d{16,}$/.test(token) ? `"${token}"` : token));
  return recordOf(withDigits(fields, fieldsOf(quoted)));
}

/** `quoted` is the same value, with a string for each long integer. */
function withDigits(value: unknown, quoted: unknown): unknown {
  if (typeof value === "number")
    return typeof quoted === "string" && !Number.isSafeInteger(value) ? BigInt(quoted) : value;
  if (Array.isArray(value) && Array.isArray(quoted)) return value.map((item, index) => withDigits(item, quoted[index]));
  if (!isRecord(value) || !isRecord(quoted)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, withDigits(field, quoted[key])]));
}

/** Whether it holds a 64-bit integer that may have lost digits, had it ever been a JavaScript number. */
export function hasUnsafeInteger(json: string): boolean {
  const holds = (value: unknown): boolean => {
    if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) <= 2 ** 63;
    return typeof value === "object" && value !== null && Object.values(value).some(holds);
  };
  return hasLongNumber(json) && holds(fieldsOf(json));
}

export function recordOf(value: unknown): Fields {
  return isRecord(value) ? value : {};
}

export function metadataOf(object: Fields): Fields {
  return recordOf(object.metadata);
}

export function annotationsOf(object: Fields): Fields {
  return recordOf(metadataOf(object).annotations);
}

export function withMetadata(object: Fields, metadata: Fields): Fields {
  return { ...object, metadata: { ...metadataOf(object), ...metadata } };
}

/** What is missing, or is not a string, is empty. */
export function refOf({ apiVersion, kind, metadata }: Record<string, unknown>): ObjectRef {
  const text = (value: unknown): string => (typeof value === "string" ? value : "");
  const { namespace, name } = isRecord(metadata) ? metadata : {};
  return {
    apiVersion: text(apiVersion),
    kind: text(kind),
    ...(text(namespace) && { namespace: text(namespace) }),
    name: text(name),
  };
}

export function objectPathOf({ apiVersion, namespace, name }: ObjectRef, plural: string): string {
  const segments = [...(namespace ? ["namespaces", namespace] : []), plural, name];
  return `${apiPathOf(apiVersion)}/${segments.map(encodeURIComponent).join("/")}`;
}

export function labelOf({ kind, namespace, name }: ObjectRef): string {
  return `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
}
