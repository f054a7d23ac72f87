/** The fields of a Delivery that only a chart has. */
import * as z from "zod";
import { objectName } from "./delivery-fields.ts";
import { intervalSchema } from "./delivery-source.ts";

/** Longer than for git, since public registries count each look as a pull. */
export const DEFAULT_CHART_INTERVAL_SECONDS = 300;

/** Helm's own rule. */
export const releaseNameSchema = z
  .string()
  .max(53)
  .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/);

/** With `additionalProperties`, the API server would drop the nulls, which take away a chart's default. */
const values = z
  .record(z.string(), z.unknown())
  .meta({ "x-kubernetes-preserve-unknown-fields": true, additionalProperties: undefined });
const valuesFiles = z.array(z.string().min(1).max(1024)).max(20);
const version = z.string().min(1).max(256);
const secretName = objectName.describe("The name of the Secret.");

export const chartSourceSchema = z
  .object({
    repository: z
      .string()
      .max(2048)
      .describe("Such as https://charts.example.com or oci://registry.example.com/charts, with no password in it."),
    name: z.string().min(1).max(250).describe("The chart's name in that repository."),
    version: version
      .optional()
      .describe('A version, or a range such as "1.x" that is followed. The default is the newest stable one.'),
    secretRef: z
      .object({ name: secretName })
      .optional()
      .describe(
        "A Secret in this namespace with any of username and password, .dockerconfigjson, ca.crt and loginHost. No member is sent it.",
      ),
    intervalSeconds: intervalSchema.optional().describe("How often to look for a new version. The default is 300."),
  })
  .describe("A Helm chart in a repository. Only this cluster fetches it.");
export type ChartSource = z.infer<typeof chartSourceSchema>;

export const helmSchema = z
  .object({
    releaseName: releaseNameSchema.optional().describe("The name of the release. The default is the Delivery's."),
    valuesFiles: valuesFiles.optional().describe("Files of the source, such as prod.yaml. A later one wins."),
    values: values.optional().describe("Laid over valuesFiles. Keep passwords out of here."),
    valuesFrom: z
      .array(
        z.object({
          secretRef: z
            .object({
              name: secretName,
              key: z.string().min(1).max(253).optional().describe("The key in its data. The default is values.yaml."),
            })
            .describe("A key of a Secret in this namespace, which holds YAML. A change to it is a new revision."),
        }),
      )
      .max(20)
      .optional()
      .describe("Laid over values, in order. Every selected cluster is sent them."),
  })
  .describe("How a chart is installed. Strings in its values may have placeholders.");
export type HelmSpec = z.infer<typeof helmSchema>;

export const helmVariantFields = {
  chartVersion: version.optional().describe("In place of source.chart.version."),
  valuesFiles: valuesFiles.optional().describe("Files of the source, laid over the values of spec.helm."),
  helmValues: values.optional().describe("Laid over this variant's valuesFiles."),
};
