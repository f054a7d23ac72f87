import * as z from "zod";
import type { LogRecord } from "../../src/playground/daemon-process.ts";
import { summarize } from "../bench/statistics.ts";

const MIB = 2 ** 20;
/** Compiled code and the ledger's index, which holds an hour of writes, account for some growth. */
const MAX_GROWTH_MIB = { live: 2, resident: 16 };
const MIN_SAMPLES = 18;

const sampleSchema = z.object({
  msg: z.literal("memory"),
  atMs: z.number(),
  liveBytes: z.number(),
  residentBytes: z.number(),
});

export interface Trend {
  /** The medians of the first, middle and last third of the time. */
  liveMib: number[];
  residentMib: number[];
  isLevel: boolean;
}

/** How one process's memory went between two times. Undefined if that is too short to tell. */
export function memoryTrend(log: readonly LogRecord[], fromMs: number, toMs: number): Trend | undefined {
  const samples = log
    .flatMap((record) => sampleSchema.safeParse(record).data ?? [])
    .filter(({ atMs }) => fromMs <= atMs && atMs <= toMs);
  if (samples.length < MIN_SAMPLES) return undefined;
  const liveMib = mediansOfThirds(samples.map(({ liveBytes }) => liveBytes / MIB));
  const residentMib = mediansOfThirds(samples.map(({ residentBytes }) => residentBytes / MIB));
  const isLevel = growth(liveMib) <= MAX_GROWTH_MIB.live && growth(residentMib) <= MAX_GROWTH_MIB.resident;
  return { liveMib, residentMib, isLevel };
}

function mediansOfThirds(values: readonly number[]): number[] {
  const third = values.length / 3;
  return [0, 1, 2].map((index) => summarize(values.slice(index * third, (index + 1) * third)).median);
}

function growth([first = 0, , last = 0]: readonly number[]): number {
  return last - first;
}
