import { join } from "node:path";
import { inject } from "vitest";
import { parseAllDocuments } from "yaml";
import { run } from "../../src/playground/child.ts";
import { CHECKOUT } from "../support/executable.ts";
import { scratchDir } from "../support/scratch.ts";

export const CHART = join(CHECKOUT, "deploy/chart");
export const NAMESPACE = "clustercontroller-system";
export const MEMBER = { clusterName: "paris", parent: "hub.example.com:8287", joinToken: "the-join-token" };

const home = scratchDir("helm");

/** Without a kubeconfig it can reach no cluster. */
export function helm(args: string[], { values = undefined as object | undefined, kubeconfig = "/dev/null" } = {}) {
  const env = { PATH: process.env.PATH, HOME: home, KUBECONFIG: kubeconfig };
  const command = [inject("binaries").helm, `--namespace=${NAMESPACE}`, ...args, ...(values ? ["--values=-"] : [])];
  return run(command, { env, input: values && JSON.stringify(values) });
}

export const template = (values: object, ...flags: string[]) =>
  helm(["template", "clustercontroller", CHART, "--kube-version=1.30.0", ...flags], { values });

export async function render(values: object, ...flags: string[]) {
  const { code, stdout, stderr } = await template(values, ...flags);
  if (code !== 0) throw new Error(stderr);
  const objects = parseAllDocuments(stdout).map((document) => document.toJS());
  const all = (kind: string) => objects.filter((object) => object.kind === kind);
  const [deployment] = all("Deployment");
  const pod = deployment.spec.template;
  const named = (kind: string, name: string) => all(kind).find(({ metadata }) => metadata.name === name);
  return { text: stdout, objects, all, named, deployment, pod, container: pod.spec.containers[0] };
}
