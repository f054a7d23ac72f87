import * as z from "zod";
import { objectName } from "./delivery-fields.ts";
import { GROUP } from "./kind.ts";

export const DEFAULT_INTERVAL_SECONDS = 60;
/** Any new value has a remote source fetched at once. Unlike a retry, it begins no rollout anew. */
export const FETCH_ANNOTATION = `${GROUP}/fetch`;
/** False while a remote source is down or broken, and Unknown while a change is being fetched. */
export const SOURCE_CONDITION = "SourceReady";

export const intervalSchema = z.int().min(1).max(86_400);
export const repositoryPathSchema = z.string().max(1024);

export const gitSourceSchema = z
  .object({
    url: z
      .string()
      .min(1)
      .max(2048)
      .describe("https://host/repository, ssh://user@host/repository or user@host:repository, with no password."),
    ref: z
      .string()
      .max(255)
      .optional()
      .describe("A branch, a tag or a whole commit hash. The default is the repository's default branch."),
    path: repositoryPathSchema
      .optional()
      .describe("A chart, a kustomization, a directory of YAML and JSON files, or one file. The default is the top."),
    secretRef: z
      .object({ name: objectName.describe("The name of the Secret.") })
      .optional()
      .describe(
        "A Secret in this namespace. For HTTPS: username and password, or bearerToken, and ca.crt. " +
          "For SSH: identity (or ssh-privatekey) and known_hosts.",
      ),
    intervalSeconds: intervalSchema.optional().describe("How often to look for a new commit. The default is 60."),
  })
  .describe("A git repository. Only this cluster fetches it.");
export type GitSource = z.infer<typeof gitSourceSchema>;

export const sourceStatusSchema = z.object({
  version: z.string().describe("The commit, or the chart's version."),
  inputs: z.string().describe("A digest of the fields of the spec that it was fetched for."),
});
export type SourceStatus = z.infer<typeof sourceStatusSchema>;

/** Whether the origin fetches it, and keeps looking at it. */
export function isRemote(source: { git?: unknown; chart?: unknown }): boolean {
  return source.git !== undefined || source.chart !== undefined;
}
