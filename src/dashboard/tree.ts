import { type SubtreeSum, subtreeSums } from "../advertise/subtree-sums.ts";
import { parseLabelSelector } from "../api/label-selector.ts";
import { type Candidates, candidatesOf, type Selection, select } from "../api/selection.ts";
import { compileSelector } from "../api/selector.ts";
import { entry } from "../runtime/collections.ts";
import { messageOf } from "../runtime/errors.ts";
import { freeOf, type Member, troublesOf } from "../views/member.ts";
import { nameOrder } from "../views/names.ts";
import { briefResources } from "../views/resources.ts";
import { undecidedNote } from "../views/selection.ts";
import type { Tally, TreeNode, TreeView } from "./protocol.ts";

export const FOLDING = {
  /** A fleet of this size is shown whole. A larger one shows no more, until the user unfolds it. */
  openedNodes: 40,
  /** The children of one cluster that it then shows. */
  openedChildren: 12,
  /** The most that the picture holds, whatever is asked for. */
  nodes: 1000,
};

export interface TreeQuery {
  selector: string;
  labels: string;
  /** How many children to show, for the clusters that the user has folded or opened. */
  show: ReadonlyMap<string, number>;
}

interface Branch {
  member: Member;
  parent?: Branch;
  /** In the order of their names. */
  children: Branch[];
}

/** The fleet as it is attached now. It is drawn up once for each change, and then serves any number of queries. */
export class FleetTree {
  readonly #tops: Branch[] = [];
  /** Parents before their children. */
  readonly #branches: Branch[];
  readonly #byName: Map<string | undefined, Branch>;
  readonly #members: Candidates<Member>;
  readonly #sums: Map<string, SubtreeSum>;

  constructor(members: readonly Member[]) {
    const order = nameOrder();
    const all = members.toSorted((a, b) => order(a.name, b.name)).map((member): Branch => ({ member, children: [] }));
    const byParent = new Map<string | undefined, Branch[]>();
    for (const branch of all) entry(byParent, parentOf(branch.member), () => []).push(branch);
    this.#byName = new Map(all.map((branch) => [branch.member.name, branch]));
    const placed = new Set<Branch>();
    // In the middle of a move, parents can name each other in a loop. Any of them will do as a top.
    for (const top of [...all.filter(({ member }) => !this.#byName.has(parentOf(member))), ...all]) {
      if (placed.has(top)) continue;
      this.#tops.push(top);
      placed.add(top);
      const queue = [top];
      for (const branch of queue) {
        branch.children = (byParent.get(branch.member.name) ?? []).filter((child) => !placed.has(child));
        for (const child of branch.children) {
          child.parent = branch;
          placed.add(child);
          queue.push(child);
        }
      }
    }
    this.#branches = [...placed];
    this.#members = candidatesOf(members);
    this.#sums = subtreeSums(
      members.map((member) => ({
        ...member,
        home: parentOf(member),
        resources: member.resources && { available: member.resources.available },
      })),
    );
  }

  view(query: TreeQuery): TreeView {
    const { selection, selectorProblem } = selectionOf(query, this.#members);
    const selected = new Set(selection?.matched);
    const tallies = new Map<Branch, Tally>();
    const sumOf = (branches: readonly Branch[]): Tally => sum(branches.map((branch) => tallies.get(branch) as Tally));
    const matching = new Set<Branch>();
    for (const branch of this.#branches.toReversed()) {
      const { member } = branch;
      if (selected.has(member)) matching.add(branch);
      tallies.set(branch, sum([tallyOf(member, matching.has(branch)), sumOf(branch.children)]));
    }
    // What the user looks for, or else what is amiss.
    const interestOf = (branch: Branch): number => {
      const { matched, offline, adopted } = tallies.get(branch) as Tally;
      if (matching.size > 0) return Number(matched > 0);
      return offline > 0 ? 2 : Number(adopted > 0);
    };
    const isWhole = this.#branches.length <= FOLDING.openedNodes;
    const ranked = (branches: Branch[]): Branch[] =>
      isWhole ? branches : branches.toSorted((a, b) => interestOf(b) - interestOf(a));
    // Clusters with no parent, such as those made ahead of their joining, must not crowd out the root.
    const sizeOf = (branch: Branch): number => (tallies.get(branch) as Tally).total;
    const largestFirst = this.#tops.toSorted((a, b) => sizeOf(b) - sizeOf(a));
    const usual = isWhole ? new Set(this.#branches) : atAGlance(largestFirst, ranked, interestOf);
    const { shown, isFull } = unfold(largestFirst, query.show, ranked, usual);

    const nodeOf = (branch: Branch): TreeNode => {
      const { member, children } = branch;
      const { name, path, phase, home, adoptedBy, version, labels = {} } = member;
      const hidden = children.filter((child) => !shown.has(child));
      return {
        ...{ name, path, phase, home, adoptedBy, version, labels, ...troublesOf(member) },
        homeHiddenUnder: adoptedBy && hiderOf(this.#byName.get(home), shown)?.member.name,
        free: freeOf(member),
        subtreeFree: children.length > 0 ? briefResources(this.#sums.get(name)?.resources.available) : "",
        matches: matching.has(branch),
        below: sumOf(children),
        children: ranked(children.filter((child) => shown.has(child))).map(nodeOf),
        ...(hidden.length > 0 && { hidden: { ...sumOf(hidden), children: hidden.length } }),
      };
    };
    const online = this.#branches.filter(({ member }) => member.phase === "Online").length;
    const tops = largestFirst.filter((top) => shown.has(top)).map(nodeOf);
    const fleet = { ...sumOf(this.#tops), online };
    const selectorNote = selection && undecidedNote(selection);
    return { tops, fleet, isSelecting: !!selection, selectorProblem, selectorNote, isFull };
  }
}

type Ranking = (branches: Branch[]) => Branch[];

/** What a large fleet shows by itself: the way to each cluster of interest, and then the first row. */
function atAGlance(tops: Branch[], ranked: Ranking, interestOf: (branch: Branch) => number): Set<Branch> {
  const usual = new Set(tops.slice(0, 1));
  const open = (wanted: Branch[]): void => {
    const room = Math.max(0, Math.min(FOLDING.openedChildren, FOLDING.openedNodes - usual.size));
    const children = ranked(wanted).slice(0, room);
    for (const child of children) usual.add(child);
    for (const child of children) open(child.children.filter((below) => interestOf(below) > 0));
  };
  for (const top of tops) open(top.children);
  return usual;
}

/** The clusters in the picture: those that it usually has, but for where the user has chosen otherwise. */
function unfold(
  tops: Branch[],
  show: TreeQuery["show"],
  ranked: Ranking,
  usual: ReadonlySet<Branch>,
): { shown: Set<Branch>; isFull: boolean } {
  const shown = new Set(tops.slice(0, FOLDING.nodes));
  let isFull = shown.size < tops.length;
  for (const { member, children } of shown) {
    const count = show.get(member.name);
    const wanted =
      count === undefined ? children.filter((child) => usual.has(child)) : ranked(children).slice(0, count);
    const room = FOLDING.nodes - shown.size;
    isFull ||= wanted.length > room;
    for (const child of wanted.slice(0, room)) shown.add(child);
  }
  return { shown, isFull };
}

/** The nearest cluster in the picture that is above one which is left out. */
function hiderOf(branch: Branch | undefined, shown: ReadonlySet<Branch>): Branch | undefined {
  let above = branch;
  while (above && !shown.has(above)) above = above.parent;
  return above === branch ? undefined : above;
}

function parentOf({ adoptedBy, home }: Member): string | undefined {
  return adoptedBy ?? home;
}

function tallyOf({ phase, adoptedBy }: Member, matches: boolean): Tally {
  const offline = Number(phase !== "Online" && phase !== "Revoked");
  return { total: 1, offline, adopted: Number(adoptedBy !== undefined), matched: Number(matches) };
}

function sum(tallies: readonly Tally[]): Tally {
  const total = (key: keyof Tally): number => tallies.reduce((count, tally) => count + tally[key], 0);
  return { total: total("total"), offline: total("offline"), adopted: total("adopted"), matched: total("matched") };
}

function selectionOf(
  { selector, labels }: TreeQuery,
  members: Candidates<Member>,
): { selection?: Selection<Member>; selectorProblem?: string } {
  if (!selector.trim() && !labels.trim()) return {};
  try {
    const compiled = compileSelector({
      ...(selector.trim() && { clusterSelector: selector }),
      ...(labels.trim() && { clusterLabelSelector: parseLabelSelector(labels) }),
    });
    const selection = select(compiled, members);
    return selection.problem ? { selectorProblem: selection.problem } : { selection };
  } catch (error) {
    return { selectorProblem: messageOf(error) };
  }
}
