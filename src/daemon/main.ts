import { inClusterConnection } from "../kube/credentials.ts";
import { systemClock } from "../runtime/clock.ts";
import { runUntilStopped } from "./daemon.ts";
import { Flags } from "./flag-values.ts";
import { createLogger } from "./logger.ts";
import { parseOptions } from "./options.ts";

/** The daemon as a process. The first SIGTERM or SIGINT stops it cleanly, and a second ends it at once. */
export async function runDaemon(values: Record<string, unknown>): Promise<number> {
  const flags = new Flags(values);
  const options = parseOptions(flags, inClusterConnection() !== undefined);
  const log = await createLogger(flags, options.name);
  const stop = new AbortController();
  const onSignal = (signal: NodeJS.Signals): void => {
    process.off("SIGTERM", onSignal).off("SIGINT", onSignal);
    log.info({ signal }, "shutting down");
    stop.abort();
  };
  process.on("SIGTERM", onSignal).on("SIGINT", onSignal);
  await runUntilStopped(options, { clock: systemClock, log, signal: stop.signal, random: Math.random });
  return 0;
}
