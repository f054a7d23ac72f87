/** Fields that several parts of a Delivery's spec have. */
import * as z from "zod";
import { labelSelectorSchema } from "./label-selector.ts";

export const objectName = z
  .string()
  .max(253)
  .regex(/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/);
export const dnsLabel = z
  .string()
  .max(63)
  .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/);

export const selectors = {
  clusterSelector: z
    .string()
    .optional()
    .describe('Globs with commas between them, such as "store-*, eu/**, !store-7", as for a command.'),
  clusterLabelSelector: labelSelectorSchema
    .optional()
    .describe("Selects by the labels of the Cluster objects. With clusterSelector, a cluster must match both."),
};
