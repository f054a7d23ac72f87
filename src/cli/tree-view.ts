import { isStale, subtreeSums } from "../advertise/subtree-sums.ts";
import type { Cluster } from "../api/cluster.ts";
import { findCondition } from "../api/meta.ts";
import type { Cost, Resources } from "../api/resources.ts";
import type { Selectable } from "../api/selector.ts";
import { formatDuration } from "../runtime/duration.ts";
import { tableLines } from "./output.ts";
import { briefResources } from "./resource-view.ts";
import { nameOrder } from "./terminal.ts";

/** A cluster as `tree` shows it. */
export interface Member extends Selectable {
  phase: string;
  /** The home parent that the root accepted. */
  home?: string;
  /** The parent that carries its traffic while it is away from home. */
  adoptedBy?: string;
  version?: string;
  resources?: Resources;
  cost?: Cost;
  conditions: NonNullable<NonNullable<Cluster["status"]>["conditions"]>;
}

export function memberOf({ metadata: { name, labels = {} }, spec, status }: Cluster): Member {
  const home = status?.path ? status.path.split("/").at(-2) : spec?.parent;
  const adopted = status?.phase === "Online" && status.parent && status.parent !== home;
  return {
    name,
    path: status?.path ?? name,
    phase: status?.phase ?? "Unknown",
    home,
    adoptedBy: adopted ? status.parent : undefined,
    version: status?.version,
    resources: status?.resources,
    cost: status?.cost,
    labels,
    conditions: status?.conditions ?? [],
  };
}

/** The home tree. With `selected`, only those clusters and the way to them, and only their resources. */
export function treeLines(members: readonly Member[], nowMs: number, selected?: ReadonlySet<string>): string[] {
  const byName = new Map(members.map((member) => [member.name, member]));
  const shown = new Set<Member>();
  for (const name of selected ?? byName.keys()) {
    for (let next = byName.get(name); next && !shown.has(next); next = byName.get(next.home ?? "")) shown.add(next);
  }

  const order = nameOrder();
  const sorted = [...shown].sort((a, b) => order(a.name, b.name));
  const children = new Map<string | undefined, Member[]>(sorted.map(({ name }) => [name, []]));
  for (const member of sorted) children.get(member.home)?.push(member);

  const sums = subtreeSums(members, selected);
  const rows: string[][] = [];
  const draw = (member: Member, branch: string, indent: string): void => {
    if (!shown.delete(member)) return;
    const mark = selected?.has(member.name) ? "yes" : "-";
    const below = children.get(member.name) ?? [];
    rows.push([
      branch + member.name,
      selected ? mark : "",
      member.phase,
      member.version ?? "",
      selected?.has(member.name) === false ? "" : free(member),
      below.length > 0 ? briefResources(sums.get(member.name)?.resources.available) : "",
      notes(member, nowMs),
    ]);
    for (const child of below) {
      const last = child === below.at(-1);
      draw(child, indent + (last ? "└── " : "├── "), indent + (last ? "    " : "│   "));
    }
  };
  // In the middle of a move, homes can name each other in a loop. The second pass shows those too.
  for (const member of sorted) if (!children.has(member.home)) draw(member, "", "");
  for (const member of sorted) draw(member, "", "");
  return tableLines(["CLUSTER", "SELECTED", "STATE", "VERSION", "FREE", "SUBTREE FREE", "NOTES"], rows);
}

function free(member: Member): string {
  const text = briefResources(member.resources?.available);
  return text && isStale(member) ? `${text} (stale)` : text;
}

function notes({ phase, adoptedBy, conditions }: Member, nowMs: number): string {
  const parts = adoptedBy ? [`adopted by ${adoptedBy}`] : [];
  const ready = findCondition(conditions, "Ready");
  if (ready && ready.status !== "True") {
    const age = formatDuration(Math.max(1000, nowMs - Date.parse(ready.lastTransitionTime)));
    const why = ready.message || ready.reason;
    parts.push(phase === "Offline" ? `offline for ${age}: ${why}` : why);
  }
  for (const { type, status, message } of conditions) {
    if (type !== "Ready" && status === "True") parts.push(message ? `${type}: ${message}` : type);
  }
  return parts.join("; ");
}
