import type { JSX } from "preact";
import type { Tally, TreeNode } from "../protocol.ts";
import { Age, Badge, number } from "./parts.tsx";

/** What a cluster's card says under its title. The layout counts them, to know its height. */
export function linesOf({ adoptedBy, home, notes, free, subtreeFree, below, children }: TreeNode): JSX.Element[] {
  const story = (adoptedBy ? [`by ${adoptedBy}; its home is ${home}`, ...notes] : notes).join("; ");
  const lines: JSX.Element[] = [];
  if (story)
    lines.push(
      <span class="story" title={story}>
        {story}
      </span>,
    );
  if (free) lines.push(<Figure label="free" value={free} />);
  if (subtreeFree) lines.push(<Figure label="subtree" value={subtreeFree} />);
  if (below.total > 0 && children.length === 0)
    lines.push(<Contents words={`${number(below.total)} below`} of={below} />);
  return lines;
}

export function ClusterCard({ node, toggle }: { node: TreeNode; toggle(): void }): JSX.Element {
  const { name, phase, adoptedBy, offlineSince, below, children } = node;
  const isFolded = children.length === 0;
  const onClick = (event: MouseEvent): void => {
    event.stopPropagation();
    toggle();
  };
  return (
    <>
      <span class="title">
        <strong title={name}>{name}</strong>
        {node.matches && <span class="match">match</span>}
        <Badge state={adoptedBy ? "Adopted" : phase} />
        {offlineSince && <Age since={offlineSince} />}
      </span>
      {linesOf(node)}
      {below.total > 0 && (
        <button
          type="button"
          class="fold"
          tabIndex={-1}
          aria-label={`${isFolded ? "Unfold" : "Fold"} ${name}`}
          onClick={onClick}
        >
          {isFolded ? "+" : "−"}
        </button>
      )}
    </>
  );
}

/** Stands for the children that are left out. */
export function RestCard({ node: { name, hidden } }: { node: TreeNode }): JSX.Element | null {
  if (!hidden) return null;
  return (
    <>
      <strong>
        {number(hidden.children)} more under {name}…
      </strong>
      <Contents words={hidden.total > hidden.children ? `${number(hidden.total)} in all` : ""} of={hidden} />
    </>
  );
}

function Figure({ label, value }: { label: string; value: string }): JSX.Element {
  return (
    <span class="figure">
      <span>{label}</span> {value}
    </span>
  );
}

function Contents({ words, of }: { words: string; of: Tally }): JSX.Element {
  return (
    <span class="contents">
      {words && <span>{words}</span>}
      {of.matched > 0 && <span class="match">{number(of.matched)} match</span>}
      {of.offline > 0 && <Badge state="Offline">{number(of.offline)} offline</Badge>}
      {of.offline + of.adopted + of.matched === 0 && <span class="calm">none offline</span>}
      {of.adopted > 0 && <Badge state="Adopted">{number(of.adopted)} adopted</Badge>}
    </span>
  );
}
