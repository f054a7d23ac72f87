import { expect, test } from "vitest";
import type { CommandSpec } from "../../../src/api/cluster-controller.ts";
import type { ObjectResult } from "../../../src/api/result.ts";
import { commandOf, filled, planOf, requestDigestOf } from "../../../src/commands/origin/plan.ts";
import { clipObjects } from "../../../src/commands/stored-size.ts";
import { digestOf } from "../../../src/runtime/digest.ts";

const MAP = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" } };
const APPLY: CommandSpec = { clusterSelector: "*", manifests: [MAP] };
const PODS = "/api/v1/namespaces/a/pods";
const POST: CommandSpec = { clusterSelector: "*", method: "POST", url: PODS };
const from = (name, key) => ({ secretKeyRef: { name, key } });
const rollout = { waitForReady: true };

test("a plain command's digest covers its request and nothing else", () => {
  const request = `{"destination":"api","method":"POST","url":"${PODS}","body":"x"}`;
  expect(requestDigestOf({ ...POST, body: "x", dryRun: false, rollout })).toBe(digestOf(request).slice(0, 32));
});

test("each field that changes what is asked changes the digest", () => {
  const specs = [
    APPLY,
    { ...APPLY, manifests: [MAP, MAP] },
    { ...APPLY, namespace: "b" },
    { ...APPLY, forceConflicts: true },
    { ...APPLY, dryRun: true },
    { manifestsFrom: from("a", "a") },
    { manifestsFrom: from("a", "b") },
    { manifestsFrom: from("b", "a") },
    POST,
    { ...POST, dryRun: true },
    { ...POST, bodyFrom: from("a", "a") },
  ];
  expect(new Set(specs.map(requestDigestOf)).size).toBe(specs.length);
  expect(requestDigestOf({ ...APPLY, rollout, timeoutSeconds: 1 })).toBe(requestDigestOf(APPLY));
});

test.each<[CommandSpec, number]>([
  [POST, 30],
  [APPLY, 120],
  [{ ...APPLY, rollout }, 600],
  [{ ...POST, rollout }, 600],
  [{ ...POST, rollout, method: "DELETE" }, 30],
  [{ ...APPLY, rollout, dryRun: true }, 120],
  [{ ...APPLY, rollout, timeoutSeconds: 5 }, 5],
])("the time-out of %j is %i s", (spec, seconds) => {
  expect(commandOf(spec).timeoutSeconds).toBe(seconds);
});

test.each([
  [{ apiVersion: "v1/../../x" }, "needs an apiVersion"],
  [{ apiVersion: "../v1" }, "needs an apiVersion"],
  [{ kind: undefined }, "needs a kind"],
  [{ kind: "List", metadata: {}, items: [] }, "is a list"],
  [{ metadata: { generateName: "a-" } }, "needs metadata.name"],
  [{ metadata: { name: ".." } }, "has a name that"],
  [{ metadata: { name: "a/status" } }, "has a name that"],
  [{ metadata: { name: "%2e%2e" } }, "has a name that"],
  [{ metadata: { name: "a".repeat(254) } }, "has a name of over"],
  [{ metadata: { name: "a", namespace: "../b" } }, "has a namespace"],
  [{ metadata: { name: "a", namespace: 123 } }, "has a namespace"],
])("a manifest with %j is refused: it %s", (fields, cause) => {
  expect(() => planOf({ ...APPLY, manifests: [MAP, { ...MAP, ...fields }] })).toThrow(`manifest 2 of 2 ${cause}`);
});

test.each([
  [PODS, `${PODS}?dryRun=All`],
  [`${PODS}/proxy?a=b`, `${PODS}/proxy?a=b&dryRun=All`],
  ["/api/v1/namespaces/a", "/api/v1/namespaces/a?dryRun=All"],
  ["/apis/apps/v1/namespaces/a/deployments/b/scale", "/apis/apps/v1/namespaces/a/deployments/b/scale?dryRun=All"],
])("a dry run of a write to %s goes to %s", (url, sent) => {
  expect(planOf({ ...POST, url, dryRun: true }).command).toMatchObject({ url: sent });
});

test.each<Partial<CommandSpec>>([
  { destination: "printer" },
  { url: `${PODS}/b/exec` },
  { url: `${PODS}/b/%70roxy` },
  { url: `${PODS}/b%252Fproxy` },
  { url: `${PODS}/b/proxy/status` },
  { url: "/api/v1/nodes/b/proxy" },
  { url: "/api/v1/proxy/nodes" },
  { url: "/debug/flags/v" },
  { method: "DELETE", body: "{}" },
  { method: "DELETE", bodyFrom: from("a", "a") },
])("a dry run with %j is refused, since it might run for real", (fields) => {
  expect(() => planOf({ ...POST, ...fields, dryRun: true })).toThrow("dryRun");
});

test("a list of objects that is cut keeps its failures, and its order", () => {
  const outcomes = ["Created", "Created", "Skipped", "Unchanged", "Failed"] as const;
  const objects = outcomes.map((outcome, i): ObjectResult => ({ apiVersion: "v1", kind: "A", name: `${i}`, outcome }));
  const kept = objects.filter((_, index) => index % 2 === 0);
  expect(clipObjects({ objects }, JSON.stringify(kept).length)).toEqual({ objects: kept, truncated: true });
  expect(clipObjects({ objects }, JSON.stringify(objects).length)).toEqual({ objects });
});

test("a hook that must not be applied never travels, inline or from a Secret, and still counts in the digest", () => {
  const hook = { ...MAP, metadata: { name: "cleanup", annotations: { "helm.sh/hook": "pre-delete" } } };
  const inline = planOf({ ...APPLY, manifests: [hook, MAP] });
  const manifests = [hook, MAP].map((object) => JSON.stringify(object));
  const fromSecret = filled(planOf({ clusterSelector: "*", manifestsFrom: from("a", "b") }), { manifests });
  for (const { text } of [inline, fromSecret]) {
    expect(JSON.parse(text)).toMatchObject({ manifests: [JSON.stringify(MAP)], skippedHooks: [{ name: "cleanup" }] });
  }
  expect(inline.requestDigest).not.toBe(requestDigestOf(APPLY));
});

test.each([
  ["manifests-0123abcd", "manifests.json.gz", true],
  ["manifests-0123abcd", "all.yaml", undefined],
  ["web", "manifests.json.gz", undefined],
])("what %s holds under %s is confidential, and only in its Secrets: %s", (name, key, onlySecrets) => {
  const sent = JSON.parse(planOf({ clusterSelector: "*", manifestsFrom: from(name, key) }).text);
  expect([sent.confidential, sent.onlySecrets]).toEqual([true, onlySecrets]);
});
