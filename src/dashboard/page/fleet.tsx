import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { TreeNode, TreeView } from "../protocol.ts";
import { useAnswer } from "./live.ts";
import { Age, Badge, Loading, number, Outdated, Placeholder } from "./parts.tsx";
import { focusCard, Picture } from "./picture.tsx";

/** So that the query stays within what a server takes. The oldest choice goes back to its default. */
const REMEMBERED_FOLDS = 150;

export function Fleet({ version, isHidden }: { version: string | undefined; isHidden: boolean }): JSX.Element {
  const [selector, setSelector] = useState("");
  const [labels, setLabels] = useState("");
  const [folds, setFolds] = useState<[name: string, count: number][]>([]);
  const [chosen, choose] = useState<string>();
  const query = new URLSearchParams({ selector, labels, show: folds.map((fold) => fold.join(":")).join() });
  const { data: view, error } = useAnswer<TreeView>(`api/tree?${query}`, version);
  const show = (name: string, count: number): void =>
    setFolds((old) => [...old.filter(([other]) => other !== name).slice(-REMEMBERED_FOLDS), [name, count]]);
  // Folds from before would hide the matches, or leave them no room.
  const search = (set: (text: string) => void, text: string): void => {
    set(text);
    setFolds([]);
  };
  const close = (name: string): void => {
    focusCard(name);
    choose(undefined);
  };
  const node = view && find(view.tops, chosen);

  return (
    <main class="fleet" hidden={isHidden}>
      <div class="toolbar">
        <Box
          label="Selector"
          example="store-*, eu/**, !store-7"
          value={selector}
          onInput={(text) => search(setSelector, text)}
        />
        <Box label="Labels" example="tier=edge" value={labels} onInput={(text) => search(setLabels, text)} />
        <output class={view?.selectorProblem ? "bad" : "busy"}>
          {view?.selectorProblem ??
            (view?.isSelecting && `Matches ${number(view.fleet.matched)} of ${number(view.fleet.total)}`)}
          {view?.selectorNote && `; ${view.selectorNote}`}
        </output>
        {view && view.fleet.total > 0 && (
          <span class="totals">
            <Badge state="Online">{number(view.fleet.online)} online</Badge>
            {view.fleet.adopted > 0 && <Badge state="Adopted">{number(view.fleet.adopted)} adopted</Badge>}
            {view.fleet.offline > 0 && <Badge state="Offline">{number(view.fleet.offline)} offline</Badge>}
          </span>
        )}
      </div>
      {view && <Outdated error={error} />}
      {view?.isFull && <p class="banner">The picture is full. Fold a branch, or type a selector, to see others.</p>}
      {!view ? (
        <Loading error={error} />
      ) : view.tops.length === 0 ? (
        <Placeholder title={view.problem ? "Clusters cannot be shown" : "No clusters"}>
          {view.problem ?? "This context has no Cluster objects. Its daemon writes them once it runs."}
        </Placeholder>
      ) : (
        <div class="panes">
          <Picture view={view} chosen={node?.name} choose={choose} show={show} />
          {node && <Details node={node} close={() => close(node.name)} />}
        </div>
      )}
    </main>
  );
}

function find(nodes: readonly TreeNode[], name: string | undefined): TreeNode | undefined {
  const queue = [...nodes];
  for (const node of queue) {
    if (node.name === name) return node;
    queue.push(...node.children);
  }
  return undefined;
}

interface BoxProps {
  label: string;
  example: string;
  value: string;
  onInput(value: string): void;
}

function Box({ label, example, value, onInput }: BoxProps): JSX.Element {
  return (
    <label>
      {label}
      <input
        type="search"
        placeholder={example}
        value={value}
        maxLength={1000}
        spellcheck={false}
        onInput={({ currentTarget }) => onInput(currentTarget.value)}
      />
    </label>
  );
}

function Details({ node, close }: { node: TreeNode; close(): void }): JSX.Element {
  const labels = Object.entries(node.labels).map((label) => label.join("="));
  const facts = {
    State: <Badge state={node.phase} />,
    "Offline for": node.offlineSince && <Age since={node.offlineSince} />,
    Why: node.notes.join("\n"),
    "Adopted by": node.adoptedBy,
    "Home path": node.path,
    Version: node.version,
    Free: node.free,
    "Free, with all below": node.subtreeFree,
    "Clusters below": node.below.total > 0 && number(node.below.total),
    Labels: labels.join("\n"),
  };
  return (
    <aside aria-label={`About ${node.name}`} onKeyDown={({ key }) => key === "Escape" && close()}>
      <div class="heading">
        <h2>{node.name}</h2>
        <button type="button" onClick={close}>
          Close
        </button>
      </div>
      <dl>
        {Object.entries(facts).flatMap(([term, fact]) =>
          fact ? [<dt key={term}>{term}</dt>, <dd key={`${term} is`}>{fact}</dd>] : [],
        )}
      </dl>
    </aside>
  );
}
