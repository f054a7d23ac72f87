import type { Clock } from "./clock.ts";
import type { Logger } from "./log.ts";
import type { Meter } from "./meter.ts";

/** What long-running work takes from its surroundings. The simulation supplies its own. */
export interface Runtime {
  clock: Clock;
  log: Logger;
  /** Ends the work. */
  signal: AbortSignal;
  /** For jitter, in [0, 1). Never for secrets. */
  random: () => number;
  meter?: Meter | undefined;
}
