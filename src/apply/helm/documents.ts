/** Between the YAML that Helm reads and writes, and objects as JSON text. */
import { setImmediate } from "node:timers/promises";
import { stringify } from "yaml";
import { ManifestError, manifestJson, parseDocuments } from "../../api/manifests.ts";
import { isRecord } from "../../runtime/parse.ts";
import { annotationsOf, type Fields, withMetadata } from "../manifest.ts";
import { ChartError } from "./ports.ts";

/** Helm keeps a release in one Secret, gzipped, so far less than this can be installed. */
export const MAX_RENDERED_BYTES = 16 * 1024 * 1024;
const MAX_DOCUMENT_CHARS = 3 * 1024 * 1024;
export const MAX_CHART_OBJECTS = 10_000;
/** Helm notes here which template a document came from. */
export const FILE_ANNOTATION = "postrenderer.helm.sh/postrender-filename";
const UNSAFE_IN_YAML = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** Lists give their items. Between documents it lets the daemon's links be served. */
export async function objectsIn(text: string): Promise<string[]> {
  const objects: string[] = [];
  for (const document of text.split(/^(?=---(?:\s|$))/m)) {
    if (document.length > MAX_DOCUMENT_CHARS) throw tooLarge("an object of more than 3 MiB");
    for (const object of parsed(document).flatMap(itemsOf)) objects.push(manifestJson(object));
    if (objects.length > MAX_CHART_OBJECTS) throw tooLarge(`more than ${MAX_CHART_OBJECTS} objects`);
    await setImmediate();
  }
  return objects;
}

/** With every string in quotes, so that no reader takes one for anything else. */
export function yamlOf(object: Fields): string {
  const text = stringify(object, {
    version: "1.1",
    compat: "core",
    defaultKeyType: "PLAIN",
    defaultStringType: "QUOTE_DOUBLE",
    doubleQuotedAsJSON: true,
    lineWidth: 0,
  });
  return `---\n${text.replace(UNSAFE_IN_YAML, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`)}`;
}

export function annotated(object: Fields, annotations: Fields): Fields {
  return withMetadata(object, { annotations: { ...annotationsOf(object), ...annotations } });
}

export function tooLarge(what: string): ChartError {
  return new ChartError("TooLarge", `the chart renders ${what}`, { isLasting: true });
}

function parsed(document: string): unknown[] {
  try {
    return parseDocuments(document, "");
  } catch (error) {
    if (!(error instanceof ManifestError)) throw error;
    const source = /(?:postrender-filename|^# Source): ['"]?([\w./-]{1,200})/m.exec(document)?.[1] ?? "the chart";
    throw new ChartError("RenderFailed", `${source} gives bad YAML: ${error.problem}`);
  }
}

function itemsOf(value: unknown): Fields[] {
  if (!isRecord(value)) throw new ChartError("RenderFailed", "the chart renders something that is no object");
  if (!String(value.kind).endsWith("List") || !("items" in value)) return [value];
  const items = (Array.isArray(value.items) ? value.items : []).flatMap(itemsOf);
  const file = annotationsOf(value)[FILE_ANNOTATION];
  // The items of a hook are hooks.
  const inherited = Object.entries(annotationsOf(value)).filter(([key]) => key.startsWith("helm.sh/hook"));
  return items.map((item) => annotated(item, { ...Object.fromEntries(inherited), [FILE_ANNOTATION]: file }));
}
