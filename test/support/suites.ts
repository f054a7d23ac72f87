import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));
const TESTS = join(CHECKOUT, "test");

/** Each is a folder of test/, with a command of its own. */
const APART = ["browser", "long", "nodes", "upgrade"] as const;

export type Suite = "unit" | "kubernetes" | (typeof APART)[number];

/** The test files of a suite, from the checkout. No list is kept, so each file is in exactly one. */
export function filesOf(suite: Suite): string[] {
  return readdirSync(TESTS, { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".test.ts") && suiteOf(path) === suite)
    .map((path) => `test/${path}`);
}

function suiteOf(path: string): Suite {
  const apart = APART.find((folder) => path.startsWith(`${folder}/`));
  return apart ?? (asksForBinaries(join(TESTS, path)) ? "kubernetes" : "unit");
}

/** Whether the file, or one in test/ that it imports at any depth, takes the programs that the set-up provides. */
function asksForBinaries(entry: string): boolean {
  const files = new Set([entry]);
  for (const file of files) {
    const source = readFileSync(file, "utf8");
    if (/\binject\("binaries"\)/.test(source)) return true;
    for (const [, path] of source.matchAll(/^(?:import|export) (?!type )(?:[^";]* from )?"(\.[^"]+)"/gm)) {
      const imported = join(dirname(file), path);
      if (!relative(TESTS, imported).startsWith("..") && existsSync(imported)) files.add(imported);
    }
  }
  return false;
}
