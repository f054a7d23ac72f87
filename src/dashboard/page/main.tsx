import { type JSX, render } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Pulse, Topic } from "../protocol.ts";
import { Commands } from "./commands.tsx";
import { Fleet } from "./fleet.tsx";
import { type Connection, useConnection, useRoute } from "./live.ts";
import { Badge, Placeholder } from "./parts.tsx";
import { Sharing } from "./sharing.tsx";

const TABS: Record<Topic, string> = { tree: "Fleet", commands: "Commands", sharing: "Peerings" };
const WAY_IN =
  "Open the whole address that “clustercontroller dashboard” printed, with its token, and allow cookies for it. " +
  "Each start prints a new one.";

function App(): JSX.Element {
  const connection = useConnection();
  const { pulse, life } = connection;
  const [named = "", detail] = useRoute();
  const tab = Object.hasOwn(TABS, named) ? (named as Topic) : "tree";
  const versionOf = (topic: Topic): string | undefined =>
    pulse?.revisions[topic] ? `${life}/${pulse.revisions[topic]}` : undefined;
  const trouble = troubleOf(connection);
  const [state, word] = trouble ? ["Offline", "Disconnected"] : livenessOf(pulse);
  if (connection.isRefused && !pulse)
    return <Placeholder title="This browser has not been let in">{WAY_IN}</Placeholder>;

  return (
    <>
      <header>
        <h1>clustercontroller</h1>
        <nav aria-label="Views">
          {Object.entries(TABS).map(([topic, title]) => (
            <a key={topic} href={`#/${topic}`} aria-current={topic === tab ? "page" : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <span class="context">{pulse && `context ${pulse.context}`}</span>
        <span title={pulse?.upkeep?.message}>
          <Badge state={state}>{word}</Badge>
        </span>
        <ThemeSwitch />
      </header>
      {trouble && (
        <p class="banner" role="alert">
          {trouble} What you see may be out of date. Trying again…
        </p>
      )}
      {!trouble && pulse?.upkeep?.state === "unkept" && (
        <p class="banner" role="alert">
          {pulse.upkeep.message} What you see is what was last known.
        </p>
      )}
      {/* It stays mounted, to keep what was typed and unfolded. */}
      <Fleet version={tab === "tree" ? versionOf("tree") : undefined} isHidden={tab !== "tree"} />
      {tab === "commands" && <Commands version={versionOf("commands")} chosen={detail} />}
      {tab === "sharing" && <Sharing version={versionOf("sharing")} />}
    </>
  );
}

/** Only a daemon that is known to run makes the picture live. */
function livenessOf(pulse: Pulse | undefined): [state: string, word: string] {
  if (!pulse) return ["Pending", "Connecting"];
  if (pulse.upkeep?.state === "kept") return ["Online", "Live"];
  return pulse.upkeep?.state === "unkept" ? ["Unknown", "Not live"] : ["Pending", "Connected"];
}

function troubleOf({ isLost, isRefused, pulse }: Connection): string | undefined {
  if (isRefused) return `The dashboard no longer lets this browser in. ${WAY_IN}`;
  if (isLost) return "The dashboard's process does not answer. Is it still running?";
  return pulse?.outage && `The cluster's API cannot be read (${pulse.outage}).`;
}

/** The system's theme, until the user picks the other. */
function ThemeSwitch(): JSX.Element {
  const [picked, pick] = useState(storage()?.getItem("theme"));
  useEffect(() => {
    if (!picked) return;
    document.documentElement.dataset.theme = picked;
    storage()?.setItem("theme", picked);
  }, [picked]);
  const isDark = picked ? picked === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  return (
    <button type="button" onClick={() => pick(isDark ? "light" : "dark")}>
      {isDark ? "Light" : "Dark"} theme
    </button>
  );
}

/** A browser that blocks cookies throws at the mere mention of it. */
function storage(): Storage | undefined {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

render(<App />, document.body);
