/** One chart's entries in a repository's index.yaml. To parse all of a large index would take a minute and a gigabyte. */
import * as z from "zod";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";
import { InvalidSource } from "../revision/errors.ts";
import { MIB } from "../revision/revision.ts";
import { asText, documentsIn } from "./files.ts";
import { MAX_VERSIONS } from "./shelf.ts";

/** Of what is parsed at one go. */
const MAX_PARSED_CHARS = MIB / 2;
/** An index up to this size is parsed whole, so it may be any YAML. */
const SMALL_CHARS = 64 * 1024;

const entrySchema = z.object({
  version: z.string(),
  urls: z.array(z.string()).min(1),
  digest: z.string().nullish(),
});
export type IndexEntry = z.infer<typeof entrySchema>;

/** The YAML of each, by its version. */
export type IndexEntries = Map<string, string>;

export function entryOf(yaml: string, where: string): IndexEntry | undefined {
  return entrySchema.safeParse(parse(yaml, where)).data;
}

export function entriesIn(text: string, name: string, where: string): IndexEntries {
  const entries: IndexEntries = new Map();
  const add = (version: unknown, yaml: string): void => {
    if (typeof version !== "string" || entries.has(version)) return;
    if (entries.size === MAX_VERSIONS) {
      throw new InvalidSource(`${where} is over the limit of ${MAX_VERSIONS} versions of a chart`, "TooLarge");
    }
    // A part of a string keeps the whole alive, so each is copied.
    entries.set(Buffer.from(version).toString(), Buffer.from(yaml).toString());
  };

  const charts = text.length > SMALL_CHARS ? blockAfter(text, /^entries:[ \r]*\n/m) : undefined;
  if (charts === undefined) {
    const index = jsonOrUndefined(text) ?? parse(text, where);
    if (!isRecord(index) || !("entries" in index)) throw new InvalidSource(`${where} is no index of charts`);
    const listed = isRecord(index.entries) ? index.entries[name] : undefined;
    for (const entry of Array.isArray(listed) ? listed.filter(isRecord) : []) add(entry.version, JSON.stringify(entry));
    return entries;
  }
  const key = new RegExp(`^${indentOf(charts)}["']?${name.replaceAll(".", "\\.")}["']?:[ \r]*\n`, "m");
  const list = blockAfter(charts, key) ?? "";
  const indent = indentOf(list);
  const versionLine = new RegExp(`^${indent}  version: +["']?([\\w.+-]+)`, "m");
  for (const item of list.split(new RegExp(`^${indent}-[ \r\n]`, "m")).slice(1)) {
    const yaml = `${indent}  ${item}`;
    add(versionLine.exec(yaml)?.[1], yaml);
  }
  return entries;
}

function parse(yaml: string, where: string): unknown {
  if (yaml.length <= MAX_PARSED_CHARS) return documentsIn(Buffer.from(yaml), where, asText)[0];
  throw new InvalidSource(
    `${where} is too large for the way it is laid out; write it with helm repo index`,
    "TooLarge",
  );
}

/** The lines after a key, up to the next key that is no deeper. */
function blockAfter(text: string, key: RegExp): string | undefined {
  const found = key.exec(text);
  if (!found) return undefined;
  const rest = text.slice(found.index + found[0].length);
  const end = rest.search(new RegExp(`^ {0,${indentOf(found[0]).length}}[^\\s#-]`, "m"));
  return end < 0 ? rest : rest.slice(0, end);
}

function indentOf(block: string): string {
  return /^( {0,32})[^\s#]/m.exec(block)?.[1] ?? "";
}
