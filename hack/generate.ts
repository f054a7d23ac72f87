// Writes crds/ from the schemas in src/api, the plain manifest from the chart, and docs/reference/ from the source.
// With --check it writes nothing, and fails if any is stale. With --dir it handles only the CRDs, in that directory.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual, parseArgs } from "node:util";
import { parse, stringify } from "yaml";
import { type Crd, crdOf, revisionOf, SCHEMA_REVISION } from "../src/api/crd.ts";
import { KINDS } from "../src/api/kinds.ts";
import { PLAIN_MANIFEST, renderPlainManifest } from "./plain-manifest.ts";
import { cliPage } from "./reference/cli-page.ts";
import { daemonPage } from "./reference/daemon-page.ts";
import { kindsPage } from "./reference/kinds-page.ts";
import { metricsPage } from "./reference/metrics-page.ts";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const REFERENCE = join(ROOT, "docs/reference");
const HEADER = "# Generated from src/api by `npm run generate`. Do not edit.\n";

const { values: flags } = parseArgs({
  options: {
    check: { type: "boolean", default: false },
    dir: { type: "string" },
  },
});
const crdDir = resolve(flags.dir ?? join(ROOT, "crds"));

function fail(message: string): never {
  console.error(`error: ${message}`);
  process.exit(1);
}

function read(path: string): string | undefined {
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}

/** The text of each file, by its path. */
const wanted = new Map<string, string>();
/** Directories that hold nothing else. */
const owned = [crdDir];

for (const crd of KINDS.map(crdOf)) {
  const file = `${crd.metadata.name}.yaml`;
  const path = join(crdDir, file);
  const text = HEADER + stringify(crd, { version: "1.1", lineWidth: 120, aliasDuplicateObjects: false });
  wanted.set(path, text);
  if (read(path) === text) continue;
  const old: Crd | null = parse(read(path) ?? "");
  if (old && !isDeepStrictEqual(old.spec, crd.spec) && (revisionOf(old) ?? 0) >= SCHEMA_REVISION) {
    fail(`${file} changes, so raise SCHEMA_REVISION in src/api/crd.ts: daemons upgrade a CRD only to a higher one`);
  }
}

if (flags.dir === undefined) {
  wanted.set(join(ROOT, PLAIN_MANIFEST), await renderPlainManifest());
  const pages = { cli: await cliPage(), daemon: daemonPage(), kinds: kindsPage(), metrics: metricsPage() };
  for (const [name, text] of Object.entries(pages)) wanted.set(join(REFERENCE, `${name}.md`), text);
  owned.push(REFERENCE);
}

const stale = [...wanted].filter(([path, text]) => read(path) !== text);
const leftover = owned
  .filter(existsSync)
  .flatMap((dir) => readdirSync(dir).map((file) => join(dir, file)))
  .filter((path) => !wanted.has(path));

if (flags.check) {
  const shown = (path: string): string => relative(flags.dir ?? ROOT, path);
  const problems = [
    ...stale.map(([path]) => `${shown(path)} is stale`),
    ...leftover.map((path) => `${shown(path)} is left over`),
  ];
  if (problems.length > 0) fail(`${problems.join(", ")}; run \`npm run generate\``);
} else {
  for (const [path, text] of stale) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
  for (const path of leftover) rmSync(path);
}
