import { count, nameList } from "../views/names.ts";
import {
  groupResults,
  headingOf,
  linesOf,
  OUTCOMES,
  objectLines,
  outcomeOf,
  readable,
  type Standing,
} from "../views/results.ts";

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

/** Equal results once, under the names of their clusters. Failures come last, where the eye lands. */
export function resultView(results: ReadonlyMap<string, Standing>, { brief, write }: ViewOptions): ResultView {
  const groups = groupResults(results, { nameObjects: brief && write });
  let shortened = groups.some(({ result, text }) => text !== (result.body ?? ""));

  const limit = (briefLimit: number, length: number): number => {
    if (!brief || length <= briefLimit) return length;
    shortened = true;
    return briefLimit;
  };
  const blocks: string[][] = [];
  for (const state of OUTCOMES) {
    const inState = groups.filter(({ result }) => outcomeOf(result) === state);
    const hidden = inState.splice(limit(BRIEF.groupsPerState, inState.length)).flatMap(({ names }) => names);
    for (const { names, result, text } of inState) {
      const lines = [...linesOf(result.message ?? ""), ...linesOf(readable(text))];
      const cut = lines.splice(limit(BRIEF.lines, lines.length));
      if (cut.length > 0) lines.push(`... ${count(cut.length, "more line")}`);
      const { objects = [] } = result;
      lines.push(...objectLines(objects, limit(BRIEF.objects, objects.length)));
      if (result.truncated) lines.push(`... ${whatIsMissing(result)}`);
      blocks.push([
        `${nameList(names, limit(BRIEF.names, names.length))}: ${headingOf(result)}`,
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

/** A body that was withheld, or is not text, is marked as truncated too. */
function whatIsMissing({ objects, body, message }: Standing): string {
  if (objects) return "the list was too large, and was cut";
  return body && !message ? "the body was too large, and was cut" : "this is not the whole body";
}
