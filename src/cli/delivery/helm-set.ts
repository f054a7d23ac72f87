/** Helm's `--set`. A message names a key at most, since a value may be a password. */
import * as z from "zod";
import type { Values } from "../../delivery/revision/cluster-values.ts";
import { UsageError } from "../../runtime/errors.ts";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";

/** Helm's own. */
const MAX_INDEX = 65_536;
const MAX_DEPTH = 30;
/** A release gets its values as a file, whose numbers are floats. From here on, Go prints those with an exponent. */
const EXPONENT_FROM = 1_000_000;

export const settingSchema = z.object({ path: z.array(z.union([z.string(), z.int()])), value: z.unknown() });
export type Setting = z.infer<typeof settingSchema>;

export function parseSettings(text: string, flag: "--set" | "--set-string" | "--set-json"): Setting[] {
  const settings: Setting[] = [];
  let at = 0;
  const refuse = (problem: string): never => {
    throw new UsageError(`${flag}: ${problem}`);
  };
  const malformed = (): never =>
    refuse(`part ${settings.length + 1} is not KEY=VALUE, as in image.tag=2 or ports[0]=80; write \\, for a comma`);
  const take = (mark: string): boolean => {
    const isThere = text[at] === mark;
    if (isThere) at++;
    return isThere;
  };
  const until = (stops: string): string => {
    let word = "";
    for (; at < text.length && !stops.includes(text.charAt(at)); at++)
      word += text.charAt(text[at] === "\\" ? ++at : at);
    return word;
  };

  const readPath = (): Setting["path"] => {
    const path: Setting["path"] = [];
    do {
      path.push(until("=[,.") || malformed());
      while (take("[")) {
        const index = until("]");
        if (!take("]") || !/^\d+$/.test(index)) malformed();
        if (Number(index) > MAX_INDEX) refuse(`an index may be ${MAX_INDEX} at most`);
        path.push(Number(index));
      }
    } while (take("."));
    if (path.length > MAX_DEPTH) refuse(`a key may have ${MAX_DEPTH} parts at most`);
    return take("=") ? path : malformed();
  };

  const typed = (word: string, path: Setting["path"]): unknown => {
    if (flag === "--set-string") return word;
    if (/^(true|false|null)$/i.test(word)) return JSON.parse(word.toLowerCase());
    if (!/^(0|[1-9]\d*|[-+]\d+)$/.test(word) || BigInt.asIntN(64, BigInt(word)) !== BigInt(word)) return word;
    if (Math.abs(Number(word)) < EXPONENT_FROM) return Number(BigInt(word));
    const cure = "use --set-string for text, or --set-json for a number";
    return refuse(`${path.join(".")} is a number so large that a template could print it as 1e+06; ${cure}`);
  };

  /** It ends at the first comma before which it is whole. */
  const readJson = (path: Setting["path"]): unknown => {
    const start = at;
    for (; at <= text.length; at++) {
      const value = at === text.length || text[at] === "," ? jsonOrUndefined(text.slice(start, at)) : undefined;
      if (value !== undefined) return value;
    }
    return refuse(`the value of ${path.join(".")} is not JSON; text needs double quotes`);
  };

  if (flag === "--set-json" && text.trimStart().startsWith("{"))
    refuse("write KEY=JSON, or give a whole map to --values");
  if (text === "") malformed();
  while (at < text.length) {
    const path = readPath();
    if (flag === "--set-json") settings.push({ path, value: readJson(path) });
    else if (take("{")) {
      const list: unknown[] = [];
      do list.push(typed(until(",}"), path));
      while (take(","));
      if (!take("}")) refuse(`the list for ${path.join(".")} has no }`);
      settings.push({ path, value: list });
    } else settings.push({ path, value: typed(until(","), path) });
    take(",");
  }
  return settings;
}

/** Without those that a later one replaces. */
export function lastSettings(settings: readonly Setting[]): Setting[] {
  const covers = (later: Setting, { path }: Setting): boolean =>
    later.path.every((step, index) => step === path[index]);
  const kept: Setting[] = [];
  for (const setting of settings.toReversed()) if (!kept.some((later) => covers(later, setting))) kept.unshift(setting);
  return kept;
}

/** As in Helm, an index changes one item of a list that a values file has. */
export function withSettings(values: Values, settings: readonly Setting[]): Values {
  return settings.reduce((all, { path, value }) => put(all, path, value) as Values, values);
}

function put(old: unknown, [step, ...rest]: Setting["path"], value: unknown): unknown {
  if (step === undefined) return value;
  if (typeof step === "string") {
    const map = isRecord(old) ? old : {};
    return { ...map, [step]: put(Object.hasOwn(map, step) ? map[step] : undefined, rest, value) };
  }
  const list: unknown[] = Array.isArray(old) ? old : [];
  const filled: unknown[] = Array.from({ length: Math.max(list.length, step + 1) }, (_, index) => list[index] ?? null);
  return filled.with(step, put(list[step], rest, value));
}
