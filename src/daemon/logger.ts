import { destination, pino, stdTimeFunctions } from "pino";
import type { Logger } from "../runtime/log.ts";
import type { Flags } from "./flag-values.ts";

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
    return pino(
      { ...options, formatters: { level: (label) => ({ level: label }) } },
      destination({ dest: 2, sync: true }),
    );
  }
  const { default: pretty } = await import("pino-pretty");
  const colorize = Boolean(process.stderr.isTTY) && !process.env.NO_COLOR;
  return pino(options, pretty({ destination: 2, sync: true, singleLine: true, ignore: "cluster", colorize }));
}
