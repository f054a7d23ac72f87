import { expect, test } from "vitest";
import { isViewing } from "../../src/gateway/view.ts";

test.for([
  "GET /version",
  "GET /apis/",
  "GET /openapi/v3/apis/apps/v1?hash=1",
  "GET /api/v1/namespaces/secrets",
  "GET /api/v1/namespaces/proxy/pods/exec",
  "GET /api/v1/namespaces/a/pods/b/log?follow=true",
  "GET /apis/apps/v1/namespaces/a/deployments/b/scale",
  "GET /api/v1/watch/pods",
  "POST /apis/authentication.k8s.io/v1/selfsubjectreviews",
  "POST /apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
])("view allows %s", (line) => {
  const [method = "", url = ""] = line.split(" ");
  expect(isViewing(method, url)).toBe(true);
});

test.for([
  "DELETE /api/v1/namespaces/a",
  "PATCH /api/v1/nodes/a",
  "POST /apis/authorization.k8s.io/v1/subjectaccessreviews",
  "POST /api/v1/namespaces?/apis/authentication.k8s.io/v1/selfsubjectreviews",
  "GET /api/v1/secrets",
  "GET /api/v1/secrets/",
  "GET /api/v1//secrets",
  "GET /api/v1/%73ecrets",
  "GET /api/v1/%2573ecrets",
  "GET /api/v1/namespaces/a%2Fsecrets",
  "GET /api/v1/watch/namespaces/a/secrets/b",
  "GET /version/../api/v1/secrets",
  "GET /api/v1/namespaces/a/pods/b/exec",
  "GET /api/v1/namespaces/a/pods/b/attach",
  "GET /api/v1/namespaces/a/pods/b/portforward",
  "GET /api/v1/namespaces/a/services/b/proxy/status",
  "GET /api/v1/nodes/a/proxy",
  "GET /api/v1/proxy/nodes/a",
  "GET /debug/pprof/heap",
  "GET /api/v1/%ff",
])("view refuses %s", (line) => {
  const [method = "", url = ""] = line.split(" ");
  expect(isViewing(method, url)).toBe(false);
});
