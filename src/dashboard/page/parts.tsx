import type { ComponentChildren, JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Progress } from "../protocol.ts";

/** Every state has a shape and a word beside its colour. */
const LOOKS: Record<string, [tone: string, mark: string]> = {
  Online: ["good", "●"],
  Succeeded: ["good", "✓"],
  Accepted: ["good", "✓"],
  Active: ["good", "✓"],
  Running: ["busy", "▸"],
  Reserved: ["busy", "▸"],
  Adopted: ["warn", "◆"],
  Halted: ["warn", "■"],
  Draining: ["warn", "▸"],
  Unknown: ["warn", "?"],
  Offline: ["bad", "✕"],
  Failed: ["bad", "✕"],
  Refused: ["bad", "✕"],
  Invalid: ["bad", "!"],
  Expired: ["bad", "○"],
};

export function toneOf(state: string): string {
  return LOOKS[state]?.[0] ?? "quiet";
}

export function Badge({ state, children = state }: { state: string; children?: ComponentChildren }): JSX.Element {
  return (
    <span class={`badge ${toneOf(state)}`}>
      <span aria-hidden="true">{LOOKS[state]?.[1] ?? "○"}</span> {children}
    </span>
  );
}

export function number(value: number): string {
  return value.toLocaleString("en");
}

export function ProgressBar({ of }: { of: Progress }): JSX.Element {
  const parts = (["succeeded", "failed", "skipped", "pending"] as const).filter((part) => of[part] > 0);
  return (
    <span class="progress">
      <span class="bar" aria-hidden="true">
        {parts.map((part) => (
          <span key={part} class={part} style={{ flexGrow: of[part] }} />
        ))}
      </span>
      <span>{parts.map((part) => `${number(of[part])} ${part}`).join(", ") || "no clusters"}</span>
    </span>
  );
}

/** What stands in for content that is loading, empty or out of reach. */
export function Placeholder({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="placeholder" role="status">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Loading({ error }: { error: string | undefined }): JSX.Element {
  return <Placeholder title={error ? "This cannot be loaded" : "Loading…"}>{error}</Placeholder>;
}

/** For a view that keeps its last answer, when the next has failed. */
export function Outdated({ error }: { error: string | undefined }): JSX.Element | null {
  return error ? (
    <p class="banner" role="status">
      This view cannot be brought up to date ({error}). Trying again…
    </p>
  ) : null;
}

const AGE_UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
] as const;

/** How long ago, kept up to date. */
export function Age({ since }: { since: string }): JSX.Element {
  const [nowMs, setNowMs] = useState(Date.now());
  const seconds = Math.max(1, (nowMs - Date.parse(since)) / 1000);
  const [unit, size] = AGE_UNITS.find(([, length]) => seconds >= length) ?? ["s", 1];
  useEffect(() => {
    const timer = setInterval(() => setNowMs(Date.now()), Math.min(size, 30) * 1000);
    return () => clearInterval(timer);
  }, [size]);
  return (
    <time dateTime={since} title={since}>
      {Math.floor(seconds / size)} {unit}
    </time>
  );
}
