import {
  isAlias,
  isMap,
  isScalar,
  isSeq,
  type Pair,
  type ParsedNode,
  parseAllDocuments,
  type Scalar,
  type YAMLError,
  type YAMLMap,
} from "yaml";
import { isRecord } from "../runtime/parse.ts";
import { keyText, type ReadPlain, type ScalarValue, taggedScalar } from "./yaml-scalars.ts";

export const MAX_DEPTH = 200;
/** What aliases may add to one text: each value counts as its characters and `VALUE_COST` more. */
const MAX_EXPANSION = 8 * 1024 * 1024;
const VALUE_COST = 16;

/** Reports a problem at an offset of the text. */
export type Refuse = (offset: number, problem: string) => never;

export interface Parsed {
  value: unknown;
  offset: number;
  /** Where each entry of its `items` begins, if that is known. */
  itemOffsets?: number[];
}

/** Each document of a YAML stream, as the data that kubectl would send. */
export function yamlDocuments(text: string, refuse: Refuse, readPlain: ReadPlain): Parsed[] {
  const reader = new NodeReader(refuse, readPlain);
  // The library only gives the structure. Its pretty errors would quote the text, which may be a Secret's.
  const options = { schema: "failsafe", resolveKnownTags: false, uniqueKeys: false, prettyErrors: false };
  const documents = parseAllDocuments(text, options);
  return documents.map(({ contents, errors, range }) => {
    // kubectl needs no space between a closing quote and a comment.
    const error = errors.find(({ message }) => !message.startsWith("Comments must be separated"));
    if (error) refuse(error.pos[0], explain(error, text));
    if (isMap(contents)) refuseJoinedObjects(contents, refuse);
    const items: unknown = isMap(contents) ? contents.get("items", true) : undefined;
    return {
      value: reader.document(contents),
      offset: (contents?.range ?? range)[0],
      itemOffsets: isSeq<ParsedNode>(items) ? items.items.map((item) => item.range[0]) : [],
    };
  });
}

/** The library's words, unless the line shows one of the usual accidents of copying and pasting. */
function explain({ pos: [offset], message }: YAMLError, text: string): string {
  const [line = ""] = text.slice(text.lastIndexOf("\n", offset - 1) + 1).split("\n", 1);
  if (/^\s*```/.test(line)) return "this is a Markdown fence; remove it";
  if (/^\s*\/[/*]/.test(line)) return "JSON has no comments, and those of YAML begin with #";
  if (line.includes("\u00a0")) return "it has a no-break space (U+00A0); type a plain space in its place";
  return message.replace(/: .*/s, "");
}

/** Where `---` is missing, kubectl lets the second object's keys replace the first's, and so loses an object. */
function refuseJoinedObjects({ items }: YAMLMap.Parsed, refuse: Refuse): void {
  const [apiVersion, kind, metadata] = ["apiVersion", "kind", "metadata"].map(
    (name) => items.filter(({ key }) => isScalar(key) && key.source === name)[1]?.key.range[0],
  );
  if (kind === undefined || metadata === undefined) return;
  refuse(Math.min(apiVersion ?? kind, kind, metadata), "a second object begins here; put --- before it");
}

interface Anchored {
  value: unknown;
  cost: number;
  height: number;
}

class NodeReader {
  readonly #refuse: Refuse;
  readonly #readPlain: ReadPlain;
  /** An anchor has no value while its own node is being read. */
  readonly #anchors = new Map<string, Anchored | undefined>();
  #cost = 0;
  #expansion = 0;
  #deepest = 0;

  constructor(refuse: Refuse, readPlain: ReadPlain) {
    this.#readPlain = readPlain;
    this.#refuse = refuse;
  }

  document(contents: ParsedNode | null): unknown {
    this.#anchors.clear();
    return this.#read(contents, 0);
  }

  #read(node: ParsedNode | null, depth: number): unknown {
    if (!node) return null;
    this.#reach(node, depth);
    if (!node.anchor) return this.#valueOf(node, depth);
    const [costBefore, deepestBefore] = [this.#cost, this.#deepest];
    this.#anchors.set(node.anchor, undefined);
    this.#deepest = depth;
    const value = this.#valueOf(node, depth);
    this.#anchors.set(node.anchor, { value, cost: this.#cost - costBefore, height: this.#deepest - depth });
    this.#deepest = Math.max(this.#deepest, deepestBefore);
    return value;
  }

  #reach(node: ParsedNode, depth: number): void {
    if (depth > MAX_DEPTH) this.#refuse(node.range[0], `it is nested more than ${MAX_DEPTH} levels deep`);
    this.#deepest = Math.max(this.#deepest, depth);
  }

  #valueOf(node: ParsedNode, depth: number): unknown {
    this.#cost += VALUE_COST;
    if (isAlias(node)) return this.#expand(node, node.source, depth);
    if (isScalar(node)) return this.#scalar(node);
    if (isSeq(node)) return node.items.map((item) => this.#read(item, depth + 1));
    // Of two equal keys the later counts, even where `<<` brings it in.
    return Object.fromEntries(node.items.flatMap((pair) => this.#entries(pair, depth + 1)));
  }

  #expand(node: ParsedNode, name: string, depth: number): unknown {
    const anchored = this.#anchors.get(name);
    if (!anchored) {
      const why = this.#anchors.has(name) ? "is inside its own anchor" : "has no anchor before it in this document";
      this.#refuse(node.range[0], `an alias ${why}; text that begins with * needs quotes`);
    }
    this.#reach(node, depth + anchored.height);
    this.#cost += anchored.cost;
    this.#expansion += anchored.cost;
    if (this.#expansion > MAX_EXPANSION) this.#refuse(node.range[0], "aliases expand to more than the limit of 8 MiB");
    return structuredClone(anchored.value);
  }

  #scalar({ source, type, tag, range: [offset] }: Scalar.Parsed): ScalarValue {
    this.#cost += source.length;
    const value = tag ? taggedScalar(source, tag) : type === "PLAIN" ? this.#readPlain(source) : source;
    if (value === undefined) this.#refuse(offset, "a value is not of the type that its tag names");
    if (Number.isNaN(value)) this.#refuse(offset, `Kubernetes has no number ${source}; put it in quotes`);
    return value;
  }

  #entries({ key, value }: Pair<ParsedNode, ParsedNode | null>, depth: number): [string, unknown][] {
    const name = this.#read(key, depth);
    const content = this.#read(value, depth);
    if (isScalar(key) && key.type === "PLAIN" && name === "<<") {
      const merged = [content].flat();
      if (!merged.every(isRecord)) this.#refuse(key.range[0], "<< takes a mapping, or a list of mappings");
      return merged.toReversed().flatMap((mapping) => Object.entries(mapping));
    }
    if (name === null) this.#refuse(key.range[0], "a key is empty or null; put it in quotes");
    if (typeof name === "object") {
      this.#refuse(key.range[0], "a key is a list or a mapping; is this a {{ template }} that was not rendered?");
    }
    return [[keyText(name as NonNullable<ScalarValue>, isScalar(key) ? key.source : String(name)), content]];
  }
}
