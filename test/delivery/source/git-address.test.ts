import { expect, test } from "vitest";
import { changedGitSource } from "../../../src/cli/delivery/git-flags.ts";
import { addressOf, checkRef, innerPath } from "../../../src/delivery/source/git-address.ts";

test.each([
  ["https://git.example.com/shop.git", "https"],
  ["HTTPS://git.example.com:8443/a/b%20c/_git/shop", "https"],
  ["ssh://git@git.example.com:2222/~team/shop.git", "ssh"],
  ["ssh://[::1]/srv/shop", "ssh"],
  ["git@git.example.com:team/shop.git", "ssh"],
  ["http://127.0.0.1:3000/shop.git", "http"],
])("%s is reached over %s", (url, transport) => {
  expect(addressOf(url).transport).toBe(transport);
});

test.each([
  "--upload-pack=x",
  "-git@git.example.com:shop",
  "git@-host:shop",
  "git@git.example.com:-shop",
  "ssh://-host/shop",
  "ext::x",
  "file:///srv/shop",
  "/srv/shop",
  "../shop",
  "git://git.example.com/shop",
  "git.example.com/shop",
  "http://git.example.com/shop",
  "http://127.0.0.1.example.com/shop",
  "https://git.example.com/shop\n",
  "https://git.example.com/shop?token=hunter2",
  "https://me:hunter2@git.example.com/shop",
  "https://hunter2@git.example.com/shop",
  "ssh://me:hunter2@git.example.com/shop",
])("the URL %j is refused, and not quoted", (url) => {
  expect(() => addressOf(url)).toThrow(/^the git URL (?!.*hunter2)/);
});

test.each(["main", "release/1.x", "v1.0.0+build", "refs/pull/7/head", "größe"])("%s is a ref", (ref) => {
  expect(() => checkRef(ref)).not.toThrow();
});

test.each(["", "--all", "+main", "a:b", "a..b", "../main", "v*", "main^", "main@{1}", "a b", "a\nb", "a/", "a.lock"])(
  "the ref %j is refused",
  (ref) => expect(() => checkRef(ref)).toThrow("is not the name of a branch or a tag"),
);

test("a path is taken from the top of the repository", () => {
  const paths = [undefined, "", "./", "./deploy/", "a//b", "a..b"];
  expect(paths.map((path) => innerPath(path))).toEqual([".", ".", ".", "deploy", "a/b", "a..b"]);
});

test.each(["..", "../a", "a/../../b", "/a", "--output=a", "a\\b", "a\0"])("the path %j is refused", (path) => {
  expect(() => innerPath(path)).toThrow("must be inside the repository");
});

test.each([
  ["https://git.example.com/a", "https://git.example.com/b", true],
  ["https://git.example.com/a", "https://git.example.org/a", false],
  ["https://git.example.com/a", "https://git.example.com:8443/a", false],
  ["git@git.example.com:a", "git@git.example.com:b", true],
  ["git@git.example.com:a", "git@git.example.org:a", false],
  ["git@[::1]:a", "git@[::2]:a", false],
])("from %s to %s, deliver keeps the Secret: %s", (before, url, keeps) => {
  const secretRef = { name: "login" };
  const changed = changedGitSource({ url }, { git: { url: before, ref: "main", secretRef } });
  expect(changed).toEqual({ url, ref: "main", ...(keeps && { secretRef }) });
});
