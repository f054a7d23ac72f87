import type { Option } from "commander";
import { code, table, text } from "./markdown.ts";

export function flagTable(options: readonly Option[]): string {
  const rows = options.map((option) => [
    code(option.flags),
    option.envVar ? code(option.envVar) : "",
    meaningOf(option),
  ]);
  return table(["Flag", "Variable", "Meaning"], rows);
}

function meaningOf({ description, argChoices, defaultValue, defaultValueDescription }: Option): string {
  const choices = argChoices ? `: ${argChoices.map(code).join(", ")}` : "";
  const fallback = defaultValueDescription ?? defaultValue;
  return text(description) + choices + (fallback === undefined ? "" : ` (default: ${code(String(fallback))})`);
}
