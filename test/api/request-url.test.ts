import fc from "fast-check";
import { expect, test } from "vitest";
import { urlProblem } from "../../src/api/request-url.ts";

test.each([
  "/",
  "/version",
  "/.well-known/openid-configuration",
  "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:node",
  "/api/v1/namespaces/a/configmaps/..data",
  "/api/v1/pods?labelSelector=a%20in%20(b,c)&continue=../x//y",
  "/caf%C3%A9%E2%80%8B",
])("%j is a path on the cluster", (url) => {
  expect(urlProblem(url)).toBeUndefined();
});

test.each([
  ["", "empty"],
  ["version", 'start with "/"'],
  ["@example.invalid/", 'start with "/"'],
  ["https://example.invalid/version", "scheme"],
  ["//example.invalid/version", "names a host"],
  ["/%2Fexample.invalid", "names a host"],
  ["/\\example.invalid", "backslash"],
  ["/a%5c..", "backslash"],
  ["/a/../b", "segment"],
  ["/a/.", "segment"],
  ["/a/..?b", "segment"],
  ["/a/%2e%2E/b", "segment"],
  ["/a%2f.%2e%2fb", "segment"],
  ["/a/%252e%252e/b", "segment"],
  ["/a/..;/b", "segment"],
  ["/a\r\nHost: b", "control character"],
  ["/a%00", "control character"],
  ["/a b", "%20"],
  ["/a#b", "fragment"],
  ["/café", "ASCII"],
  ["/pods?labelSelector=100%", "%25"],
  ["/pods?labelSelector=a;b", "%3B"],
  [`/${"a".repeat(8192)}`, "longer"],
])("%j is refused", (url, cause) => {
  expect(urlProblem(url)).toContain(cause);
});

test("whatever passes stays on the server and under its path prefix", () => {
  const piece = fc.constantFrom("/", "/", ".", "..", "%2e", "%2f", "\\", "@", ":", "?", "#", "a", "\t", "%");
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 7 }), (pieces) => {
      const url = `/${pieces.join("")}`;
      fc.pre(urlProblem(url) === undefined);
      expect(new URL(url, "https://cluster.invalid").host).toBe("cluster.invalid");
      expect(new URL(`https://cluster.invalid/prefix${url}`).pathname).toBe(`/prefix${url.split("?")[0]}`);
    }),
    { seed: 1, numRuns: 2000 },
  );
});
