import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { run, stdoutOf } from "../../src/playground/child.ts";
import { readmeLines } from "../manual/markdown.ts";
import { CHECKOUT } from "../support/executable.ts";
import { scratchDir } from "../support/scratch.ts";

let installed;

// Packs a copy, since packing rebuilds dist/ and other tests are running from ours.
beforeAll(async () => {
  const copy = scratchDir("checkout");
  const skipped = [".git", "dist", "node_modules"];
  cpSync(CHECKOUT, copy, { recursive: true, filter: (path) => !skipped.includes(relative(CHECKOUT, path)) });
  symlinkSync(join(CHECKOUT, "node_modules"), join(copy, "node_modules"));
  mkdirSync(join(copy, "dist"));
  writeFileSync(join(copy, "dist", "chunk-STALE.js"), "");

  const dir = scratchDir("package");
  await stdoutOf(["npm", "pack", "--offline", "--pack-destination", dir], { cwd: copy });
  // Unpacked without its dependencies, so that anything missing from the bundle shows.
  await stdoutOf(["tar", "-xzf", readdirSync(dir)[0]], { cwd: dir });
  installed = join(dir, "package");
});

test("the packed executable runs the playground outside the checkout, and prints what the README shows", async () => {
  const link = join(scratchDir("bin"), "clustercontroller");
  symlinkSync(join(installed, "bin", "clustercontroller"), link);
  const { code, stdout, stderr } = await run([link, "playground"], { cwd: scratchDir() });
  expect(code, stderr).toBe(0);
  expect(stdout).toContain("gitVersion");
  const shown = readmeLines("clustercontroller").filter((line) => !/^npm |…|kill -9/.test(line));
  expect(shown).toContain("$ clustercontroller tree");
  expect(stdout.split("\n")).toEqual(expect.arrayContaining(shown));
}, 300_000);

test("the package has its CRDs, source maps and licence notices, and nothing of an earlier build", () => {
  expect(readdirSync(join(installed, "crds"))).toEqual(readdirSync(join(CHECKOUT, "crds")));
  const bundles = readdirSync(join(installed, "dist")).filter((name) => name.startsWith("bundle-"));
  expect(bundles.sort()).toEqual([expect.stringMatching(/\.cjs$/), `${bundles[0]}.map`]);
  expect(existsSync(join(installed, "dist", "chunk-STALE.js"))).toBe(false);
  const notices = readFileSync(join(installed, "dist", "THIRD-PARTY-NOTICES.txt"), "utf8");
  expect(notices).toMatch(/^ws [\d.]+ \(MIT\)\n\nCopyright/m);
});

test("without a bundle, the executable says how to build one", async () => {
  const dir = scratchDir();
  for (const path of ["bin", "package.json"]) cpSync(join(installed, path), join(dir, path), { recursive: true });
  const { code, stderr } = await run([join(dir, "bin", "clustercontroller"), "version"]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/^error: clustercontroller is not built; run "npm ci" in \S+\n$/);
});

test("on an old Node.js, the executable names the version that it needs", async () => {
  const pretend = 'data:text/javascript,Object.defineProperty(process.versions,"node",{value:"20.18.1"})';
  const { code, stderr } = await run([process.execPath, "--import", pretend, join(installed, "bin/clustercontroller")]);
  expect(code).toBe(1);
  expect(stderr).toBe("error: clustercontroller needs Node.js 20.19 or later, and this is 20.18.1\n");
});
