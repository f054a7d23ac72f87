// Bundles src/ into dist/. The bundle starts faster, and takes far less memory, than the packages it is made of.
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import "./install.mjs";

// Not a static import, which would be resolved before the line above has installed it.
const { build } = await import("esbuild");

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const DIST = join(ROOT, "dist");
const ENTRY = "main.js";
/** A daemon or a test that began on an earlier build may still load that build's chunks. */
const KEEP_OLD_CHUNKS_MS = 3_600_000;

const { outputFiles, metafile } = await build({
  absWorkingDir: ROOT,
  entryPoints: ["src/cli/main.ts"],
  outdir: DIST,
  chunkNames: "[name]-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  sourcemap: true,
  // V8 keeps the source text, at two bytes a character if any is not Latin-1. Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  legalComments: "none",
  // Optional native add-ons of ws.
  external: ["bufferutil", "utf-8-validate"],
  // The CommonJS packages in the bundle require Node's own modules.
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
  metafile: true,
  write: false,
  logLevel: "warning",
}).catch((error) => {
  if (!error.errors) throw error;
  process.exit(1);
});

const files = new Map(outputFiles.map((file) => [basename(file.path), file.contents]));
files.set("THIRD-PARTY-NOTICES.txt", await licenceNotices());

await mkdir(DIST, { recursive: true });
// Each file appears whole, and the entry after the chunks that it names, so the bundle can run during a build.
for (const name of [...files.keys()].sort((a, b) => Number(a === ENTRY) - Number(b === ENTRY))) {
  const partial = join(DIST, `.${name}.${process.pid}`);
  await writeFile(partial, files.get(name));
  await rename(partial, join(DIST, name));
}

const packing = ["pack", "publish"].includes(process.env.npm_command);
for (const name of await readdir(DIST)) {
  if (files.has(name)) continue;
  const writtenMs = (await stat(join(DIST, name)).catch(() => undefined))?.mtimeMs ?? 0;
  if (packing || Date.now() - writtenMs > KEEP_OLD_CHUNKS_MS) await rm(join(DIST, name), { force: true });
}

/** The licence of every package that has code in the bundle. */
async function licenceNotices() {
  const dirs = Object.values(metafile.outputs)
    .flatMap((output) => Object.entries(output.inputs))
    .filter(([, input]) => input.bytesInOutput > 0)
    .flatMap(([path]) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
  const notices = ["The files in this directory include the following packages."];
  for (const dir of [...new Set(dirs)].sort().map((path) => join(ROOT, path))) {
    if (!existsSync(join(dir, "package.json"))) continue;
    const { name, version, license } = JSON.parse(await readFile(join(dir, "package.json"), "utf8"));
    const names = (await readdir(dir)).filter((file) => /^(licen[cs]e|copying|copyright|notice)/i.test(file));
    const texts = await Promise.all(names.map((file) => readFile(join(dir, file), "utf8")));
    notices.push([`${name} ${version} (${license})`, ...texts.map((text) => text.trim())].join("\n\n"));
  }
  return `${notices.join(`\n\n${"-".repeat(80)}\n\n`)}\n`;
}
