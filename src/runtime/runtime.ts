import type { Clock } from "./clock.ts";
import type { Logger, Warn } from "./log.ts";
import type { Meter } from "./meter.ts";
import type { Troubles } from "./troubles.ts";

/** What long-running work takes from its surroundings. The simulation supplies its own. */
export interface Runtime {
  clock: Clock;
  log: Logger;
  /** Ends the work. */
  signal: AbortSignal;
  /** For jitter, in [0, 1). Never for secrets. */
  random: () => number;
  /** Shared by a daemon's dozens of informers, so that they tell of one outage once. */
  warnOfOutage?: Warn | undefined;
  meter?: Meter | undefined;
  /** What is reported here makes the daemon unready, if it lasts. Work on another cluster leaves it out. */
  troubles?: Troubles | undefined;
}
