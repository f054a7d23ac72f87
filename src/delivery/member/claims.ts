import type { InventoryEntry } from "../../apply/converge/ports.ts";
import { groupBy } from "../../runtime/collections.ts";
import { outlinesOf } from "../revision/identity.ts";
import type { Revision } from "../revision/revision.ts";

export type Claims = (object: InventoryEntry) => boolean;

/**
 * Whether a revision that does not render might name an object once it does. So a broken delivery holds up only the
 * prunes that could be a move to it. A placeholder may come to anything.
 */
export function claimsOf(revision: Revision): Claims {
  // Only Helm knows a chart's objects, and nearly all are in its namespace.
  if (revision.chart) return ({ namespace }) => namespace === revision.namespace;
  const written = outlinesOf(revision)
    // Namespaces are shared, and do not move.
    .filter(({ kind }) => kind !== "Namespace")
    .map(({ kind, name, namespace = revision.namespace }) => ({ kind, name, namespace }));
  const byName = groupBy(written, ({ name }) => name);
  const open = written.filter(({ name }) => name.includes("${"));
  return (object) =>
    [byName.get(object.name) ?? [], open].some((candidates) =>
      candidates.some(
        ({ kind, name, namespace }) =>
          mayBe(kind, object.kind) &&
          mayBe(name, object.name) &&
          (object.namespace === undefined || mayBe(namespace, object.namespace)),
      ),
    );
}

function mayBe(written: string, text: string): boolean {
  const start = written.indexOf("${");
  return start < 0 ? written === text : text.startsWith(written.slice(0, start));
}
