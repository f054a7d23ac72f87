import { expect, test } from "vitest";
import { dialUrl, isWildcard, joinHostPort, parseListenAddress } from "../../src/tunnel/address.ts";

test.for([
  [":8287", undefined, 8287],
  ["127.0.0.1:0", "127.0.0.1", 0],
  ["hub.example.com:65535", "hub.example.com", 65_535],
  ["[::1]:80", "::1", 80],
] as const)("%s is an address to listen at", ([text, host, port]) => {
  expect(parseListenAddress(text)).toEqual({ host, port });
});

test.for(["", "8287", "hub", "hub:", ":65536", ":-1", "::1:80", "[1:2]:80", "a b:80", "ws://hub:80", ":80\n"])(
  "%j is no address to listen at",
  (text) => expect(parseListenAddress(text)).toBeUndefined(),
);

test.for([
  ["hub:8287", "ws://hub:8287/"],
  ["10.0.0.1:80", "ws://10.0.0.1/"],
  ["[::1]:8287", "ws://[::1]:8287/"],
  ["WSS://Hub.example.com/fleet/Link?site=1", "wss://hub.example.com/fleet/Link?site=1"],
])("%s is dialled as %s", ([address, url]) => {
  expect(dialUrl(address)?.href).toBe(url);
});

test.for([
  ...["", "hub", ":8287", "hub:0", "hub:65536", "https://hub", "ws://", "ws:///link", "ws://hub/a b", "ws://hub\n"],
  ...["ws://user:password@hub", "ws://hub/#part", "0.0.0.0:8287", "[::]:8287", "ws://0", "[::ffff:0.0.0.0]:8287"],
])("%j cannot be dialled", (address) => {
  expect(dialUrl(address)).toBeUndefined();
});

test("only an address of every interface is a wildcard", () => {
  const wildcards = [undefined, "0.0.0.0", "::", "[::]", "0:0:0:0:0:0:0:0", "::ffff:0.0.0.0"];
  expect([...wildcards, "10.0.0.0", "::1", "::ffff:10.0.0.0", "ffff::", "hub"].filter(isWildcard)).toEqual(wildcards);
});

test.for([
  ["hub", "hub:1"],
  ["fd00::1", "[fd00::1]:1"],
  ["::ffff:10.0.0.1", "10.0.0.1:1"],
])("%s and a port join as %s", ([host, address]) => {
  expect(joinHostPort(host, 1)).toBe(address);
});
