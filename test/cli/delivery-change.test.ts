import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Command } from "commander";
import { expect, test } from "vitest";
import { planChange, withPlanned } from "../../src/cli/delivery/change.ts";
import { addChangeFlags, readChange } from "../../src/cli/delivery/change-flags.ts";
import { readClusterValues } from "../../src/delivery/revision/cluster-values.ts";
import { scratchDir } from "../support/scratch.ts";

const configMap = (name) => `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\n`;
const FILES = {
  "app/a.yaml": configMap("a"),
  "secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: hunter2}\n",
  "broken.yaml": `${configMap("a")}---\nkind: [\n`,
  "twice.yaml": `${configMap("a")}---\n${configMap("a")}`,
  "empty.yaml": "# nothing yet\n",
  "base/kustomization.yaml": "resources: []\n",
  "values/Paris.yaml": "port: 1 # the first\n",
  "values/rome.json": '{"port": 2}',
  "values/README.md": "not values",
  "same/paris.yml": "\ufeffport: 1\r\n",
  "same/rome.yaml": "port: 2\n",
  "odd/oslo.yaml": "{country: NO, zip: 01234, tag: 1.10, pin: 1e3, on: 7, rate: -1.5, open: True, none: ~}",
  "list/paris.yaml": "- 1\n",
  "bad/paris.yaml": "a: 1\n b: 2\n",
  "misnamed/paris_2.yaml": "a: 1\n",
  "both/paris.yaml": "a: 1\n",
  "both/paris.json": "{}",
};
const dir = scratchDir("change");
for (const [path, text] of Object.entries(FILES)) {
  mkdirSync(dirname(join(dir, path)), { recursive: true });
  writeFileSync(join(dir, path), text);
}

/** A word that starts with ./ is one of the files. */
async function plan(line, spec = undefined) {
  const command = addChangeFlags(new Command().argument("[SELECTOR]"))
    .exitOverride()
    .configureOutput({ outputError: () => {} });
  command.parse(
    line.split(" ").map((word) => (word.startsWith("./") ? join(dir, word) : word)),
    { from: "user" },
  );
  const change = await readChange(command.args[0], command.opts());
  return planChange(change, { name: "shop", namespace: "system", existing: spec && { spec } });
}

const stored = {
  clusterSelector: "eu/**",
  namespace: "shop",
  source: { secretRef: { name: "mine", key: "all.yaml" } },
  clusterValuesFrom: [{ secretRef: { name: "passwords" } }],
  prune: false,
  dependsOn: ["db"],
  health: [{ kind: "Certificate", ready: "Ready" }],
};

test("a new Delivery has only what was named, and no manifest", async () => {
  const { spec, secrets } = await plan("* -f ./secret.yaml");
  expect(spec).toEqual({
    clusterSelector: "*",
    source: { secretRef: { name: secrets[0].metadata.name, key: "index" } },
  });
});

test.each([
  ["us/**", { clusterSelector: "us/**" }],
  ["-l tier=edge", { clusterLabelSelector: { matchLabels: { tier: "edge" } } }],
  ["-n till --prune --drift report", { namespace: "till", prune: true, drift: "Report" }],
  ["--on-delete remove --timeout 2m --history-limit 3", { onDelete: "Remove", timeoutSeconds: 120, historyLimit: 3 }],
  ["--depends-on a,b --depends-on a --suspend", { dependsOn: ["a", "b"], suspend: true }],
  ["--unset depends-on", { dependsOn: undefined }],
])("an update with %s keeps all else", async (line, changed) => {
  expect(await plan(line, stored)).toEqual({ spec: { ...stored, ...changed }, secrets: [] });
});

test("--cluster-values replaces its own Secrets, and leaves the user's", async () => {
  const first = await plan("--cluster-values ./values", stored);
  const ours = { secretRef: { name: first.secrets[0].metadata.name } };
  expect(first.spec.clusterValuesFrom).toEqual([...stored.clusterValuesFrom, ours]);
  const values = await readClusterValues({ spec: { clusterValuesFrom: [ours] } }, withPlanned(first));
  expect(Object.fromEntries(values)).toEqual({ paris: { port: 1 }, rome: { port: 2 } });

  expect((await plan("--cluster-values ./same", first.spec)).spec).toEqual(first.spec);
  expect((await plan("--unset cluster-values", first.spec)).spec).toEqual(stored);
});

test("a value that a type would change stays as it was written", async () => {
  const { secrets } = await plan("--cluster-values ./odd", stored);
  const asText = { country: "NO", zip: "01234", tag: "1.10", pin: "1e3" };
  expect(JSON.parse(atob(secrets[0].data.oslo))).toEqual({ ...asText, on: 7, rate: -1.5, open: true, none: null });
});

test("new files must still fit the variants that the Delivery keeps", async () => {
  const variants = [{ name: "big", clusterSelector: "*", patches: [{ target: { kind: "Job" }, patch: {} }] }];
  await expect(plan("-f ./app", { ...stored, variants })).rejects.toThrow(/big.*Job/);
});

test.each([
  ["-f ./broken.yaml", /broken\.yaml, line \d/],
  ["-f ./twice.yaml", /twice\.yaml, line 5.*twice.*line 1/],
  ["-f ./empty.yaml", /no object in .*empty\.yaml/],
  ["-f ./absent.yaml", /absent\.yaml: there is no such file/],
  ["-f ./base", /give its directory to --kustomize/],
  ["-f ./app --kustomize ./base", /cannot be used with/],
  ["--kustomize ./empty.yaml", /takes a directory/],
  ["--cluster-values ./list", /paris\.yaml must hold one map/],
  ["--cluster-values ./bad", /paris\.yaml, line \d/],
  ["--cluster-values ./misnamed", /paris_2\.yaml is not named for a cluster/],
  ["--cluster-values ./both", /both for paris/],
  ["--cluster-values ./empty.yaml", /takes a directory/],
  ["--cluster-values ./values --unset cluster-values", /drop one of them/],
  ["--unset selector", /needs a selector/],
  ["--depends-on shop", /cannot depend on itself/],
  ["--drift fix", /Repair, Report/],
  ["--timeout 2d", /from 1s to 1d/],
  ["--history-limit 1", /from 2 to 100/],
])("%s is refused, and names the cause", async (line, cause) => {
  await expect(plan(line, stored)).rejects.toThrow(cause);
});
