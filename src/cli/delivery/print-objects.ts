import { exactFieldsOf } from "../../apply/manifest.ts";
import { type Format, printData } from "../output.ts";
import { print } from "../terminal.ts";

/** As `kubectl apply -f -` reads them. Each is given as JSON text, so that a long integer keeps its digits. */
export function printObjects(objects: readonly string[], format: Format): void {
  if (format === "json") {
    const items = objects.map((json, index) => `  ${json}${index < objects.length - 1 ? "," : ""}`);
    print(['{"apiVersion": "v1", "kind": "List", "items": [', ...items, "]}"]);
    return;
  }
  for (const [index, json] of objects.entries()) {
    if (index > 0) print(["---"]);
    printData(exactFieldsOf(json), format);
  }
}
