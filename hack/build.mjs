// Bundles src/ into dist/. The bundle starts faster, and takes far less memory, than the packages it is made of.
import { spawnSync } from "node:child_process";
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
/** A daemon or a test that began on an earlier build may be about to load that build's bundle. */
const KEEP_OLD_BUNDLES_MS = 600_000;

/** The kubeconfig reader takes two names from the generated client's index, which would bring all its models along. */
const withoutGeneratedModels = {
  name: "without-generated-models",
  setup({ onLoad }) {
    onLoad({ filter: /client-node[\\/]dist[\\/]gen[\\/]index\.js$/ }, () => ({
      contents: `export { createConfiguration } from "./configuration.js";
        export { ServerConfiguration } from "./servers.js";`,
    }));
  },
};

const { outputFiles, metafile } = await build({
  absWorkingDir: ROOT,
  stdin: {
    contents: `export { main } from "./src/cli/main.ts";
      export const loadDaemon = () => import("./src/daemon/main.ts");`,
    resolveDir: ROOT,
  },
  outdir: DIST,
  // V8 checks only the length of a cache's source, so the name must tell one source from another.
  entryNames: "bundle-[hash]",
  outExtension: { ".js": ".cjs" },
  bundle: true,
  format: "cjs",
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
  // node-fetch prefers Node's own URL, but loads this one and its Unicode tables all the same.
  alias: { "whatwg-url": "node:url" },
  plugins: [withoutGeneratedModels],
  // One function, which load-bundle.mjs gets by running it as a script or by requiring it. To wrap it there would
  // copy the source. A script has neither import() nor import.meta.
  banner: { js: '(typeof module=="object"?module:{}).exports=(function(module,require,importMetaUrl){"use strict";' },
  footer: { js: "})" },
  define: { "import.meta.url": "importMetaUrl" },
  supported: { "dynamic-import": false },
  metafile: true,
  write: false,
  logLevel: "warning",
}).catch(exitIfReported);

const PAGE = "src/dashboard/page";
const page = await build({
  absWorkingDir: ROOT,
  entryPoints: [`${PAGE}/main.tsx`, `${PAGE}/styles/main.css`, `${PAGE}/index.html`].map((path) => ({
    in: path,
    out: "dashboard",
  })),
  outdir: DIST,
  loader: { ".html": "copy" },
  bundle: true,
  format: "esm",
  minify: true,
  jsx: "automatic",
  jsxImportSource: "preact",
  legalComments: "none",
  metafile: true,
  write: false,
  logLevel: "warning",
}).catch(exitIfReported);

const files = new Map([...outputFiles, ...page.outputFiles].map((file) => [basename(file.path), file.contents]));
const bundle = [...files.keys()].find((name) => name.endsWith(".cjs"));
const loader = await readFile(join(ROOT, "hack/load-bundle.mjs"), "utf8");
files.set(ENTRY, `${loader}\nexport const { main } = loadBundle(new URL("${bundle}", import.meta.url)).exports;\n`);
files.set("THIRD-PARTY-NOTICES.txt", await licenceNotices());

await mkdir(DIST, { recursive: true });
// Each file appears whole, and the entry after the bundle that it names, so the bundle can run during a build.
for (const name of [...files.keys()].sort((a, b) => Number(a === ENTRY) - Number(b === ENTRY))) {
  const partial = join(DIST, `.${name}.${process.pid}`);
  await writeFile(partial, files.get(name));
  await rename(partial, join(DIST, name));
}

const packing = ["pack", "publish"].includes(process.env.npm_command);
// The cache suits only this very Node.js, so a package has none. If it cannot be made, the program merely starts slower.
if (!packing) spawnSync(process.execPath, [join(ROOT, "hack/cache-bundle.mjs"), join(DIST, bundle)], { env: {} });

for (const name of await readdir(DIST)) {
  if (files.has(name)) continue;
  const writtenMs = (await stat(join(DIST, name)).catch(() => undefined))?.mtimeMs ?? 0;
  if (packing || Date.now() - writtenMs > KEEP_OLD_BUNDLES_MS) await rm(join(DIST, name), { force: true });
}

/** esbuild has printed its own errors. */
function exitIfReported(error) {
  if (!error.errors) throw error;
  process.exit(1);
}

/** The licence of every package that has code in the bundle. */
async function licenceNotices() {
  const dirs = Object.values({ ...metafile.outputs, ...page.metafile.outputs })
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
