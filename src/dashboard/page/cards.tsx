import type { JSX } from "preact";
import type { Tally, TreeNode } from "../protocol.ts";
import { Age, Badge, number } from "./parts.tsx";

export function ClusterCard({ node, toggle }: { node: TreeNode; toggle(): void }): JSX.Element {
  const { name, phase, adoptedBy, home, notes, offlineSince, free, subtreeFree, below, children } = node;
  const isFolded = below.total > 0 && children.length === 0;
  const story = adoptedBy ? [`by ${adoptedBy}; its home is ${home}`, ...notes] : notes;
  const lines = [
    story.length > 0 && <span class="story">{story.join("; ")}</span>,
    isFolded && <Contents words={`${number(below.total)} below`} of={below} />,
    (free || subtreeFree) && !(isFolded && subtreeFree) && <Figure label="free" value={free || "unknown"} />,
    subtreeFree && <Figure label="subtree" value={subtreeFree} />,
  ].filter(Boolean);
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
      {lines.slice(0, 2)}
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
      <Contents words={`${number(hidden.total)} in all`} of={hidden} />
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
      {words}
      {of.matched > 0 && <span class="match">{number(of.matched)} match</span>}
      {of.offline > 0 && <Badge state="Offline">{number(of.offline)} offline</Badge>}
      {of.adopted > 0 && <Badge state="Adopted">{number(of.adopted)} adopted</Badge>}
    </span>
  );
}
