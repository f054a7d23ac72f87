import { isRecord, jsonOrUndefined } from "../runtime/parse.ts";
import { plainLines } from "../runtime/text.ts";
import { MAX_DEPTH, type Parsed, type Refuse, yamlDocuments } from "./yaml-documents.ts";
import { indentContinuations } from "./yaml-indentation.ts";
import { plainScalar, type ReadPlain } from "./yaml-scalars.ts";

/** A user's object. An integer beyond 2^53 in it is a bigint, so write it with `manifestJson`. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; [field: string]: unknown };
  [field: string]: unknown;
}

export class ManifestError extends Error {
  readonly line: number;
  readonly problem: string;

  constructor(sourceName: string, line: number, problem: string) {
    super(`${sourceName}, line ${line}: ${problem}`);
    this.name = "ManifestError";
    this.line = line;
    this.problem = problem;
  }
}

/** The objects in YAML or JSON text, read as kubectl reads them. Lists give their items. One fault refuses all. */
export function parseManifests(text: string, sourceName: string): Manifest[] {
  return parseNumberedManifests(text, sourceName).map(({ manifest }) => manifest);
}

/** The same, each with the line on which it begins. */
export function parseNumberedManifests(text: string, sourceName: string): { manifest: Manifest; line: number }[] {
  const { found, refuse, source } = read(text, sourceName, plainScalar);
  let line = 1;
  let lineEnd = source.indexOf("\n");
  return found
    .flatMap((document) => objectsOf(document, refuse))
    .map(({ manifest, offset }) => {
      for (; lineEnd >= 0 && lineEnd < offset; line++) lineEnd = source.indexOf("\n", lineEnd + 1);
      return { manifest, line };
    });
}

/** The same for documents of any shape, such as patches. Empty ones are left out. */
export function parseDocuments(text: string, sourceName: string, readPlain: ReadPlain = plainScalar): unknown[] {
  return read(text, sourceName, readPlain).found.map(({ value }) => value);
}

function read(
  text: string,
  sourceName: string,
  readPlain: ReadPlain,
): { found: Parsed[]; refuse: Refuse; source: string } {
  const plain = plainLines(text);
  const source = plain.startsWith("{") ? plain : indentContinuations(plain);
  const refuse: Refuse = (offset, problem) => {
    throw new ManifestError(sourceName, source.slice(0, offset).split("\n").length, problem);
  };
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are the ones that YAML forbids
  const control = source.search(/[\x00-\x08\x0b\x0c\x0e-\x1f]/);
  if (control >= 0) refuse(control, "it holds a control character; save it as UTF-8 text");
  return { found: documents(source, refuse, readPlain).filter(({ value }) => value !== null), refuse, source };
}

/** `JSON.stringify`, except that a bigint keeps all its digits. */
export function manifestJson(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(manifestJson).join(",")}]`;
  if (!isRecord(value)) return JSON.stringify(value) ?? "null";
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{${fields.map(([key, field]) => `${JSON.stringify(key)}:${manifestJson(field)}`).join(",")}}`;
}

/** Whether `JSON.parse` might round a number in this text. */
export function hasLongNumber(json: string): boolean {
  return /[:,[]\s*-?\d{16}/.test(json);
}

/** JSON objects for as long as they last, and then YAML. */
function documents(source: string, refuse: Refuse, readPlain: ReadPlain): Parsed[] {
  const yaml = (start: number, end?: number): Parsed[] =>
    yamlDocuments(source.slice(start, end), (offset, problem) => refuse(start + offset, problem), readPlain).map(
      (document) => ({
        value: document.value,
        offset: start + document.offset,
        itemOffsets: document.itemOffsets?.map((offset) => start + offset),
      }),
    );

  const found: Parsed[] = [];
  const opening = /\s*\{/y;
  let position = 0;
  while (opening.test(source)) {
    const offset = opening.lastIndex - 1;
    const end = endOfBrackets(source, offset, refuse);
    const json = source.slice(offset, end);
    const value = jsonOrUndefined(json);
    if (value === undefined) break;
    found.push(...(hasLongNumber(json) ? yaml(offset, end) : [{ value, offset }]));
    position = opening.lastIndex = end;
  }
  return [...found, ...yaml(position)];
}

function endOfBrackets(source: string, start: number, refuse: Refuse): number {
  let depth = 0;
  let quoted = false;
  for (let at = start; at < source.length; at++) {
    const character = source[at];
    if (character === '"') quoted = !quoted;
    else if (quoted) at += character === "\\" ? 1 : 0;
    else if (character === "{" || character === "[") depth++;
    else if ((character === "}" || character === "]") && --depth === 0) return at + 1;
    if (depth > MAX_DEPTH) refuse(at, `it is nested more than ${MAX_DEPTH} levels deep`);
  }
  return source.length;
}

function objectsOf(
  { value, offset, itemOffsets }: Parsed,
  refuse: Refuse,
  place = "",
): { manifest: Manifest; offset: number }[] {
  const fail: (problem: string) => never = (problem) => refuse(offset, place + problem);
  if (Array.isArray(value)) fail("this is a list, not an object; put --- between objects, or use kind: List");
  if (!isRecord(value)) fail("this is not a Kubernetes object, which has apiVersion, kind and metadata");
  const { apiVersion, kind, metadata, items } = value;
  const needText = (field: string, text: unknown, owner: string): string => {
    if (text === undefined || text === null || text === "") fail(`${owner} has no ${field}`);
    if (typeof text !== "string") fail(`the ${field} of ${owner} is not text; put it in quotes`);
    return text;
  };
  const kindName = needText("kind", kind, "this object");
  const owner = `this ${kindName.slice(0, 63)}`;
  needText("apiVersion", apiVersion, owner);

  if (kindName.endsWith("List") && items !== undefined) {
    if (items !== null && !Array.isArray(items)) fail(`the items of ${owner} are not a list`);
    return (items ?? []).flatMap((item: unknown, index: number) => {
      // The API server leaves these two out of the items of a PodList and the like.
      const isBare = isRecord(item) && !item.kind && !item.apiVersion;
      const object = isBare ? { ...item, apiVersion, kind: kindName.slice(0, -"List".length) } : item;
      return objectsOf({ value: object, offset: itemOffsets?.[index] ?? offset }, refuse, `${place}items[${index}]: `);
    });
  }

  const { name, generateName, namespace } = isRecord(metadata) ? metadata : ({} as Record<string, unknown>);
  if (generateName && !name) fail(`${owner} has generateName, but apply needs metadata.name`);
  needText("metadata.name", name, owner);
  if (namespace === null && isRecord(metadata)) delete metadata.namespace;
  else if (namespace !== undefined && namespace !== "") needText("metadata.namespace", namespace, owner);
  return [{ manifest: value as Manifest, offset }];
}
