/** What a member stores so that it can take a change back, whenever its daemon restarts. */
import * as z from "zod";
import { digestOf } from "../../runtime/digest.ts";
import { isRecord } from "../../runtime/parse.ts";
import type { Report, RunOrder } from "../order.ts";

export const LONGEST_SETTLING_MS = 30_000;

/** A rule takes hold, or lets go, a while after its object says so. */
export function settlingMs(confirmSeconds: number): number {
  return Math.min(LONGEST_SETTLING_MS, (confirmSeconds * 1000) / 4);
}

export const reversalSchema = z.object({
  /** Names the objects that were taken back. */
  objects: z.string(),
  confirmSeconds: z.int(),
  /** The revision that the cluster went back to, if it had one. */
  toRevision: z.int().optional(),
  /** Undoing, then Undone: what cut the link is not known yet. CutLink: the change did. Outage: something else did. */
  finding: z.enum(["Undoing", "Undone", "CutLink", "Outage"]),
  /** How often in a row these objects were taken back. */
  count: z.int(),
});
export type Reversal = z.infer<typeof reversalSchema>;

export function isUndecided(reversal: Reversal | undefined): boolean {
  return reversal?.finding === "Undoing" || reversal?.finding === "Undone";
}

/**
 * How soon after going back the link must return for the change to get the blame. It is short, since an outage may
 * end then by chance. It doubles each time, so that a change which is slow to let go is found out too.
 */
export function recoveryMs({ confirmSeconds, count }: Reversal): number {
  return Math.min(confirmSeconds * 1000, settlingMs(confirmSeconds) * 2 ** (count - 1));
}

/** Equal for orders that come to the same objects. */
export function objectsOf({ content, cluster }: RunOrder): string {
  const sorted = (_key: string, value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return digestOf(JSON.stringify([content.digest, cluster], sorted));
}

/** What the origin is told about an order whose objects were taken back. */
export function reversalReport({ finding, confirmSeconds, toRevision }: Reversal, { revision }: RunOrder): Report {
  const change = revision === toRevision ? `a change of values in revision ${revision}` : `revision ${revision}`;
  const before = revision === toRevision ? "the values before" : `revision ${toRevision}`;
  const undoing = toRevision === undefined ? "removing it" : `going back to ${before}`;
  const silence = `no parent could be dialled for ${confirmSeconds} s`;
  if (finding === "CutLink") {
    const message = `${change} cut this cluster off: ${silence}, and ${undoing} cured that. It is not tried again`;
    return { state: "Failed", reason: "CutLink", message: `${message} until \`delivery retry\`` };
  }
  if (finding === "Outage") {
    const message = `${silence} after ${change}, but ${undoing} did not cure that. It will be tried again`;
    return { state: "Waiting", reason: "Outage", message };
  }
  return { state: "Progressing", reason: "GoingBack", message: `${silence} after ${change}; ${undoing}` };
}
