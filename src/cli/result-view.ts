import { STATUS_CODES } from "node:http";
import * as z from "zod";
import { type ObjectResult, RESULT_STATES, type Result } from "../api/result.ts";
import { jsonOrUndefined } from "../runtime/parse.ts";
import { count, nameList, nameOrder } from "./terminal.ts";

/** What fits a terminal at the end of a run. */
const BRIEF = { groupsPerState: 10, names: 12, lines: 20, objects: 40, lineLength: 240 };

export interface ViewOptions {
  /** Shortens what is long, and says so. */
  brief: boolean;
  /** A write is answered with the whole object, which differs everywhere by its UID. A brief view only names it. */
  write: boolean;
}

export interface ResultView {
  lines: string[];
  /** Whether the view left something out. */
  shortened: boolean;
}

interface Group {
  names: string[];
  result: Result;
  text: string;
}

/** Equal results once, under the names of their clusters. Failures come last, where the eye lands. */
export function resultView(results: ReadonlyMap<string, Result>, { brief, write }: ViewOptions): ResultView {
  let shortened = false;
  const groups = new Map<string, Group>();
  const order = nameOrder();
  for (const [name, result] of [...results].sort(([a], [b]) => order(a, b))) {
    const written = brief && write && result.state === "Succeeded" ? objectName(result.body) : undefined;
    shortened ||= written !== undefined;
    const text = written ?? result.body ?? "";
    const key = JSON.stringify([result.state, result.code, result.message, result.truncated, result.objects, text]);
    const group = groups.get(key) ?? { names: [], result, text };
    group.names.push(name);
    groups.set(key, group);
  }

  const limit = (briefLimit: number, length: number): number => {
    if (!brief || length <= briefLimit) return length;
    shortened = true;
    return briefLimit;
  };
  const blocks: string[][] = [];
  for (const state of RESULT_STATES) {
    const inState = [...groups.values()].filter(({ result }) => result.state === state);
    inState.sort((a, b) => b.names.length - a.names.length);
    const hidden = inState.splice(limit(BRIEF.groupsPerState, inState.length)).flatMap(({ names }) => names);
    for (const { names, result, text } of inState) {
      const lines = [...linesOf(result.message ?? ""), ...linesOf(readable(text))];
      const cut = lines.splice(limit(BRIEF.lines, lines.length));
      if (cut.length > 0) lines.push(`... ${count(cut.length, "more line")}`);
      const { objects = [] } = result;
      lines.push(...objectLines(objects, limit(BRIEF.objects, objects.length)));
      if (result.truncated) lines.push(`... the ${result.objects ? "list" : "body"} was too large, and was cut`);
      blocks.push([
        `${nameList(names, limit(BRIEF.names, names.length))}: ${outcome(result)}`,
        ...lines.map((line) => {
          const length = limit(BRIEF.lineLength, line.length);
          return `  ${line.slice(0, length)}${length < line.length ? "..." : ""}`;
        }),
      ]);
    }
    if (hidden.length > 0) blocks.push([`${nameList(hidden, BRIEF.names)}: ${state}, with other results`]);
  }
  return { lines: blocks.flatMap((block, index) => (index === 0 ? block : ["", ...block])), shortened };
}

function outcome({ state, code }: Result): string {
  return code === undefined ? state : `${state} (${[code, STATUS_CODES[code] ?? []].flat().join(" ")})`;
}

/** Which outcomes a shortened list keeps first. */
const BY_INTEREST = ["Failed", "Unknown", "Configured", "Created", "Skipped", "Unchanged"] as const;

function objectLines(objects: readonly ObjectResult[], most: number): string[] {
  const ranked = objects.toSorted((a, b) => BY_INTEREST.indexOf(a.outcome) - BY_INTEREST.indexOf(b.outcome));
  const hidden = new Set(ranked.slice(most));
  const lines = objects
    .filter((object) => !hidden.has(object))
    .flatMap(({ outcome, kind, namespace, name, message = "" }) => [
      `${outcome.padEnd(10)}  ${kind} ${namespace ? `${namespace}/` : ""}${name}`,
      ...linesOf(message).map((line) => `${"".padEnd(14)}${line}`),
    ]);
  const sums = BY_INTEREST.flatMap((outcome) => {
    const { length } = [...hidden].filter((object) => object.outcome === outcome);
    return length > 0 ? `${length} more ${outcome}` : [];
  });
  return sums.length > 0 ? [...lines, `... ${sums.join(", ")}`] : lines;
}

function linesOf(text: string): string[] {
  return text.trim() === "" ? [] : text.trimEnd().split(/\r?\n/);
}

const failureSchema = z.object({ kind: z.literal("Status"), status: z.literal("Failure"), message: z.string() });
const objectSchema = z.object({
  kind: z.string(),
  metadata: z.object({ name: z.string(), namespace: z.string().optional() }),
});

function objectName(body: string | undefined): string | undefined {
  const { data } = objectSchema.safeParse(jsonOrUndefined(body ?? ""));
  return data && `${data.kind} ${[data.metadata.namespace ?? [], data.metadata.name].flat().join("/")}`;
}

/** A Kubernetes error as its message, and other JSON indented, without `managedFields`, as kubectl shows it. */
function readable(body: string): string {
  const json = jsonOrUndefined(body);
  const failure = failureSchema.safeParse(json).data;
  if (failure) return failure.message;
  // A number of 16 digits may not survive being parsed.
  if (typeof json !== "object" || /[:,[]\s*-?\d{16}/.test(body)) return body;
  try {
    return JSON.stringify(json, (key, value) => (key === "managedFields" ? undefined : value), 2);
  } catch {
    // It is nested too deeply to indent.
    return body;
  }
}
