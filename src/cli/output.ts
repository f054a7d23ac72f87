import { Option } from "commander";
import { getBorderCharacters, table } from "table";
import { stringify } from "yaml";
import { escapeCharacter, printable } from "./terminal.ts";

export type Format = "json" | "yaml";

export interface OutputFlags {
  output?: Format;
}

export function outputOption(): Option {
  return new Option("-o, --output <format>", "print data for a program").choices(["json", "yaml"]);
}

export function printData(data: unknown, format: Format): void {
  // kubectl reads YAML 1.1, in which a cluster named `no` must be quoted.
  const text =
    format === "json"
      ? `${JSON.stringify(data, null, 2)}\n`
      : stringify(data, { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 });
  // Both leave the 8-bit control characters raw, and only inside double quotes, where an escape means the same.
  process.stdout.write(text.replace(/[\u007f-\u009f]/g, escapeCharacter));
}

/** Columns as kubectl prints them. One with nothing under its heading is left out. */
export function tableLines(headings: readonly string[], rows: readonly (readonly string[])[]): string[] {
  const used = headings.map((_, column) => rows.some((row) => row[column]));
  const cells = [headings, ...rows].map((row) => row.filter((_, column) => used[column]).map(printable));
  // The last column is free text, and padding it would cost its longest cell on every row.
  const last = cells.map((row) => row.pop() ?? "");
  if (cells[0]?.length === 0) return last;
  const aligned = table(cells, {
    border: getBorderCharacters("void"),
    columnDefault: { paddingLeft: 0, paddingRight: 3 },
    drawHorizontalLine: () => false,
  }).split("\n");
  return last.map((cell, index) => `${aligned[index]}${cell}`.trimEnd());
}
