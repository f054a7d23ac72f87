import { expect, test } from "vitest";
import { remedyFor } from "../../src/cli/remedy.ts";

const post = { method: "POST", url: "/x" };
const apply = { manifests: [{}] };
const objects = (...fates) => ({ objects: fates.map((fate) => ({ outcome: "Failed", ...fate })) });

test.each([
  [{ code: 503 }, post, undefined],
  [{ code: 403 }, post, undefined],
  [{ code: 409 }, { ...post, method: "PATCH" }, undefined],
  [{ state: "Expired" }, post, undefined],
  [objects({ code: 422 }, { code: 500 }), apply, undefined],
  [{ code: 201 }, post, "request"],
  [{ code: 400 }, post, "request"],
  [objects({ outcome: "Created" }, { code: 422 }), apply, "request"],
  [{ code: 400, body: 'admission webhook "a" denied the request' }, post, "cluster"],
  [{ code: 422 }, { ...post, bodyFrom: { secretKeyRef: { name: "mine" } } }, "cluster"],
  [{ code: 409 }, post, "cluster"],
  [objects({ code: 422 }, { message: "the cluster serves no A in b/v1" }), apply, "cluster"],
  [{ message: "the cluster was revoked" }, post, "membership"],
  [{ supersededBy: "fix" }, apply, "laterWrite"],
])("a retry of %j for %j would run into: %s", (result, spec, cause) => {
  expect(remedyFor({ state: "Failed", ...result }, spec)?.cause).toBe(cause);
});
