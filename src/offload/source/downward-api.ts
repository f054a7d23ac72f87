/** A delegate has a name, a UID and labels of its own. Its containers read those of their pod, from annotations. */
import { GROUP } from "../../api/kind.ts";
import type { Pod, PodSpec } from "../../api/workloads.ts";
import { isRecord } from "../../runtime/parse.ts";
import { valuesAt } from "../files.ts";

interface Field {
  path: string;
  annotation: string;
  of(pod: Pod): string;
}

const FIELDS: Field[] = [
  { path: "metadata.name", annotation: `${GROUP}/source-name`, of: ({ metadata }) => metadata.name },
  { path: "metadata.uid", annotation: `${GROUP}/source-uid`, of: ({ metadata }) => metadata.uid ?? "" },
  { path: "metadata.labels", annotation: `${GROUP}/source-labels`, of: labelsFileOf },
  {
    path: "spec.serviceAccountName",
    annotation: `${GROUP}/source-service-account`,
    of: ({ spec }) => String(spec.serviceAccountName ?? ""),
  },
];

const PLACES = [
  "containers.env.valueFrom.fieldRef",
  "initContainers.env.valueFrom.fieldRef",
  "volumes.downwardAPI.items.fieldRef",
  "volumes.projected.sources.downwardAPI.items.fieldRef",
];

export function redirectDownwardApi(spec: PodSpec): void {
  for (const reference of referencesIn(spec)) {
    const field = FIELDS.find(({ path }) => path === reference.fieldPath);
    if (field) reference.fieldPath = pathTo(field);
  }
}

/** Those that a redirected spec reads. */
export function downwardAnnotations(pod: Pod, spec: PodSpec): Record<string, string> {
  const paths = referencesIn(spec).map(({ fieldPath }) => fieldPath);
  const read = FIELDS.filter((field) => paths.includes(pathTo(field)));
  return Object.fromEntries(read.map((field) => [field.annotation, field.of(pod)]));
}

function referencesIn(spec: PodSpec): Record<string, unknown>[] {
  return PLACES.flatMap((place) => valuesAt(spec, place)).filter(isRecord);
}

function pathTo({ annotation }: Field): string {
  return `metadata.annotations['${annotation}']`;
}

/** As a kubelet writes it. No label's value needs escaping. */
function labelsFileOf({ metadata: { labels = {} } }: Pod): string {
  return Object.keys(labels)
    .sort()
    .map((key) => `${key}="${labels[key]}"`)
    .join("\n");
}
