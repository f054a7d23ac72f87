import { type SubtreeSum, subtreeSums } from "../advertise/subtree-sums.ts";
import { parseLabelSelector } from "../api/label-selector.ts";
import { compileSelector, type Selector } from "../api/selector.ts";
import { entry } from "../runtime/collections.ts";
import { messageOf } from "../runtime/errors.ts";
import { freeOf, type Member, troublesOf } from "../views/member.ts";
import { nameOrder } from "../views/names.ts";
import { briefResources } from "../views/resources.ts";
import type { Tally, TreeNode, TreeView } from "./protocol.ts";

export const FOLDING = {
  /** Branches open by themselves while the picture has no more clusters than this. */
  openedNodes: 40,
  /** The children that such a branch shows. */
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
  /** In the order of their names. */
  children: Branch[];
}

/** The fleet as it is attached now. It is drawn up once for each change, and then serves any number of queries. */
export class FleetTree {
  readonly #tops: Branch[] = [];
  /** Parents before their children. */
  readonly #branches: Branch[];
  readonly #sums: Map<string, SubtreeSum>;

  constructor(members: readonly Member[]) {
    const order = nameOrder();
    const all = members.toSorted((a, b) => order(a.name, b.name)).map((member): Branch => ({ member, children: [] }));
    const byParent = new Map<string | undefined, Branch[]>();
    for (const branch of all) entry(byParent, parentOf(branch.member), () => []).push(branch);
    const names = new Set(members.map(({ name }) => name));
    const placed = new Set<Branch>();
    // In the middle of a move, parents can name each other in a loop. Any of them will do as a top.
    for (const top of [...all.filter(({ member }) => !names.has(parentOf(member) ?? "")), ...all]) {
      if (placed.has(top)) continue;
      this.#tops.push(top);
      placed.add(top);
      const queue = [top];
      for (const branch of queue) {
        branch.children = (byParent.get(branch.member.name) ?? []).filter((child) => !placed.has(child));
        for (const child of branch.children) if (placed.add(child)) queue.push(child);
      }
    }
    this.#branches = [...placed];
    this.#sums = subtreeSums(
      members.map((member) => ({
        ...member,
        home: parentOf(member),
        resources: member.resources && { available: member.resources.available },
      })),
    );
  }

  view(query: TreeQuery): TreeView {
    const { selector, selectorProblem } = selectorOf(query);
    const tallies = new Map<Branch, Tally>();
    const sumOf = (branches: readonly Branch[]): Tally => sum(branches.map((branch) => tallies.get(branch) as Tally));
    const matching = new Set<Branch>();
    for (const branch of this.#branches.toReversed()) {
      const { member } = branch;
      if (member.phase !== "Revoked" && selector?.matches(member)) matching.add(branch);
      tallies.set(branch, sum([tallyOf(member, matching.has(branch)), sumOf(branch.children)]));
    }
    // What the user looks for comes first, and then what is amiss.
    const interestOf = (branch: Branch): number => {
      const { matched, offline, adopted } = tallies.get(branch) as Tally;
      return (matched > 0 ? 4 : 0) + (offline > 0 ? 2 : 0) + (adopted > 0 ? 1 : 0);
    };
    const { shown, isFull } = unfold(this.#tops, query.show, interestOf);

    const nodeOf = (branch: Branch): TreeNode => {
      const { member, children } = branch;
      const { name, path, phase, home, adoptedBy, version, labels = {} } = member;
      const hidden = children.filter((child) => !shown.has(child));
      return {
        ...{ name, path, phase, home, adoptedBy, version, labels, ...troublesOf(member) },
        free: freeOf(member),
        subtreeFree: children.length > 0 ? briefResources(this.#sums.get(name)?.resources.available) : "",
        matches: matching.has(branch),
        below: sumOf(children),
        children: children.filter((child) => shown.has(child)).map(nodeOf),
        ...(hidden.length > 0 && { hidden: { ...sumOf(hidden), children: hidden.length } }),
      };
    };
    const online = this.#branches.filter(({ member }) => member.phase === "Online").length;
    const tops = this.#tops.filter((top) => shown.has(top)).map(nodeOf);
    return { tops, fleet: { ...sumOf(this.#tops), online }, isSelecting: !!selector, selectorProblem, isFull };
  }
}

/** Decides which clusters are in the picture, row by row. */
function unfold(
  tops: readonly Branch[],
  show: TreeQuery["show"],
  interestOf: (branch: Branch) => number,
): { shown: Set<Branch>; isFull: boolean } {
  const byInterest = (branches: readonly Branch[]): Branch[] =>
    branches.toSorted((a, b) => interestOf(b) - interestOf(a));
  const shown = new Set(tops.slice(0, FOLDING.nodes));
  let isFull = shown.size < tops.length;
  // What the user opens is not counted, so that it folds nothing else.
  let room = FOLDING.openedNodes - shown.size;
  const usual = new Map<Branch, number>();
  for (let row = tops; row.length > 0; ) {
    row = byInterest(row).flatMap((branch) => {
      const children = byInterest(branch.children).slice(0, FOLDING.openedChildren);
      if (children.length > room) return [];
      room -= children.length;
      usual.set(branch, children.length);
      return children;
    });
  }
  for (const branch of shown) {
    const wanted = Math.min(show.get(branch.member.name) ?? usual.get(branch) ?? 0, branch.children.length);
    const count = Math.min(wanted, FOLDING.nodes - shown.size);
    isFull ||= count < wanted;
    if (count > 0) for (const child of byInterest(branch.children).slice(0, count)) shown.add(child);
  }
  return { shown, isFull };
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

function selectorOf({ selector, labels }: TreeQuery): { selector?: Selector; selectorProblem?: string } {
  if (!selector.trim() && !labels.trim()) return {};
  try {
    return {
      selector: compileSelector({
        ...(selector.trim() && { clusterSelector: selector }),
        ...(labels.trim() && { clusterLabelSelector: parseLabelSelector(labels) }),
      }),
    };
  } catch (error) {
    return { selectorProblem: messageOf(error) };
  }
}
