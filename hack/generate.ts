// Writes crds/ from the schemas in src/api, and the plain manifest from the chart. With --check it writes nothing, and
// fails if either is stale. With --dir it handles only the CRDs, in that directory.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual, parseArgs } from "node:util";
import { parse, stringify } from "yaml";
import { type Crd, crdOf, revisionOf, SCHEMA_REVISION } from "../src/api/crd.ts";
import { KINDS } from "../src/api/kinds.ts";
import { PLAIN_MANIFEST, renderPlainManifest } from "./plain-manifest.ts";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const HEADER = "# Generated from src/api by `npm run generate`. Do not edit.\n";

const { values: flags } = parseArgs({
  options: {
    check: { type: "boolean", default: false },
    dir: { type: "string" },
  },
});
const dir = flags.dir ?? join(ROOT, "crds");

function fail(message: string): never {
  console.error(`error: ${message}`);
  process.exit(1);
}

mkdirSync(dir, { recursive: true });
const present = new Map(readdirSync(dir).map((file) => [file, readFileSync(join(dir, file), "utf8")]));
const stale = new Map<string, string>();

for (const crd of KINDS.map(crdOf)) {
  const file = `${crd.metadata.name}.yaml`;
  const text = HEADER + stringify(crd, { version: "1.1", lineWidth: 120, aliasDuplicateObjects: false });
  const oldText = present.get(file);
  present.delete(file);
  if (oldText === text) continue;
  const old: Crd | null = parse(oldText ?? "");
  if (old && !isDeepStrictEqual(old.spec, crd.spec) && (revisionOf(old) ?? 0) >= SCHEMA_REVISION) {
    fail(`${file} changes, so raise SCHEMA_REVISION in src/api/crd.ts: daemons upgrade a CRD only to a higher one`);
  }
  stale.set(file, text);
}

const manifestPath = join(ROOT, PLAIN_MANIFEST);
const manifest = flags.dir === undefined ? await renderPlainManifest() : undefined;
const isManifestStale =
  manifest !== undefined && !(existsSync(manifestPath) && readFileSync(manifestPath, "utf8") === manifest);

const leftover = [...present.keys()];
if (flags.check) {
  const problems = [
    ...[...stale.keys()].map((file) => `${file} is stale`),
    ...leftover.map((file) => `${file} is left over`),
    ...(isManifestStale ? [`${PLAIN_MANIFEST} is stale`] : []),
  ];
  if (problems.length > 0) fail(`${problems.join(", ")}; run \`npm run generate\``);
} else {
  for (const [file, text] of stale) writeFileSync(join(dir, file), text);
  for (const file of leftover) rmSync(join(dir, file));
  if (isManifestStale) writeFileSync(manifestPath, manifest);
}
