import * as z from "zod";
import { dnsLabel, selectors } from "./delivery-fields.ts";
import { BATCH_SIZE, countOrPercent, MAX_FAILURES } from "./rollout.ts";

const DAY_SECONDS = 86_400;

const stageSchema = z.object({
  name: dnsLabel.describe("Names the stage in the status and in Events."),
  ...selectors,
  approval: z
    .enum(["Automatic", "Manual"])
    .optional()
    .describe("With Manual, each revision waits for `clustercontroller delivery promote` before this stage begins."),
  batchSize: countOrPercent(BATCH_SIZE, 1)
    .optional()
    .describe('How many clusters go at once: a number, or a share of the stage, such as "10%". The default is all.'),
  soakSeconds: z
    .int()
    .min(0)
    .max(30 * DAY_SECONDS)
    .optional()
    .describe("How long its clusters must run the revision, once all are Ready, before the stage passes."),
});
export type StageSpec = z.infer<typeof stageSchema>;

export const windowSchema = z.object({
  cron: z.string().max(128).describe('When it opens, in five fields, such as "0 2 * * 1-5".'),
  durationSeconds: z
    .int()
    .min(60)
    .max(31 * DAY_SECONDS)
    .describe("How long it stays open."),
});
export type Window = z.infer<typeof windowSchema>;

export const deliveryRolloutSchema = z.object({
  stages: z
    .array(stageSchema)
    .max(50)
    .optional()
    .describe("A cluster is in the first that matches it, and one with no selector matches all. The rest go last."),
  maxFailures: countOrPercent(MAX_FAILURES, 0)
    .optional()
    .describe("How many clusters may fail a revision: a number, or a share of those selected. The default is 0."),
  onFailure: z
    .enum(["Halt", "Rollback"])
    .optional()
    .describe("When more fail, Halt, the default, waits for a person. Rollback takes every cluster back."),
  windows: z
    .array(windowSchema)
    .max(20)
    .optional()
    .describe("A cluster begins a change only while one of these is open, in the time zone of its Cluster."),
});
export type DeliveryRollout = z.infer<typeof deliveryRolloutSchema>;

export const rolloutStatusSchema = z.object({
  revision: z.int().describe("The revision that is, or was last, rolled out."),
  stable: z.int().optional().describe("The last revision that passed every stage."),
  stages: z
    .array(
      z.object({
        name: z.string().describe('Its name. The clusters that no stage matches are in "(rest)".'),
        state: z.enum(["Passed", "Active", "Pending", "Stopped"]).describe("Stopped is where the revision failed."),
        clusters: z.int().describe("How many clusters it has."),
        updated: z.int().optional().describe("How many have become Ready on the revision, while it is under way."),
      }),
    )
    .describe("In order."),
});
export type RolloutStatus = z.infer<typeof rolloutStatusSchema>;
