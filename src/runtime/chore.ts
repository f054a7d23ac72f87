import { sleep } from "./clock.ts";
import { messageOf } from "./errors.ts";
import { quietWarnings } from "./log.ts";
import type { Runtime } from "./runtime.ts";

/** Work whose failure is worth a warning, while the daemon goes on with what it has. */
export function chore(
  what: string,
  everyMs: number,
  { clock, log, signal }: Runtime,
  work: () => Promise<void>,
): { run(): Promise<void>; repeat(): Promise<void> } {
  const warn = quietWarnings(log, clock);
  const run = (): Promise<void> =>
    work().catch((error: unknown) => {
      if (!signal.aborted) warn({ cause: messageOf(error) }, `cannot ${what}`);
    });
  const repeat = async (): Promise<void> => {
    for (await sleep(clock, everyMs, signal); !signal.aborted; await sleep(clock, everyMs, signal)) await run();
  };
  return { run, repeat };
}
