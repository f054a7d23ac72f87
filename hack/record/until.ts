import { until as poll } from "../bench/rig.ts";

/** Says what it waits for, so that a session that sticks shows where. */
export function until(what: string, signal: AbortSignal, holds: () => Promise<boolean>): Promise<void> {
  console.error(`waiting until ${what}`);
  return poll(what, signal, holds);
}
