import { expect, test } from "vitest";
import { manifestJson } from "../../src/api/manifests.ts";
import { isUnwantedHook } from "../../src/apply/hooks.ts";
import { exactFieldsOf } from "../../src/apply/manifest.ts";
import { warningsOf } from "../../src/apply/warnings.ts";
import { footprintOf } from "../../src/commands/executor/footprint.ts";

const hook = (events) => ({
  apiVersion: "batch/v1",
  kind: "Job",
  metadata: { name: "a", annotations: { "helm.sh/hook": events } },
});

test.each([
  '{"a":9007199254740993,"b":[-9223372036854775807,1234567890123456,0.12345678901234566]}',
  '{"a":"x\\": 9007199254740993","b":"9007199254740993","c":{"d":9007199254740993}}',
])("every digit of %s comes back", (json) => {
  expect(manifestJson(exactFieldsOf(json))).toBe(json);
});

test.each([
  ["post-delete", true],
  ["pre-rollback, test-success", true],
  ["pre-upgrade,pre-rollback", false],
  ["crd-install", false],
])("the hook %s is left out, and leaves no mark: %s", (events, isLeftOut) => {
  expect(isUnwantedHook(hook(events))).toBe(isLeftOut);
  const manner = { namespace: "a", forceConflicts: false, dryRun: false, timeoutSeconds: 1 };
  expect(footprintOf({ manifests: [JSON.stringify(hook(events))], ...manner })).toHaveLength(isLeftOut ? 0 : 1);
});

test("several warnings are told apart, and a webhook's words about a Secret are withheld", () => {
  const warning = Buffer.from('299 - "\\"hunter2\\", é, is weak", 299 - "v1 A is deprecated in v1.1+"').toString(
    "latin1",
  );
  const deprecated = "warning: v1 A is deprecated in v1.1+";
  expect(warningsOf({ headers: { warning } }, false)).toEqual(['warning: "hunter2", é, is weak', deprecated]);
  expect(warningsOf({ headers: { warning } }, true)).toEqual([
    "warning: withheld, as it may quote a Secret",
    deprecated,
  ]);
});
