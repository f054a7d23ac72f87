import { hierarchy, tree } from "d3-hierarchy";
import type { TreeNode } from "../protocol.ts";

export const CARD = { width: 280, height: 84 };
const GAP = { across: 90, down: 14 };
const MARGIN = 24;

/** A cluster's card, or with `isRest` the one that stands for the children of `node` that are left out. */
export interface Spot {
  key: string;
  node: TreeNode;
  isRest: boolean;
  parent: Spot | undefined;
  level: number;
  left: number;
  top: number;
}

type Item = Pick<Spot, "node" | "isRest">;

export interface Layout {
  /** In reading order: each cluster, and then what is below it. */
  spots: Spot[];
  width: number;
  height: number;
}

/** A tidy tree that grows to the right. */
export function layOut(tops: readonly TreeNode[]): Layout {
  const itemsOf = (nodes: readonly TreeNode[]): Item[] => nodes.map((node) => ({ node, isRest: false }));
  const childrenOf = (item: Item | null): Item[] => {
    if (!item) return itemsOf(tops);
    const { node, isRest } = item;
    if (isRest || node.children.length === 0) return [];
    return [...itemsOf(node.children), ...(node.hidden ? [{ node, isRest: true }] : [])];
  };
  const placed = tree<Item | null>()
    .nodeSize([CARD.height + GAP.down, CARD.width + GAP.across])
    .separation((a, b) => (a.parent === b.parent ? 1 : 1.2))(hierarchy(null, childrenOf));
  const highest = Math.min(...placed.descendants().map(({ x }) => x));

  const spots = new Map<unknown, Spot>();
  // Centred on many children, a parent would be far down the page, and out of sight at first.
  placed.eachAfter((item) => {
    const first = item.children?.[0];
    if (first) item.x = Math.min(item.x, first.x + 2 * (CARD.height + GAP.down));
  });
  placed.eachBefore(({ data, parent, depth, x }) => {
    if (!data) return;
    spots.set(data, {
      ...data,
      key: data.isRest ? `${data.node.name}/rest` : data.node.name,
      parent: spots.get(parent?.data),
      level: depth,
      left: MARGIN + (depth - 1) * (CARD.width + GAP.across),
      top: MARGIN + x - highest,
    });
  });
  const all = [...spots.values()];
  return {
    spots: all,
    width: Math.max(...all.map(({ left }) => left)) + CARD.width + 2 * MARGIN,
    height: Math.max(...all.map(({ top }) => top)) + CARD.height + MARGIN,
  };
}

/** From the right side of one card to the left side of another. */
export function curve(from: Spot, to: Spot): string {
  const [x1, y1] = [from.left + CARD.width, from.top + CARD.height / 2];
  const [x2, y2] = [to.left, to.top + CARD.height / 2];
  const bend = Math.max(GAP.across / 2, Math.abs(x2 - x1) / 2);
  if (x2 > x1) return `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}`;
  // A cluster that an ancestor adopted stands in its home's column, or before it. The line goes round on the right.
  const x3 = to.left + CARD.width;
  return `M${x1} ${y1}C${x1 + MARGIN * 2} ${y1} ${x1 + MARGIN * 2} ${y2} ${x3} ${y2}`;
}
