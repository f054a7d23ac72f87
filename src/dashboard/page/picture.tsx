import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { TreeView } from "../protocol.ts";
import { ClusterCard, RestCard } from "./cards.tsx";
import { CARD_WIDTH, curve, homeOf, layOut, MARGIN, type Spot } from "./layout.ts";
import { toneOf } from "./parts.tsx";

/** How many children an unfolded cluster shows at first, and how many more each time that the rest is opened. */
const STEP = { first: 12, more: 100 };

export interface PictureProps {
  view: TreeView;
  chosen: string | undefined;
  choose(name: string | undefined): void;
  /** Shows this many of a cluster's children. */
  show(name: string, count: number): void;
}

/** The tree, with the keys of any tree view: arrows move, fold and unfold, and Enter opens. */
export function Picture({ view, chosen, choose, show }: PictureProps): JSX.Element {
  const { spots, width, height } = useMemo(() => layOut(view.tops), [view]);
  const byKey = useMemo(() => new Map(spots.map((spot) => [spot.key, spot])), [spots]);
  const canvas = useRef<HTMLDivElement>(null);
  const [lastFocused, setLastFocused] = useState<Spot>();
  const focused = nearest(lastFocused, byKey) ?? spots[0];

  const focus = (spot: Spot | undefined): void => spot && focusCard(spot.key);
  const hasFocus = (): boolean => canvas.current?.contains(document.activeElement) ?? false;
  // A card that is removed, or moved among the others, drops the focus.
  const hadFocus = hasFocus();
  useLayoutEffect(() => {
    if (hadFocus && !hasFocus()) focus(focused);
  });
  // The details narrow the picture, and a search may begin far down it.
  const sought = chosen ?? spots.find(({ node }) => node.matches)?.key;
  useLayoutEffect(() => {
    const [frame, spot] = [canvas.current?.parentElement, byKey.get(sought ?? "")];
    if (frame && spot) reveal(frame, spot);
  }, [sought]);
  const toggle = ({ node }: Spot): void => show(node.name, node.children.length > 0 ? 0 : STEP.first);
  const open = ({ node, isRest }: Spot): void => {
    if (!isRest) {
      choose(node.name === chosen ? undefined : node.name);
      return;
    }
    show(node.name, node.children.length + STEP.more);
    // This card may be about to go.
    focus(byKey.get(node.children.at(-1)?.name ?? ""));
  };
  const onKey = (spot: Spot, event: KeyboardEvent): void => {
    const at = spots.indexOf(spot);
    const isOpen = !spot.isRest && spot.node.children.length > 0;
    const isFolded = !spot.isRest && !isOpen && spot.node.hidden !== undefined;
    const action = {
      ArrowDown: () => focus(spots[at + 1]),
      ArrowUp: () => focus(spots[at - 1]),
      ArrowRight: () => (isFolded ? toggle(spot) : isOpen && focus(spots[at + 1])),
      ArrowLeft: () => (isOpen ? toggle(spot) : focus(spot.parent)),
      Home: () => focus(spots[0]),
      End: () => focus(spots.at(-1)),
      Enter: () => open(spot),
      " ": () => open(spot),
      Escape: () => choose(undefined),
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  };

  return (
    <div class="picture">
      <div
        ref={canvas}
        class="canvas"
        role="tree"
        aria-label="Clusters"
        style={{ width: `${width}px`, height: `${height}px` }}
      >
        <svg width={width} height={height} aria-hidden="true">
          {spots.map((spot) => {
            const home = homeOf(spot, byKey);
            const isLinked = spot.isRest || spot.node.phase === "Online";
            return (
              <g key={spot.key}>
                {spot.parent && <path class={isLinked ? "link" : "link broken"} d={curve(spot.parent, spot)} />}
                {home && <path class="link home" d={curve(home, spot)} />}
              </g>
            );
          })}
        </svg>
        {spots.map((spot) => (
          <div
            key={spot.key}
            role="treeitem"
            class={classOf(spot, view)}
            data-key={spot.key}
            aria-level={spot.level}
            aria-posinset={spot.position}
            aria-setsize={spot.siblings}
            aria-selected={spot.key === chosen}
            aria-expanded={spot.isRest || spot.node.below.total === 0 ? undefined : spot.node.children.length > 0}
            tabIndex={spot === focused ? 0 : -1}
            style={styleOf(spot)}
            onFocusIn={() => setLastFocused(spot)}
            onClick={() => open(spot)}
            onKeyDown={(event) => onKey(spot, event)}
          >
            {spot.isRest ? <RestCard node={spot.node} /> : <ClusterCard node={spot.node} toggle={() => toggle(spot)} />}
          </div>
        ))}
      </div>
    </div>
  );
}

export function focusCard(key: string): void {
  document.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`)?.focus();
}

/** Where a spot of an earlier layout is now, or else the closest one above it that is still shown. */
function nearest(earlier: Spot | undefined, byKey: ReadonlyMap<string, Spot>): Spot | undefined {
  return earlier && (byKey.get(earlier.key) ?? nearest(earlier.parent, byKey));
}

/** Scrolls as little as shows the card. It goes by the layout, since the card itself may be on its way there. */
function reveal(frame: HTMLElement, { left, down, height }: Spot): void {
  const offset = (now: number, room: number, start: number, size: number): number =>
    Math.min(start - MARGIN, Math.max(now, start + size + MARGIN - room));
  frame.scrollTo(
    offset(frame.scrollLeft, frame.clientWidth, left, CARD_WIDTH),
    offset(frame.scrollTop, frame.clientHeight, down - height / 2, height),
  );
}

function styleOf({ left, down, height }: Spot): Record<string, string> {
  const transform = `translate(${left}px, ${down - height / 2}px)`;
  return { width: `${CARD_WIDTH}px`, height: `${height}px`, transform };
}

function classOf({ node, isRest }: Spot, { isSelecting }: TreeView): string {
  if (isRest) return "card rest";
  const selection = node.matches ? "matched" : isSelecting && !node.hidden?.matched ? "unmatched" : "";
  return `card ${toneOf(node.adoptedBy ? "Adopted" : node.phase)} ${selection}`;
}
