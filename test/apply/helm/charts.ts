import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { pack } from "tar-stream";
import { stdoutOf } from "../../../src/playground/child.ts";
import { scratchDir } from "../../support/scratch.ts";

export const chartYaml = (version: string) => `apiVersion: v2\nname: shop\nversion: ${version}\n`;

export const templates = (...texts: string[]) =>
  Object.fromEntries(texts.map((text, index) => [`templates/${index}.yaml`, text]));

/** A chart named shop, with these files. */
export async function archiveOf(files: Record<string, string>): Promise<Buffer> {
  const tar = pack();
  const all = { "Chart.yaml": chartYaml("1.0.0"), ...files };
  for (const [path, text] of Object.entries(all)) tar.entry({ name: `shop/${path}`, mtime: new Date(0) }, text);
  tar.finalize();
  return gzipSync(await buffer(tar));
}

/** The same, as a directory. */
export function chartDirectoryOf(files: Record<string, string>): string {
  const directory = scratchDir("chart");
  for (const [path, text] of Object.entries({ "Chart.yaml": chartYaml("1.0.0"), ...files })) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), text);
  }
  return directory;
}

/** Helm, as a person runs it. */
export function helm(kubeconfig: string, namespace: string, ...args: string[]): Promise<string> {
  const env = { PATH: process.env.PATH, HOME: scratchDir("helm"), KUBECONFIG: kubeconfig };
  return stdoutOf(["helm", ...args, `--namespace=${namespace}`], { env });
}

/** The status of each version, the oldest first. */
export async function historyOf(kubeconfig: string, namespace: string, release: string): Promise<string[]> {
  return JSON.parse(await helm(kubeconfig, namespace, "history", release, "-o=json")).map(({ status }) => status);
}

export const configMap = (name: string, data = 'a: "1"', annotations = "") => `---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${name}
  annotations: {${annotations}}
data:
  ${data}
`;

export const SETTINGS = configMap("settings", 'colour: {{ .Values.colour | default "red" | quote }}');

/** It is made once, and from then on looked up. */
export const PASSWORD = `
{{- $old := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata:
  name: password
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
`;

export const hook = (name: string, events: string) => configMap(name, 'a: "1"', `helm.sh/hook: "${events}"`);

export const ENDLESS = "{{ $n := until 100000 }}{{ range $n }}{{ range $n }}{{ range $n }}{{ end }}{{ end }}{{ end }}";

export const hookJob = (name: string, events: string) => `---
apiVersion: batch/v1
kind: Job
metadata:
  name: ${name}
  annotations: {helm.sh/hook: "${events}"}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "app:1"}]
`;

export const crd = (group: string, shortName = "wi") => `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.${group}
spec:
  group: ${group}
  scope: Namespaced
  names: {kind: Widget, plural: widgets, shortNames: [${shortName}]}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`;

export const widget = (group: string) => `apiVersion: ${group}/v1\nkind: Widget\nmetadata:\n  name: first\n`;
