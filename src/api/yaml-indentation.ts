import { CST, Lexer } from "yaml";

const MAX_REPAIRS = 1000;

/** A quoted scalar or a collection in brackets. It has no end if the lexer gave up on it. */
interface Span {
  start: number;
  end?: number;
}

/**
 * YAML wants the later lines of quoted text or of a bracketed collection indented. kubectl does not, and charts count
 * on that. Spaces there mean nothing, so this adds them, and every line keeps its number.
 */
export function indentContinuations(text: string): string {
  let done = "";
  let rest = text;
  for (let repairs = 0; repairs < MAX_REPAIRS; repairs++) {
    const start = firstBroken(rest);
    if (start === undefined) break;
    // At the top of a document, nothing needs indenting.
    const length = spansOf(rest.slice(start)).next().value?.end;
    if (length === undefined) break;
    const lineStart = rest.lastIndexOf("\n", start) + 1;
    const margin = " ".repeat(rest.slice(lineStart, start).search(/[^- ]|$/) + 1);
    const repaired = rest.slice(start, start + length).replace(/\n */g, `\n${margin}`);
    if (rest.startsWith(repaired, start)) break;
    done += rest.slice(0, lineStart);
    rest = rest.slice(lineStart, start) + repaired + rest.slice(start + length);
  }
  return done + rest;
}

function firstBroken(text: string): number | undefined {
  for (const { start, end } of spansOf(text)) if (end === undefined) return start;
  return undefined;
}

/** Only the outermost ones. */
function* spansOf(text: string): Generator<Span, undefined> {
  let [offset, start, depth] = [0, 0, 0];
  let previous = "";
  for (const token of new Lexer().lex(text)) {
    const type = previous === CST.SCALAR ? "text" : CST.tokenType(token);
    previous = token;
    if (depth === 0) start = offset;
    if (type !== "scalar" && type !== "doc-mode" && type !== "flow-error-end") offset += token.length;
    const isQuoted = type === "single-quoted-scalar" || type === "double-quoted-scalar";
    if (type === "flow-error-end" || (isQuoted && !isClosed(token))) {
      yield { start };
      return;
    }
    if (type === "flow-map-start" || type === "flow-seq-start") depth++;
    const closes = depth > 0 && (type === "flow-map-end" || type === "flow-seq-end");
    if (closes) depth--;
    if (depth === 0 && (closes || isQuoted)) yield { start, end: offset };
  }
}

function isClosed(quoted: string): boolean {
  const quote = quoted.charAt(0);
  const unescaped = quoted.slice(1).replace(quote === '"' ? /\\./gs : /''/g, "");
  return unescaped.endsWith(quote);
}
