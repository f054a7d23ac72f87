// npm run chaos -- --help
import { randomInt } from "node:crypto";
import { setMaxListeners } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { formatDuration, parseDuration } from "../../src/runtime/duration.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { RELEASES } from "../released.ts";
import type { Site } from "../site.ts";
import { report } from "./report.ts";
import { type Settings, trial } from "./trial.ts";

const DURATION_MS = { min: 10_000, default: 600_000, max: 12 * 3_600_000 };

async function main(settings: Settings): Promise<number> {
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  let stoppedBy: NodeJS.Signals | undefined;
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(name, () => {
      stoppedBy = name;
      stop.abort();
    });
  }
  const parts: { close(): unknown }[] = [];
  const site: Site = {
    dir: mkdtempSync(join(tmpdir(), "chaos-")),
    signal: stop.signal,
    say: (line) => console.error(line),
    own(part) {
      parts.push(part);
      return part;
    },
  };
  console.log(`Chaos for ${formatDuration(settings.durationMs)} with --seed ${settings.seed}, in ${site.dir}.`);
  let passed = false;
  try {
    const findings = await trial(site, settings);
    writeFileSync(join(site.dir, "findings.json"), JSON.stringify(findings));
    const outcome = report(findings);
    console.log(`\n${outcome.text}`);
    passed = outcome.passed;
  } catch (error) {
    if (!stoppedBy) console.error(`error: ${messageOf(error)}`);
  } finally {
    stop.abort();
    for (const part of parts.toReversed()) await part.close();
  }
  if (passed || stoppedBy) rmSync(site.dir, { recursive: true, force: true, maxRetries: 3 });
  else console.error(`The logs and the state of every daemon are kept in ${site.dir}.`);
  return stoppedBy ? 128 + constants.signals[stoppedBy] : Number(!passed);
}

function durationOf(text: string): number {
  const { min, max } = DURATION_MS;
  try {
    const durationMs = parseDuration(text);
    if (durationMs >= min && durationMs <= max) return durationMs;
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
  throw new InvalidArgumentError(`It must be from ${formatDuration(min)} to ${formatDuration(max)}.`);
}

function seedOf(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number of up to 15 digits.");
}

const { duration, seed, release } = new Command("npm run chaos --")
  .description(
    "Breaks real daemons, their links and the root's API server under a flow of writes and deliveries, and audits them.",
  )
  .addOption(
    new Option("--duration <time>", "how long the faults go on")
      .argParser(durationOf)
      .default(DURATION_MS.default, formatDuration(DURATION_MS.default)),
  )
  .option("--seed <n>", "decides the faults, the writes and the revisions; random by default", seedOf)
  .addOption(
    new Option("--release <version>", "tries that release, and not this checkout").choices(Object.keys(RELEASES)),
  )
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse()
  .opts<{ duration: number; seed?: number; release?: string }>();

process.exitCode = await main({ durationMs: duration, seed: seed ?? randomInt(1_000_000), release });
