import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { stdoutOf } from "../../src/playground/child.ts";
import { binaries } from "../support/binaries.ts";
import { noteFirstState } from "../support/first-state.ts";
import { launch } from "../support/launch.ts";
import { scratchDir } from "../support/scratch.ts";

const LEFTOVERS = `
{apiVersion: v1, kind: Node, metadata: {name: left, finalizers: [example.com/never]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: left}}
---
{apiVersion: v1, kind: Secret, metadata: {name: left, namespace: left}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: left}
webhooks:
  - name: left.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {service: {namespace: left, name: absent}}
    rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]
`;

const POLICY = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: left}
spec:
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces]}]}
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: left}
spec: {policyName: left, validationActions: [Deny]}
`;

test("an API server is as new before it is lent again", async () => {
  const dir = scratchDir();
  const launched = await launch("lent", dir, binaries());
  onTestFinished(() => launched.close());
  const empty = await noteFirstState(launched);
  const kubectl = (line, input?) => {
    const flags = [`--kubeconfig=${launched.plane.kubeconfig}`, `--cache-dir=${mkdtempSync(join(dir, "cache"))}`];
    return stdoutOf([binaries().kubectl, ...flags, ...line.split(" ")], { input });
  };
  const kinds = "ns,nodes,secrets,crds,clusterroles,clusterrolebindings,validatingwebhookconfigurations";
  const state = () => kubectl(`get ${kinds} --all-namespaces -o=custom-columns=:metadata.uid,:metadata.labels`);
  const first = await state();

  await kubectl("create --validate=false -f crds");
  await kubectl("create clusterrolebinding left --clusterrole=cluster-admin --user=left");
  await kubectl("label namespace default left=over");
  await kubectl("delete clusterrole view");
  await kubectl("create --validate=false -f -", LEFTOVERS);
  await empty();

  expect(await state()).toBe(first);
  expect(await kubectl("api-versions")).not.toContain("clustercontroller");
  await expect(kubectl("get secrets --as=left")).rejects.toThrow("Forbidden");
  await kubectl("create namespace left");

  await kubectl("create --validate=false -f -", POLICY);
  await expect.poll(() => kubectl("create namespace new --dry-run=server").catch(String)).toContain("denied");
  await empty();
  await kubectl("create namespace new");
});
