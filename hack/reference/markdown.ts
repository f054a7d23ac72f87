/** Plain text, such as `store-*` or `<cluster>`, that Markdown must show as it is. Code spans are kept. */
export function text(plain: string): string {
  return plain.replace(/(`[^`]*`)|[\\*_<[]/g, (found, span) => span ?? `\\${found}`);
}

export function code(plain: string): string {
  return `\`${plain}\``;
}

/** A column whose cells are all empty is left out, and so is a table with no rows. */
export function table(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  if (rows.length === 0) return "";
  const filled = (_: string, column: number): boolean => rows.some((row) => row[column]);
  const line = (cells: readonly string[]): string =>
    `| ${cells
      .filter(filled)
      .map((cell) => cell.replaceAll("|", "\\|"))
      .join(" | ")} |`;
  return [line(headings), `|${"---|".repeat(headings.filter(filled).length)}`, ...rows.map(line)].join("\n");
}

/** `source` is where to make a change instead. */
export function page(title: string, source: string, blocks: readonly string[]): string {
  const notice = `<!-- Generated from ${source} by \`npm run generate\`. Do not edit. -->`;
  return `${[notice, `# ${title}`, ...blocks].filter(Boolean).join("\n\n")}\n`;
}
