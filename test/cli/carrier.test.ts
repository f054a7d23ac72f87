import { expect, test } from "vitest";
import { hasCarrier } from "../../src/api/cluster-controller.ts";
import { withBody, withManifests } from "../../src/cli/carrier.ts";

const NS = "/api/v1/namespaces";

test.each([
  [true, "POST", `${NS}/a/secrets?dryRun=All`, "{}"],
  [true, "PATCH", `${NS}/a/%2573ecrets/b`, "[]"],
  [true, "PUT", `/clusters/eu${NS}/a%2Fsecrets/b`, "{}"],
  [true, "POST", "/apis/authentication.k8s.io/v1/tokenreviews", "{}"],
  [true, "POST", "/x", '{"items":[{"kind" : "Secret"}]}'],
  [true, "POST", "/x", '{"kind":"\\u0053ecret"}'],
  [true, "POST", "/x", "kind: 'Secret'\n"],
  [true, "POST", "/x", JSON.stringify({ data: { manifest: '{"kind":"Secret"}' } })],
  [false, "POST", `${NS}/secrets/configmaps`, "{}"],
  [false, "POST", `${NS}/a/configmaps?x=/secrets`, '{"kind":"SecretStore"}'],
  [false, "DELETE", `${NS}/a/secrets/b`, "{}"],
  [false, "POST", "/x", "x".repeat(1_000_000)],
])("a body travels in a Secret: %s for %s %s (%#)", (carried, method, url, body) => {
  const { command, carrier } = withBody({ metadata: { name: "a" }, spec: { method, url } }, body, "ns");
  expect(hasCarrier(command.spec)).toBe(carried);
  expect(command.spec.body).toBe(carried ? undefined : body);
  expect(carrier?.data.body).toBe(carried ? btoa(body) : undefined);
});

test("manifests that swell when they are stored travel in a Secret", () => {
  const manifest = { apiVersion: "v1", kind: "A", metadata: { name: "a" }, data: "&".repeat(250_000) };
  expect(withManifests({ metadata: { name: "a" }, spec: {} }, [manifest], "ns").carrier).toBeDefined();
});
