import { type HierarchyNode, hierarchy, tree } from "d3-hierarchy";
import type { TreeNode } from "../protocol.ts";
import { linesOf } from "./cards.tsx";

export const CARD_WIDTH = 280;
const HEIGHT = { title: 42, line: 20 };
const GAP = { across: 80, siblings: 10, cousins: 24 };
/** Centred on many children, a parent would be far down the page, and out of sight at first. */
const MOST_BELOW_FIRST_CHILD = 110;
export const MARGIN = 24;

/** A cluster's card, or with `isRest` the one that stands for the children of `node` that are left out. */
export interface Spot {
  key: string;
  node: TreeNode;
  isRest: boolean;
  parent: Spot | undefined;
  level: number;
  /** From 1, among `siblings` cards, itself included. */
  position: number;
  siblings: number;
  left: number;
  /** Of its middle. */
  down: number;
  height: number;
}

type Item = Pick<Spot, "node" | "isRest" | "height">;

export interface Layout {
  /** In reading order: each cluster, and then what is below it. */
  spots: Spot[];
  width: number;
  height: number;
}

/** A tidy tree that grows to the right. */
export function layOut(tops: readonly TreeNode[]): Layout {
  const itemOf = (node: TreeNode, isRest = false): Item => {
    return { node, isRest, height: HEIGHT.title + HEIGHT.line * (isRest ? 1 : linesOf(node).length) };
  };
  const itemsOf = (nodes: readonly TreeNode[]): Item[] => nodes.map((node) => itemOf(node));
  const childrenOf = (item: Item | null): Item[] => {
    if (!item) return itemsOf(tops);
    const { node, isRest } = item;
    if (isRest || node.children.length === 0) return [];
    return [...itemsOf(node.children), ...(node.hidden ? [itemOf(node, true)] : [])];
  };
  const half = ({ data }: { data: Item | null }): number => (data?.height ?? 0) / 2;
  const separation = (a: HierarchyNode<Item | null>, b: HierarchyNode<Item | null>): number =>
    half(a) + half(b) + (a.parent === b.parent ? GAP.siblings : GAP.cousins);
  const placed = tree<Item | null>().nodeSize([1, 1]).separation(separation)(hierarchy(null, childrenOf));
  // Column by column from the right, and each from its foot, so that a parent that rises lifts the cards above it.
  placed
    .descendants()
    .reverse()
    .forEach((item, at, all) => {
      const [first, beneath] = [item.children?.[0], all[at - 1]];
      if (first) item.x = Math.min(item.x, first.x + MOST_BELOW_FIRST_CHILD);
      if (beneath?.depth === item.depth) item.x = Math.min(item.x, beneath.x - separation(item, beneath));
    });
  const highest = Math.min(...placed.descendants().map((item) => item.x - half(item)));

  const spots = new Map<unknown, Spot>();
  placed.eachBefore((item) => {
    const { data, parent, depth, x } = item;
    if (!data || !parent?.children) return;
    spots.set(data, {
      ...data,
      key: data.isRest ? restKeyOf(data.node.name) : data.node.name,
      parent: spots.get(parent.data),
      level: depth,
      position: parent.children.indexOf(item) + 1,
      siblings: parent.children.length,
      left: MARGIN + (depth - 1) * (CARD_WIDTH + GAP.across),
      down: Math.round(MARGIN + x - highest),
    });
  });
  const all = [...spots.values()];
  return {
    spots: all,
    width: Math.max(...all.map(({ left }) => left)) + CARD_WIDTH + 2 * MARGIN,
    height: Math.max(...all.map(({ down, height }) => down + height / 2)) + MARGIN,
  };
}

/** The card of an adopted cluster's home, or else the one that stands for it while it is folded away. */
export function homeOf({ node, isRest }: Spot, byKey: ReadonlyMap<string, Spot>): Spot | undefined {
  if (isRest || !node.adoptedBy) return undefined;
  const { home = "", homeHiddenUnder: above } = node;
  return above ? (byKey.get(restKeyOf(above)) ?? byKey.get(above)) : byKey.get(home);
}

function restKeyOf(parent: string): string {
  return `${parent}/rest`;
}

/** From the right side of one card to the left side of another. */
export function curve(from: Spot, to: Spot): string {
  const start = from.left + CARD_WIDTH;
  // A cluster that an ancestor adopted stands in its home's column, or before it. The line goes round on the right.
  const goesRound = to.left < start;
  const end = goesRound ? to.left + CARD_WIDTH : to.left;
  const bend = goesRound ? start + 2 * MARGIN : (start + end) / 2;
  return `M${start} ${from.down}C${bend} ${from.down} ${bend} ${to.down} ${end} ${to.down}`;
}
