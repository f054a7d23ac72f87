import * as z from "zod";
import { time } from "./meta.ts";

export const BATCH_SIZE = /^([1-9][0-9]{0,8}|([1-9][0-9]?|100)%)$/;
export const MAX_FAILURES = /^(0|[1-9][0-9]{0,8}|([1-9]?[0-9]|100)%)$/;

export function countOrPercent(pattern: RegExp, least: number): z.ZodType<number | string> {
  const rule = `type(self) == int ? self >= ${least} : self.matches('${pattern.source}')`;
  const message = `must be a number from ${least} up, or a percentage such as "10%"`;
  return z
    .union([z.int(), z.string()])
    .meta({ "x-kubernetes-int-or-string": true, maxLength: 10, "x-kubernetes-validations": [{ rule, message }] });
}

export const rolloutSchema = z.object({
  batchSize: countOrPercent(BATCH_SIZE, 1)
    .optional()
    .describe(
      'How many clusters go in a wave: a number, or a share of those selected, such as "10%". The default is all.',
    ),
  maxFailures: countOrPercent(MAX_FAILURES, 0)
    .optional()
    .describe(
      "The rollout halts once more clusters than this have failed: a number or a percentage. The default is 0.",
    ),
  pauseSeconds: z
    .int()
    .min(0)
    .max(7 * 86_400)
    .optional()
    .describe("How long to wait between two waves."),
  waitForReady: z
    .boolean()
    .optional()
    .describe(
      "A cluster succeeds only once what was written is healthy: workloads have rolled out, Jobs have completed, and custom resources are Ready.",
    ),
});
export type Rollout = z.infer<typeof rolloutSchema>;

export const rolloutStatusSchema = z.object({
  wave: z.int().describe("How many waves have begun."),
  waves: z.int().describe("How many there will be, if every cluster that still waits is online."),
  nextWaveAt: time.optional().describe("When the pause ends."),
});

/** A percentage rounds up, so that a wave is never empty. */
export function waveSize({ batchSize }: Pick<Rollout, "batchSize">, selected: number): number {
  return Math.max(1, batchSize === undefined ? selected : scaled(batchSize, selected, Math.ceil));
}

/** A percentage rounds down, so that it never allows more than was asked. */
export function failureBudget({ maxFailures = 0 }: Pick<Rollout, "maxFailures">, selected: number): number {
  return scaled(maxFailures, selected, Math.floor);
}

function scaled(amount: number | string, total: number, round: (value: number) => number): number {
  if (typeof amount === "number" || !amount.endsWith("%")) return Number(amount);
  return round((Number(amount.slice(0, -1)) * total) / 100);
}
