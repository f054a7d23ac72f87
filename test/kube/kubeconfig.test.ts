import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { resolveContext } from "../../src/kube/kubeconfig.ts";
import { UsageError } from "../../src/runtime/errors.ts";
import { scratchDir } from "../support/scratch.ts";

afterEach(() => vi.unstubAllEnvs());

function file(text: string, path = join(scratchDir("kubeconfig"), "config")) {
  writeFileSync(path, text);
  return path;
}

const config = (context: string, server: string) => `
current-context: ${context}
contexts: [{name: ${context}, context: {cluster: shared}}]
clusters: [{name: shared, cluster: {server: "${server}"}}]
`;

test("the path wins over KUBECONFIG, which wins over the home directory", () => {
  const home = scratchDir("home");
  vi.stubEnv("HOME", home);
  vi.stubEnv("KUBECONFIG", "");
  expect(() => resolveContext({})).toThrow("pass --kube-config or set KUBECONFIG");
  mkdirSync(join(home, ".kube"));
  file(config("home", "https://home.test"), join(home, ".kube", "config"));
  expect(resolveContext({}).name).toBe("home");
  vi.stubEnv("KUBECONFIG", file(config("listed", "https://listed.test")));
  expect(resolveContext({}).name).toBe("listed");
  expect(resolveContext({ path: file(config("given", "https://given.test")) }).name).toBe("given");
});

test("in a KUBECONFIG list, missing and empty files are skipped and the first definition wins", () => {
  const files = [file(""), file(config("a", "https://a.test")), file(config("b", "https://b.test"))];
  vi.stubEnv("KUBECONFIG", [`${files[0]}.missing`, ...files].join(delimiter));
  expect(resolveContext({}).name).toBe("a");
  expect(resolveContext({ context: "b" })).toMatchObject({ name: "b", cluster: { server: "https://a.test" } });
});

test.for([
  ["", undefined, "no current context"],
  ["just text", undefined, "expected object"],
  [config("a", "https://a.test"), "b", 'pass --context with one of "a"'],
  [config("a", "a.test:6443"), undefined, "must be a URL that starts with https://"],
  [config("a", "https://a.test").replace("{cluster: shared}", "{cluster: gone}"), undefined, 'the cluster "gone"'],
  [config("a", "https://a.test").replace("{cluster: shared}", "{cluster: shared, user: x}"), "a", 'the user "x"'],
  ["users: [{name: a, user: {exec: {}}}]", undefined, "users.0.user.exec.command"],
] as const)("a kubeconfig that cannot be used is refused with the cause (%#)", ([text, context, message]) => {
  const load = () => resolveContext({ path: file(text), context });
  expect(load).toThrow(UsageError);
  expect(load).toThrow(message);
});

test("a missing file is named, and a syntax error gives its line without quoting the file", () => {
  const path = file("users:\n- user: {token: hunter2\n");
  expect(() => resolveContext({ path: `${path}.missing` })).toThrow(`no kubeconfig at ${path}.missing`);
  expect(() => resolveContext({ path })).toThrow(/line \d/);
  expect(() => resolveContext({ path })).not.toThrow("hunter2");
});
