import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { marked, type Token } from "marked";
import { CHECKOUT } from "../support/executable.ts";

/** Every page of the manual, by its path in the checkout. */
export const PAGES = [
  ...readdirSync(CHECKOUT),
  ...readdirSync(join(CHECKOUT, "docs"), { recursive: true }).map((file) => `docs/${file}`),
].filter((file) => file.endsWith(".md"));

/** A page's tokens of these types in the order of reading, however deep they lie. */
export function tokensIn(page: string, ...types: string[]): Token[] {
  const found: Token[] = [];
  void marked.walkTokens(marked.lexer(readFileSync(join(CHECKOUT, page), "utf8")), (token) => {
    if (types.includes(token.type)) found.push(token);
  });
  return found;
}

/** The lines of the README's code blocks under that heading, without blank ones and comments. */
export function readmeLines(heading: string): string[] {
  let current;
  return tokensIn("README.md", "heading", "code").flatMap(({ type, text }) => {
    if (type === "heading") current = text;
    return type === "code" && current === heading ? text.split("\n").filter((line) => /^[^#]/.test(line)) : [];
  });
}
