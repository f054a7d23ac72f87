import { expect, test } from "vitest";
import type { RequestCommand } from "../../../src/commands/command.ts";
import { contentTypeOf } from "../../../src/commands/executor/request.ts";

const WHOLE = '{"apiVersion":"v1","kind":"ConfigMap"}';

test.each<[Partial<RequestCommand>, string | undefined]>([
  [{}, undefined],
  [{ body: "" }, undefined],
  [{ body: "[]", contentType: "text/csv" }, "text/csv"],
  [{ method: "POST", body: "{}" }, "application/json"],
  [{ method: "PUT", body: "kind: Pod" }, "application/yaml"],
  [{ method: "POST", body: "hello", destination: "printer" }, "text/plain; charset=utf-8"],
  [{ method: "POST", body: "{}", destination: "printer" }, "application/json"],
  [{ body: ' [{"op":"remove","path":"/a"}]' }, "application/json-patch+json"],
  [{ body: '{"data":{"a":null}}' }, "application/merge-patch+json"],
  [{ body: WHOLE }, "application/merge-patch+json"],
  [{ body: '{"data":{}}', url: "/x?fieldManager=me" }, "application/merge-patch+json"],
  [{ body: WHOLE, url: "/x?force=true&fieldManager=me" }, "application/apply-patch+yaml"],
  [{ body: "kind: ConfigMap" }, "application/apply-patch+yaml"],
  [{ body: '{"data":{"$patch":"replace"}}' }, "application/strategic-merge-patch+json"],
  [{ body: '{"spec":{"$setElementOrder/containers" : []}}' }, "application/strategic-merge-patch+json"],
  [{ body: '{"data":{"script":"$patch"}}' }, "application/merge-patch+json"],
  [{ body: JSON.stringify({ data: { script: 'kubectl patch -p "$patch"' } }) }, "application/merge-patch+json"],
  [{ body: JSON.stringify({ data: { file: '{"$patch": "delete"}' } }) }, "application/merge-patch+json"],
])("%j is sent as %s", (fields, expected) => {
  expect(contentTypeOf({ destination: "api", method: "PATCH", url: "/x", timeoutSeconds: 1, ...fields })).toBe(
    expected,
  );
});
