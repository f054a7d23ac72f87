import { expect, test } from "vitest";
import { takeoverOf } from "../../src/apply/ownership.ts";

const container = (fields) => ({
  "f:spec": { "f:containers": { 'k:{"name":"a"}': { ".": {}, "f:name": {}, ...fields } } },
});
const applied = (manager, fieldsV1) => ({
  manager,
  operation: "Apply",
  apiVersion: "v1",
  fieldsType: "FieldsV1",
  fieldsV1,
});
const beside = (theirs) => ({
  metadata: {
    managedFields: [applied("clustercontroller", container({ "f:image": {} })), applied("kubectl", container(theirs))],
  },
});

test("one who only adds to a container of ours keeps their fields", () => {
  expect(takeoverOf(beside({ "f:env": {} }))).toBeUndefined();
});

test("one who applied the same field as we did was our predecessor", () => {
  expect(takeoverOf(beside({ "f:image": {} }))?.predecessors).toMatchObject([{ manager: "kubectl" }]);
});
