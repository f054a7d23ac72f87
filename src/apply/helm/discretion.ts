/** Templates, schemas and validators quote values in their errors, and any value may have come from a Secret. */
import { parseAllDocuments, visit } from "yaml";
import type { ChartGoal } from "./ports.ts";

const MASK = "***";
/** Shorter values are such as `80` or `web`, and hiding them would hide the error. */
const MIN_HIDDEN_CHARS = 4;
const MAX_MESSAGE_CHARS = 2000;

/** Hides each value wherever it stands in the text: as it is, line by line, quoted or in base64. */
export function withoutValues(message: string, { values, releaseName, namespace }: ChartGoal): string {
  const isHidden = new Uint8Array(message.length);
  for (const form of values.flatMap(scalarsIn).flatMap(formsOf)) {
    if (form.length < MIN_HIDDEN_CHARS || form === releaseName || form === namespace) continue;
    for (let at = message.indexOf(form); at >= 0; at = message.indexOf(form, at + 1)) {
      isHidden.fill(1, at, at + form.length);
    }
  }
  const pieces = message.split("").map((char, at) => (!isHidden[at] ? char : isHidden[at - 1] ? "" : MASK));
  // Go's YAML reader quotes the first few characters of a value.
  return pieces.join("").replace(/(?<=!!\w+ )`[^`]*`/g, MASK);
}

/** What Helm said as it gave up, on one line. */
export function complaintIn(stderr: string, chart: ChartGoal | undefined): string {
  const said = stderr.slice(Math.max(0, stderr.search(/^Error: /m)));
  return (chart ? withoutValues(said, chart) : said)
    .replace(/^Error: ((INSTALLATION|UPGRADE) FAILED: )?/, "")
    .replace(/Use --debug flag.*/, "")
    .replace(/http:\/\/(\S*@)?127\.0\.0\.1:\d+/g, "")
    .replace(/\s+/g, " ")
    .trim()
    .slice(0, MAX_MESSAGE_CHARS);
}

function scalarsIn(text: string): string[] {
  const found: string[] = [];
  for (const document of parseAllDocuments(text, { uniqueKeys: false })) {
    visit(document, {
      Scalar(role, { value, source }) {
        if (role === "key" || value === null || typeof value === "boolean") return;
        found.push(String(value), source ?? "");
        // Helm holds every number as a float, and Go prints a long one so.
        if (typeof value === "number") found.push(value.toExponential().replace(/e.*/, ""));
      },
    });
  }
  return found;
}

function formsOf(value: string): string[] {
  const quoted = JSON.stringify(value).slice(1, -1);
  return [
    ...value.split("\n").map((line) => line.trim()),
    quoted,
    JSON.stringify(quoted).slice(1, -1),
    quoted.replaceAll('\\"', '"').replaceAll("'", "\\'"),
    Buffer.from(value).toString("base64"),
  ];
}
