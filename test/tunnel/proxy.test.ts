import { expect, test } from "vitest";
import { proxyFor } from "../../src/tunnel/proxy.ts";

const chosen = (address: string, env) => proxyFor(new URL(address), env)?.host;

test.for([
  ["ws://hub", {}, undefined],
  ["ws://hub", { HTTP_PROXY: "http://a:1", HTTPS_PROXY: "http://b:2" }, "a:1"],
  ["wss://hub", { HTTP_PROXY: "http://a:1", HTTPS_PROXY: "http://b:2" }, "b:2"],
  ["ws://hub", { HTTP_PROXY: "", HTTPS_PROXY: "http://b:2" }, "b:2"],
  ["wss://hub", { http_proxy: "http://a:1" }, "a:1"],
  ["wss://hub", { npm_config_proxy: "http://a:1" }, undefined],
] as const)("%s with %j goes through %s", ([address, env, host]) => {
  expect(chosen(address, env)).toBe(host);
});

test("a proxy without a scheme speaks plain HTTP, also for a wss:// parent", () => {
  expect(proxyFor(new URL("wss://hub"), { HTTPS_PROXY: "proxy:3128" })?.href).toBe("http://proxy:3128/");
});

test.for([
  ["*", "ws://hub", true],
  ["example.com", "ws://example.com", true],
  ["a, Example.com", "ws://hub.example.com", true],
  [".example.com", "ws://hub.example.com", true],
  ["*.example.com", "ws://hub.example.com", true],
  ["example.com", "ws://notexample.com", false],
  ["hub:443", "wss://hub", true],
  ["hub:443", "ws://hub:8287", false],
  ["10.0.0.0/8", "ws://10.1.2.3:8287", true],
  ["10.0.0.0/8", "ws://11.1.2.3:8287", false],
  ["10.0.0.0/8", "ws://hub", false],
  ["10.0.0.0/99,,", "ws://10.1.2.3", false],
  ["2.3", "ws://10.1.2.3", false],
  ["fd00::/8", "ws://[fd00::1]:8287", true],
  ["::1", "ws://[::1]:8287", true],
  ["[::1]:8287", "ws://[::1]:8287", true],
] as const)("NO_PROXY=%s exempts %s: %s", ([NO_PROXY, address, exempt]) => {
  expect(chosen(address, { HTTP_PROXY: "http://a:1", NO_PROXY })).toBe(exempt ? undefined : "a:1");
});

test.for([
  "http://site:hunter2/x@proxy:3128",
  "http://site:2024#hunter2@proxy:3128",
  "http://site:hunter2%@proxy:3128",
  "socks5://site:hunter2@proxy:1080",
])("the unusable proxy %s is named by its variable alone", (HTTPS_PROXY) => {
  const choose = () => chosen("wss://hub", { HTTPS_PROXY });
  expect(choose).toThrow(/^HTTPS_PROXY is not an http:\/\/ or https:\/\/ URL/);
  expect(choose).not.toThrow(/hunter2|2024/);
});
