// Reruns the end-to-end tests on each Kubernetes, and the packed playground on each Node.js. See docs/testing.md.
import { cp, mkdtemp, readFile, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { describeExit, run, stdoutOf } from "../src/playground/child.ts";
import { messageOf } from "../src/runtime/errors.ts";
import { condaPackage } from "../test/support/tools.ts";

const CHECKOUT = fileURLToPath(new URL("..", import.meta.url));
const KUBERNETES_VERSIONS = ["1.30.3", "1.34.3"];
const NODE_VERSIONS = ["20", "22", "24"];

interface Cell {
  name: string;
  /** Gives the version that was tried, and rejects if the cell fails. */
  run(vitestArguments: string[]): Promise<string>;
}

const CELLS: Cell[] = [
  ...KUBERNETES_VERSIONS.flatMap((version) => [suite("api", "test", version), suite("kubelet", "test:nodes", version)]),
  ...NODE_VERSIONS.map((major) => ({ name: `node-${major}`, run: () => playground(major) })),
];

function suite(kind: string, script: string, version: string): Cell {
  return {
    name: `${kind}-${version.replace(/\.\d+$/, "")}`,
    async run(vitestArguments) {
      // KUBEBUILDER_ASSETS would outrank the version.
      const env = { ...process.env, KUBEBUILDER_ASSETS: "", CLUSTERCONTROLLER_KUBERNETES_VERSION: version };
      await show(["npm", "run", script, "--", ...vitestArguments], CHECKOUT, env);
      return `Kubernetes ${version}`;
    },
  };
}

/** Installs the package as a user of this Node.js would, and takes the tour. */
async function playground(major: string): Promise<string> {
  const path = [join(await condaPackage(`nodejs=${major}`), "bin"), process.env.PATH].join(delimiter);
  const env = { ...process.env, PATH: path };
  const version = (await stdoutOf(["node", "--version"], { env })).trim();
  if (!version.startsWith(`v${major}.`)) throw new Error(`the node on PATH is ${version}`);

  const dir = await mkdtemp(join(tmpdir(), "matrix-"));
  try {
    const archive = await pack(join(dir, "checkout"));
    const flags = ["--global", "--prefix", dir, "--engine-strict", "--no-audit", "--no-fund"];
    await show(["npm", "install", ...flags, archive], dir, env);
    // A warning that only a newer Node.js prints would reach every user of it.
    const warnings = join(dir, "warnings");
    const watched = { ...env, NODE_OPTIONS: `--redirect-warnings=${JSON.stringify(warnings)}` };
    await show([join(dir, "bin", "clustercontroller"), "playground", "--once"], dir, watched);
    const warned = await readFile(warnings, "utf8").catch(() => "");
    if (warned) throw new Error(warned);
    return `Node.js ${version.slice(1)}`;
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}

/** Packs a copy, since packing empties dist/, from which something may be running. */
async function pack(copy: string): Promise<string> {
  const skipped = [".git", "dist", "node_modules"];
  await cp(CHECKOUT, copy, { recursive: true, filter: (path) => !skipped.includes(relative(CHECKOUT, path)) });
  await symlink(join(CHECKOUT, "node_modules"), join(copy, "node_modules"));
  return join(copy, (await stdoutOf(["npm", "pack", "--silent"], { cwd: copy })).trim());
}

async function show(command: string[], cwd: string, env: NodeJS.ProcessEnv): Promise<void> {
  const exit = await run(command, { cwd, env, inherit: true });
  if (exit.code !== 0) throw new Error(`${command.join(" ")} ${describeExit(exit)}`);
}

/** A word picks a cell by its name, or by either half of it. */
function picks(word: string, { name }: Cell): boolean {
  return [name, ...name.split("-")].includes(word);
}

async function main(argv: string[]): Promise<number> {
  const split = argv.includes("--") ? argv.indexOf("--") : argv.length;
  const words = argv.slice(0, split);
  const unknown = words.find((word) => !CELLS.some((cell) => picks(word, cell)));
  if (unknown !== undefined) {
    console.error(`error: ${JSON.stringify(unknown)} is none of ${CELLS.map(({ name }) => name).join(", ")}`);
    console.error("usage: npm run test:matrix -- [CELL...] [-- VITEST_ARGUMENT...]");
    return 2;
  }

  const rows = [["CELL", "RESULT", "SECONDS", "DETAIL"]];
  let exitCode = 0;
  for (const cell of CELLS.filter((each) => words.length === 0 || words.some((word) => picks(word, each)))) {
    console.log(`\n=== ${cell.name}`);
    const startMs = performance.now();
    const record = (result: string, detail: string): void => {
      rows.push([cell.name, result, ((performance.now() - startMs) / 1000).toFixed(0), detail]);
    };
    try {
      record("passed", await cell.run(argv.slice(split + 1)));
    } catch (error) {
      console.error(`error: ${messageOf(error)}`);
      record("FAILED", messageOf(error).split("\n", 1).join(""));
      exitCode = 1;
    }
  }
  console.log();
  for (const row of rows) console.log(row.reduce((line, text, column) => line.padEnd(column * 14) + text));
  return exitCode;
}

process.exitCode = await main(process.argv.slice(2));
