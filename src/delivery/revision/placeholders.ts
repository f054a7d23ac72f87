/** The placeholders in one string. */
import { nearestName } from "../../api/near-names.ts";

export interface Placeholder {
  from: "name" | "labels" | "values";
  /** Empty for the name. */
  key: string;
  fallback: string | undefined;
}

const MAX_FALLBACK_CHARS = 4096;
const KEY = String.raw`[\w./-]{1,317}`;
const OPENING = /\$\{ {0,8}cluster\.(\w{1,16})/g;
const WHOLE = new RegExp(
  String.raw`\$\{cluster\.(?:name|(labels|values)\.(${KEY})(?::-((?:[^}$]|\$(?!\{)){0,${MAX_FALLBACK_CHARS}}))?)\}`,
  "y",
);
const USE = new RegExp(String.raw`(?<!\$)\$\{cluster\.(labels|values)\.(${KEY})`, "g");

export const PLACEHOLDER_FORMS =
  // biome-ignore lint/suspicious/noTemplateCurlyInString: these are the placeholders
  "write ${cluster.name}, ${cluster.labels.KEY} or ${cluster.values.KEY:-default}, or begin with $$ to keep it as text";

/** False for most text, which then needs no closer look. It may be JSON. */
export function mayHavePlaceholders(text: string): boolean {
  return text.search(OPENING) >= 0;
}

/** The text as literal parts and placeholders, or undefined if something is nearly a placeholder. */
export function partsOf(text: string): (string | Placeholder)[] | undefined {
  const parts: (string | Placeholder)[] = [];
  let position = 0;
  for (const { index, 1: word = "" } of text.matchAll(OPENING)) {
    if (!isOurs(word)) continue;
    if (text[index - 1] === "$") {
      parts.push(text.slice(position, index - 1));
      position = index;
      continue;
    }
    WHOLE.lastIndex = index;
    const match = WHOLE.exec(text);
    if (!match) return undefined;
    const [, from = "name", key = "", fallback] = match;
    parts.push(text.slice(position, index), { from: from as Placeholder["from"], key, fallback });
    position = WHOLE.lastIndex;
  }
  return [...parts, text.slice(position)].filter((part) => part !== "");
}

/** JSON text in which all that looks like a placeholder stays as it is. */
export function withPlaceholdersEscaped(json: string): string {
  return json.replace(OPENING, (opening, word: string) => (isOurs(word) ? `$${opening}` : opening));
}

/** Another program's `cluster.id` is none of ours, but `cluster.value` was meant to be. */
function isOurs(word: string): boolean {
  return nearestName(word.toLowerCase(), ["name", "labels", "values"]) !== undefined;
}

/** The labels and values that some JSON text asks for. */
export function* usesIn(json: string): Generator<{ from: "labels" | "values"; key: string }> {
  for (const [, from, key = ""] of json.matchAll(USE)) yield { from: from as "labels" | "values", key };
}
