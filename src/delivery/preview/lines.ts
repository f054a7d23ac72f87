/**
 * Two objects' difference as lines of YAML. The only context is the way down to each changed field, so clusters that
 * differ elsewhere in the object still give equal lines.
 */
import { isDeepStrictEqual } from "node:util";
import { diffArrays, structuredPatch } from "diff";
import { stringify } from "yaml";
import { isRecord } from "../../runtime/parse.ts";

type Fields = Record<string, unknown>;
type Lines = Iterable<string>;

/** The search costs its square. Past it, the old is shown to go and the new to come. */
const MAX_EDITS = 1000;
const CONTEXT_LINES = 2;
const GAP = "...";

/** Each line begins with +, - or a space. */
export function* linesBetween(before: Fields, after: Fields): Generator<string> {
  for (const key of [...new Set([...Object.keys(before), ...Object.keys(after)])].sort()) {
    const [was, is] = [before, after].map((fields) => (Object.hasOwn(fields, key) ? fields[key] : undefined));
    if (isDeepStrictEqual(was, is)) continue;
    const inner = within(was, is);
    if (inner) {
      yield ` ${JSON.stringify(key).replace(/^"([\w./-]+)"$/, "$1")}:${typeof was === "string" ? " |" : ""}`;
      yield* indented(inner);
    } else {
      if (was !== undefined) yield* signed("-", { [key]: was });
      if (is !== undefined) yield* signed("+", { [key]: is });
    }
  }
}

/** Undefined for values that are best shown whole. */
function within(was: unknown, is: unknown): Lines | undefined {
  if (isRecord(was) && isRecord(is)) return [was, is].some(isEmpty) ? undefined : linesBetween(was, is);
  if (Array.isArray(was) && Array.isArray(is)) return [was, is].some(isEmpty) ? undefined : inLists(was, is);
  if (typeof was === "string" && typeof is === "string" && was.includes("\n")) return inTexts(was, is);
  return undefined;
}

/** Items are paired by their names where they have those, and otherwise by their content. */
function inLists(was: unknown[], is: unknown[]): Lines | undefined {
  const byName = [was, is].every((items) => new Set(items.map(nameOf)).add(undefined).size === items.length + 1);
  const keyOf = (item: unknown): string => (byName ? (nameOf(item) ?? "") : yamlOf(item));
  const runs = diffArrays(was.map(keyOf), is.map(keyOf), { maxEditLength: MAX_EDITS });
  if (!runs) return undefined;
  return (function* () {
    let [left, right] = [0, 0];
    for (const { added, removed, count } of runs) {
      const olds = added ? [] : was.slice(left, left + count);
      const news = removed ? [] : is.slice(right, right + count);
      [left, right] = [left + olds.length, right + news.length];
      if (removed) yield* signed("-", olds);
      else if (added) yield* signed("+", news);
      else if (byName) yield* inNamed(olds as Fields[], news as Fields[]);
      else yield ` - ${GAP}`;
    }
  })();
}

function* inNamed(olds: Fields[], news: Fields[]): Lines {
  for (const [index, was] of olds.entries()) {
    if (isDeepStrictEqual(was, news[index])) continue;
    yield* signed(" ", [{ name: was.name }]);
    yield* indented(linesBetween(was, news[index] ?? {}));
  }
}

function inTexts(was: string, is: string): Lines | undefined {
  const patch = structuredPatch("", "", was, is, "", "", { context: CONTEXT_LINES, maxEditLength: MAX_EDITS });
  return patch?.hunks.flatMap(({ oldStart, lines }) => [
    ...(oldStart > 1 ? [` ${GAP}`] : []),
    ...lines.map((line) => (line.startsWith("\\") ? " (no line break at the end)" : line)),
  ]);
}

function* indented(lines: Lines): Lines {
  for (const line of lines) yield `${line[0]}  ${line.slice(1)}`;
}

function signed(sign: "+" | "-" | " ", value: unknown): string[] {
  return yamlOf(value)
    .slice(0, -1)
    .split("\n")
    .map((line) => sign + line);
}

function yamlOf(value: unknown): string {
  return stringify(value, { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0, sortMapEntries: true });
}

function nameOf(item: unknown): string | undefined {
  return isRecord(item) && typeof item.name === "string" ? item.name : undefined;
}

function isEmpty(value: object): boolean {
  return Object.keys(value).length === 0;
}
