import { METRIC_PREFIX, METRICS } from "../../src/runtime/meter.ts";
import { code, page, table, text } from "./markdown.ts";

export function metricsPage(): string {
  const rows = Object.entries(METRICS).map(([name, { type, labels, help }]) => [
    code(name),
    type,
    labels.map(code).join(", "),
    text(help),
  ]);
  return page("Metrics", "src/runtime/meter.ts", [
    `Each name begins with ${code(METRIC_PREFIX)}. [Monitoring](../monitoring.md) says how to serve them, and has the alerts.`,
    table(["Name", "Type", "Labels", "Meaning"], rows),
  ]);
}
