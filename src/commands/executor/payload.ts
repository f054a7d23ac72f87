import { COMMAND_DEFAULTS } from "../../api/cluster-controller.ts";
import { ManifestError, manifestJson, parseDocuments } from "../../api/manifests.ts";
import { queryOf } from "../../api/resource-url.ts";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";
import { type RequestCommand, resourceOf } from "../command.ts";

const JSON_PATCH = "application/json-patch+json";
const MERGE_PATCH = "application/merge-patch+json";
const STRATEGIC_PATCH = "application/strategic-merge-patch+json";
const APPLY_PATCH = "application/apply-patch+yaml";
const BYTE_ORDER_MARK = /^\uFEFF/;
/** Only as a key: a script in a ConfigMap may well say "$patch". */
const PATCH_DIRECTIVE = /[{,]\s*"\$(patch|retainKeys|(setElementOrder|deleteFromPrimitiveList)\/[^"\\]*)"\s*:/;

export interface Payload {
  body: string | undefined;
  contentType: string | undefined;
  /** The type to send it as if the first is answered with 415. */
  fallbackType?: string;
}

/** What to send for a command's body. Throws if an API server would take it for something that it does not say. */
export function payloadOf(command: RequestCommand): Payload {
  const { body, contentType, method } = command;
  if (!body) return { body, contentType };
  const text = body.replace(BYTE_ORDER_MARK, "");
  if (!resourceOf(command)) return { body, contentType: contentType ?? typeByShape(text, command) };
  if (method === "PATCH") return patchOf(text, command);
  if (method === "POST" || method === "PUT") refuseSeveralObjects(text);
  return { body: text, contentType: contentType ?? typeByShape(text, command) };
}

/** As `kubectl patch`. A merge patch would replace each list that it names, such as a pod's containers. */
function patchOf(text: string, command: RequestCommand): Payload {
  const { contentType, url } = command;
  if (contentType !== undefined && ![JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH].includes(contentType)) {
    refuseSeveralObjects(text);
    return { body: text, contentType };
  }
  const json = jsonOrUndefined(text);
  const patch = json ?? yamlPatch(text, command);
  if (contentType === undefined && isApply(patch, url)) return { body: text, contentType: APPLY_PATCH };
  const body = json === undefined ? manifestJson(patch) : text;
  if (contentType !== undefined) return { body, contentType };
  if (Array.isArray(patch)) return { body, contentType: JSON_PATCH };
  // A custom resource takes no strategic patch. To a merge patch, a directive would be just another field.
  return { body, contentType: STRATEGIC_PATCH, ...(!PATCH_DIRECTIVE.test(body) && { fallbackType: MERGE_PATCH }) };
}

function yamlPatch(text: string, { confidential }: RequestCommand): unknown {
  let documents: unknown[];
  try {
    documents = parseDocuments(text, "the body");
  } catch (error) {
    if (confidential && error instanceof ManifestError) throw new Error(`the body has bad YAML at line ${error.line}`);
    throw error;
  }
  const [patch] = documents;
  if (documents.length > 1) throw severalObjects(documents.length);
  if (typeof patch !== "object") throw new Error("the body is no patch; give an object, or a list of operations");
  return patch;
}

/** An API server reads the first YAML document, and drops the others without a word. */
function refuseSeveralObjects(text: string): void {
  if (!/^---/m.test(text)) return;
  let count: number;
  try {
    count = parseDocuments(text, "the body").length;
  } catch {
    // The API server will say what is wrong with it.
    return;
  }
  if (count > 1) throw severalObjects(count);
}

function severalObjects(count: number): Error {
  return new Error(`the body has ${count} documents, and a request takes one; use apply for several objects`);
}

function isApply(patch: unknown, url: string): boolean {
  return isRecord(patch) && "apiVersion" in patch && "kind" in patch && queryOf(url).has("fieldManager");
}

/** For a body that goes as it is. */
function typeByShape(text: string, { method, url, destination }: RequestCommand): string {
  const json = jsonOrUndefined(text);
  if (json === undefined && destination !== COMMAND_DEFAULTS.destination) return "text/plain; charset=utf-8";
  if (method !== "PATCH") return json === undefined ? "application/yaml" : "application/json";
  if (Array.isArray(json)) return JSON_PATCH;
  if (json === undefined || isApply(json, url)) return APPLY_PATCH;
  return PATCH_DIRECTIVE.test(text) ? STRATEGIC_PATCH : MERGE_PATCH;
}
