import { subtreeSums } from "../advertise/subtree-sums.ts";
import { formatDuration } from "../runtime/duration.ts";
import { freeOf, type Member, troublesOf } from "../views/member.ts";
import { nameOrder } from "../views/names.ts";
import { briefResources } from "../views/resources.ts";
import { tableLines } from "./output.ts";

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
      selected?.has(member.name) === false ? "" : freeOf(member),
      below.length > 0 ? briefResources(sums.get(member.name)?.resources.available) : "",
      notesOf(member, nowMs),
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

function notesOf(member: Member, nowMs: number): string {
  const { notes, offlineSince } = troublesOf(member);
  const age = offlineSince && formatDuration(Math.max(1000, nowMs - Date.parse(offlineSince)));
  const before = member.lastPhase ? [`last known as ${member.lastPhase}`] : [];
  const story = [...before, ...(member.adoptedBy ? [`adopted by ${member.adoptedBy}`] : []), ...notes].join("; ");
  return age ? `offline for ${age}: ${story}` : story;
}
