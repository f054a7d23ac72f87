import { readFileSync } from "node:fs";
import { DNS_LABEL } from "../api/cluster.ts";
import { parseDuration } from "../runtime/duration.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { decodeText } from "../runtime/text.ts";
import { type ListenAddress, parseListenAddress } from "../tunnel/address.ts";
import { FLAG_DEFAULTS } from "./flags.ts";

/** Flags as commander gives them. An empty environment variable counts as unset. */
export class Flags {
  readonly #values: Record<string, unknown>;

  constructor(values: Record<string, unknown>) {
    this.#values = values;
  }

  text(flag: string): string | undefined {
    const key = flag.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
    const defaults: Partial<Record<string, string>> = FLAG_DEFAULTS;
    return String(this.#values[key] ?? "") || defaults[key];
  }

  choice<T extends string>(flag: string, choices: readonly T[]): T | undefined {
    const text = this.text(flag);
    const chosen = choices.find((choice) => choice === text?.toLowerCase());
    if (text !== undefined && !chosen) throw wrong(flag, text, `is not one of ${choices.join(", ")}`);
    return chosen;
  }

  boolean(flag: string): boolean | undefined {
    const chosen = this.choice(flag, ["true", "false", "1", "0"]);
    return chosen === undefined ? undefined : chosen === "true" || chosen === "1";
  }

  durationMs(flag: string, leastMs: number, mostMs: number, range: string): number {
    const text = this.text(flag) ?? "";
    let durationMs: number;
    try {
      durationMs = parseDuration(text);
    } catch (error) {
      throw new UsageError(`--${flag}: ${messageOf(error)}`);
    }
    if (durationMs < leastMs || durationMs > mostMs) throw wrong(flag, text, `is not between ${range}`);
    return durationMs;
  }

  label(flag: string): string | undefined {
    const text = this.text(flag);
    if (text === undefined || DNS_LABEL.test(text)) return text;
    const mended = text
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, "-")
      .slice(0, 63)
      .replace(/^-|-$/g, "");
    throw wrong(flag, text, `is not a DNS label; try "${mended || "edge-1"}"`);
  }

  listenAddress(flag: string, fallback?: string): ListenAddress | undefined {
    const text = this.text(flag) ?? fallback;
    if (text === undefined) return undefined;
    const address = parseListenAddress(text);
    if (!address)
      throw wrong(flag, text, `is not host:port or :port; try ":${parseListenAddress(`:${text}`) ? text : 8287}"`);
    return address;
  }

  file(flag: string, decode: (bytes: Buffer) => string = decodeText): string | undefined {
    const path = this.text(flag);
    try {
      return path === undefined ? undefined : decode(readFileSync(path));
    } catch (error) {
      throw new UsageError(`cannot read --${flag}: ${messageOf(error)}`);
    }
  }
}

export function wrong(flag: string, value: string, problem: string): UsageError {
  return new UsageError(`--${flag} ${JSON.stringify(value)} ${problem}`);
}

export function refuseIf(isWrong: boolean, message: string): void {
  if (isWrong) throw new UsageError(message);
}
