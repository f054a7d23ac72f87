import { GROUP } from "../../api/kind.ts";
import { entry, groupBy } from "../../runtime/collections.ts";
import { isRecord } from "../../runtime/parse.ts";
import { printable } from "../terminal.ts";
import type { Column, Item } from "./listing.ts";
import { fullName, kindName } from "./resources.ts";
import type { Finding } from "./survey.ts";

const CLUSTER_ANNOTATION = `${GROUP}/cluster`;

/** Under a column that another cluster has, and this one does not. */
const NO_SUCH_COLUMN = "<n/a>";
/** A longer cell pushes the rest of its own row aside, and does not widen every other row. */
const MAX_PADDED_WIDTH = 256;

interface TableOptions {
  wide: boolean;
  headers: boolean;
  allNamespaces: boolean;
  /** Puts the kind before each name, even if only one resource has any objects. */
  showKind: boolean;
}

type Located = Item & { cluster: string };

/** One table for each resource, as kubectl prints it, with the cluster in front. */
export function tablesOf(findings: readonly Finding[], options: TableOptions): string[] {
  const groups = [...groupBy(located(findings), ({ resource }) => fullName(resource)).values()];
  const showKind = options.showKind || groups.length > 1;
  return groups.flatMap((items, index) => {
    const lines = aligned(tableOf(items, { ...options, showKind }));
    return index > 0 && options.headers ? ["", ...lines] : lines;
  });
}

/** `paris deployment.apps/web`, for `while read cluster object`. */
export function namesOf(findings: readonly Finding[]): string[] {
  return located(findings).map(({ cluster, resource, cells }) => `${cluster} ${kindName(resource)}/${cells[0]}`);
}

/** A List as kubectl prints it, in which an annotation says where each object is. */
export function listOf(findings: readonly Finding[], { managedFields }: { managedFields: boolean }): object {
  const items = located(findings).map(({ cluster, object }) => {
    const metadata = isRecord(object?.metadata) ? object.metadata : {};
    const annotations = { ...(isRecord(metadata.annotations) && metadata.annotations), [CLUSTER_ANNOTATION]: cluster };
    return { ...object, metadata: { ...metadata, annotations, ...(!managedFields && { managedFields: undefined }) } };
  });
  return { apiVersion: "v1", kind: "List", items };
}

function located(findings: readonly Finding[]): Located[] {
  return findings.flatMap(({ cluster, items }) => items.map((item) => ({ ...item, cluster })));
}

/** Clusters may differ in their columns, so cells are matched by heading and never by position. */
function tableOf(items: readonly Located[], { wide, headers, allNamespaces, showKind }: TableOptions): string[][] {
  const layouts = new Map<readonly Column[], Map<string, number>>();
  const layoutOf = (columns: readonly Column[]): Map<string, number> =>
    entry(layouts, columns, () => positionsByHeading(columns, wide));
  for (const { columns } of items) layoutOf(columns);
  const headings = [...new Set([...layouts.values()].flatMap((layout) => [...layout.keys()]))];
  const withNamespace = allNamespaces && items.some(({ resource }) => resource.namespaced);

  const rows = items.map(({ cluster, resource, namespace, columns, cells }) => [
    cluster,
    ...(withNamespace ? [namespace ?? ""] : []),
    ...headings.map((heading) => {
      const position = layoutOf(columns).get(heading);
      if (position === undefined) return NO_SUCH_COLUMN;
      const prefix = showKind && columns[position]?.format === "name" ? `${kindName(resource)}/` : "";
      return prefix + cellText(cells[position]);
    }),
  ]);
  return headers ? [["CLUSTER", ...(withNamespace ? ["NAMESPACE"] : []), ...headings], ...rows] : rows;
}

function positionsByHeading(columns: readonly Column[], wide: boolean): Map<string, number> {
  const positions = new Map<string, number>();
  const uses = new Map<string, number>();
  for (const [position, { name, priority }] of columns.entries()) {
    if (priority !== 0 && !wide) continue;
    const heading = name.toUpperCase();
    const use = (uses.get(heading) ?? 0) + 1;
    uses.set(heading, use);
    positions.set(use === 1 ? heading : `${heading}(${use})`, position);
  }
  return positions;
}

/** As with kubectl, text ends at its first line break. */
function cellText(cell: unknown): string {
  if (typeof cell === "string") return cell.replace(/[\f\n\r].*/s, "...");
  return cell === null || cell === undefined ? "" : JSON.stringify(cell);
}

/** Unlike `tableLines`, this keeps empty columns as kubectl does, and is quick with 100,000 rows. */
function aligned(rows: readonly string[][]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [column, { length }] of row.entries()) {
      widths[column] = Math.max(widths[column] ?? 0, Math.min(length, MAX_PADDED_WIDTH));
    }
  }
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("   ")
      .trimEnd(),
  );
}
