import { fileURLToPath } from "node:url";
import { parseAllDocuments, stringify } from "yaml";
import { DEFAULT_NAMESPACE } from "../src/api/core.ts";
import { stdoutOf } from "../src/playground/child.ts";
import { findDeliveryProgram } from "../src/playground/delivery-programs.ts";

export const PLAIN_MANIFEST = "deploy/clustercontroller.yaml";

const CHART = fileURLToPath(new URL("../deploy/chart", import.meta.url));
const HEADER = `# Generated from deploy/chart by \`npm run generate\`. Do not edit.
# It installs a root, once you have set the image: see docs/helm.md.
# The namespace ${DEFAULT_NAMESPACE} is left for you to create, so that deleting these objects keeps the fleet's CA.
`;

/** The chart with its default values, for those who do not use Helm. */
export async function renderPlainManifest(): Promise<string> {
  const { signal } = new AbortController();
  const helm = await findDeliveryProgram("helm", { env: process.env, say: console.error, signal });
  const flags = [`--namespace=${DEFAULT_NAMESPACE}`, "--kube-version=1.30.0"];
  const rendered = await stdoutOf([helm, "template", "clustercontroller", CHART, ...flags]);
  // Printed anew, because Helm's versions space their output differently.
  const documents = parseAllDocuments(rendered).map((document) =>
    stringify(document.toJS(), withoutHelmLabel, { version: "1.1", lineWidth: 120 }),
  );
  return [HEADER, ...documents].join("---\n");
}

function withoutHelmLabel(key: string, value: unknown): unknown {
  return key === "app.kubernetes.io/managed-by" ? undefined : value;
}
