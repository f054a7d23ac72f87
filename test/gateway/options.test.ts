import { expect, test } from "vitest";
import { Flags } from "../../src/daemon/flag-values.ts";
import { parseOptions } from "../../src/daemon/options.ts";

const gatewayOf = (flags) => parseOptions(new Flags({ kubeConfig: "config", ...flags }), false).gateway;
const gatewayListen = ":8443";

test.for([
  ["hub.example.com:8443", "https://hub.example.com:8443/", false],
  ["[::1]:443", "https://[::1]/", false],
  ["https://example.com/fleet", "https://example.com/fleet", true],
])("--gateway-advertise %s is %s", ([gatewayAdvertise, href, isIngress]) => {
  const advertise = gatewayOf({ gatewayListen, gatewayAdvertise })?.advertise;
  expect([advertise?.url.href, advertise?.isIngress]).toEqual([href, isIngress]);
});

test.for([
  [{ gatewayAdvertise: "hub:1" }, "needs --gateway-listen"],
  [{ gatewayListen, modules: "commands" }, "gateway among --modules"],
  [{ gatewayListen, gatewayCertFile: "tls.crt" }, "set both"],
  [{ gatewayListen, gatewayAdvertise: "0.0.0.0:8443" }, "that users can dial"],
  [{ gatewayListen, gatewayAdvertise: ":8443" }, "that users can dial"],
  [{ gatewayListen, gatewayAdvertise: "http://hub" }, "that users can dial"],
  [{ gatewayListen, gatewayAdvertise: "https://me:secret@hub" }, "may not hold a user"],
] as const)("%j is refused", ([flags, message]) => {
  expect(() => gatewayOf(flags)).toThrow(message);
});
