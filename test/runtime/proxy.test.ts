import { expect, test } from "vitest";
import { environmentProxy } from "../../src/runtime/proxy.ts";

const HTTPS_PROXY = "http://a:1";

test.for([
  ["https://api.test", { HTTPS_PROXY }, "a:1"],
  ["https://api.test", { https_proxy: "socks5://a:1" }, "a:1"],
  ["https://api.test", { HTTP_PROXY: "a:1", ALL_PROXY: "a:1" }, undefined],
  ["http://api.test", { HTTPS_PROXY }, undefined],
  ["http://api.test", { HTTP_PROXY: "a:1" }, "a:1"],
  ["https://localhost", { HTTPS_PROXY }, undefined],
  ["https://127.0.0.9", { HTTPS_PROXY }, undefined],
  ["https://[::1]", { HTTPS_PROXY }, undefined],
  ["https://api.test", { HTTPS_PROXY, NO_PROXY: "api.test:443" }, undefined],
  ["https://api.test", { HTTPS_PROXY, NO_PROXY: ".test" }, undefined],
  ["https://api.test", { HTTPS_PROXY, NO_PROXY: ".api.test" }, "a:1"],
  ["https://10.96.0.1", { HTTPS_PROXY, no_proxy: "a, 10.96.0.0/12" }, undefined],
] as const)("%s with %j goes through %s", ([url, env, host]) => {
  expect(environmentProxy(new URL(url), env)?.host).toBe(host);
});
