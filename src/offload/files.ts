import * as z from "zod";
import type { PodSpec } from "../api/workloads.ts";
import { isRecord } from "../runtime/parse.ts";

export const FILE_KINDS = ["configMaps", "secrets"] as const;
export type FileKind = (typeof FILE_KINDS)[number];

const strings = z.record(z.string(), z.string()).optional();
const contentSchema = z.object({ type: z.string().optional(), data: strings, binaryData: strings });
export type FileContent = z.infer<typeof contentSchema>;

/** The ConfigMaps and Secrets that follow a pod, by name. One that does not exist in the source is left out. */
export const filesSchema = z.object({
  configMaps: z.record(z.string(), contentSchema),
  secrets: z.record(z.string(), contentSchema),
});
export type Files = z.infer<typeof filesSchema>;

/** One place in a pod's spec that names a ConfigMap or a Secret. */
interface FileReference {
  kind: FileKind;
  name: string;
  rename(name: string): void;
}

const PLACES: readonly [kind: FileKind, path: string][] = [
  ["configMaps", "volumes.configMap.name"],
  ["configMaps", "volumes.projected.sources.configMap.name"],
  ["secrets", "volumes.secret.secretName"],
  ["secrets", "volumes.projected.sources.secret.name"],
  ["secrets", "imagePullSecrets.name"],
  ...["containers", "initContainers"].flatMap((list): [FileKind, string][] => [
    ["configMaps", `${list}.env.valueFrom.configMapKeyRef.name`],
    ["configMaps", `${list}.envFrom.configMapRef.name`],
    ["secrets", `${list}.env.valueFrom.secretKeyRef.name`],
    ["secrets", `${list}.envFrom.secretRef.name`],
  ]),
];

export function fileReferences(spec: PodSpec): FileReference[] {
  return PLACES.flatMap(([kind, path]) => {
    const steps = path.split(".");
    const field = steps.pop() ?? "";
    return valuesAt(spec, steps.join("."))
      .filter(isRecord)
      .flatMap((holder) => {
        const name = holder[field];
        const rename = (to: string): void => {
          holder[field] = to;
        };
        return typeof name === "string" && name !== "" ? [{ kind, name, rename }] : [];
      });
  });
}

/** Every value at a dotted path, through any lists on the way. It is safe on JSON of any shape. */
export function valuesAt(root: unknown, path: string): unknown[] {
  let values = [root];
  for (const step of path.split(".")) {
    values = values.flatMap((value) => (isRecord(value) ? (value[step] ?? []) : []));
  }
  return values;
}
