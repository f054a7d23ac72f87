// Loaded into a daemon with --import. Resident size alone follows the collector's moods, so it also logs what is live.
import { writeSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const EVERY_MS = 10_000;

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

setInterval(() => {
  collectGarbage();
  const { heapUsed, external, rss } = process.memoryUsage();
  const sample = { msg: "memory", atMs: Date.now(), liveBytes: heapUsed + external, residentBytes: rss };
  writeSync(2, `${JSON.stringify(sample)}\n`);
}, EVERY_MS).unref();
