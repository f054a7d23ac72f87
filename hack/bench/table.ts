import { getBorderCharacters, table } from "table";
import type { Row } from "./benchmark.ts";

/** The rows as a Markdown table, which reads well on a terminal and can be pasted into the docs. */
export function tableOf(rows: readonly Row[]): string {
  const keys = [...new Set(rows.flatMap((row) => Object.keys(row)))];
  return table([keys.map(headingOf), ...rows.map((row) => keys.map((key) => textOf(row[key])))], {
    border: { ...getBorderCharacters("ramac"), joinLeft: "|", joinJoin: "|", joinRight: "|" },
    columnDefault: { alignment: "right" },
    drawHorizontalLine: (line) => line === 1,
  });
}

/** `directMs` becomes `direct, ms`. */
function headingOf(key: string): string {
  return key.replace(/Ms$/, ", ms").replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
}

function textOf(cell: Row[string] | undefined): string {
  if (typeof cell === "object") return `${figure(cell.median)} (${figure(cell.p10)}–${figure(cell.p90)})`;
  return typeof cell === "number" ? figure(cell) : (cell ?? "");
}

function figure(value: number): string {
  return value.toFixed(Number.isInteger(value) || value >= 100 ? 0 : value >= 3 ? 1 : 2);
}
