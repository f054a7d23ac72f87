import { type DestinationStream, destination, pino, stdTimeFunctions } from "pino";
import type { Logger } from "../runtime/log.ts";
import type { Flags } from "./flag-values.ts";

/** While stderr takes nothing, this much waits for it. Later lines are dropped. */
const MAX_UNWRITTEN_BYTES = 1024 * 1024;

/** Logs go to stderr. No call site logs a body or a key; `redact` is there for the day that one does. */
export async function createLogger(flags: Flags, cluster: string): Promise<Logger> {
  const level = flags.choice("log-level", ["trace", "debug", "info", "warn", "error"]);
  const format = flags.choice("log-format", ["json", "text", "pretty"]) ?? (process.stderr.isTTY ? "text" : "json");
  const options = {
    level,
    base: { cluster },
    timestamp: stdTimeFunctions.isoTime,
    redact: ["body", "*.body", "privateKey", "*.privateKey", "secret", "*.secret", "*.authorization"],
  };
  if (format === "json") {
    return pino({ ...options, formatters: { level: (label) => ({ level: label }) } }, stderr());
  }
  const { default: pretty } = await import("pino-pretty");
  const colorize = Boolean(process.stderr.isTTY) && !process.env.NO_COLOR;
  return pino(options, pretty({ destination: stderr(), singleLine: true, ignore: "cluster", colorize }));
}

/** A log file on a full disk must not end the daemon, which can still relay and serve reads. */
function stderr(): DestinationStream {
  const stream = destination({ dest: 2, sync: true, maxLength: MAX_UNWRITTEN_BYTES });
  stream.on("error", () => {});
  // Only a write that fits makes it try the backlog again.
  stream.on("drop", (line: string) => line && stream.write(""));
  return stream;
}
