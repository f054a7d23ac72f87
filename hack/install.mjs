// Installs the dependencies if any is missing or out of date, so that a fresh clone needs no step before `npm start`.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const ROOT = new URL("..", import.meta.url);

function readJson(path) {
  const file = new URL(path, ROOT);
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
}

const { dependencies, devDependencies } = readJson("package.json");
const locked = readJson("package-lock.json")?.packages ?? {};
const upToDate = Object.keys({ ...dependencies, ...devDependencies }).every((name) => {
  const version = readJson(`node_modules/${name}/package.json`)?.version;
  return version !== undefined && version === (locked[`node_modules/${name}`]?.version ?? version);
});

if (!upToDate) {
  console.error("Installing dependencies.");
  // npm hands its own settings down to scripts. Those of `install --global` or `pack --dry-run` must not apply here.
  const here = ["--prefix=.", "--global=false", "--location=project", "--dry-run=false", "--include=dev"];
  const flags = ["--no-save", "--ignore-scripts", "--no-audit", "--no-fund"];
  const { status, error } = spawnSync("npm", ["install", ...here, ...flags], { cwd: ROOT, stdio: ["ignore", 2, 2] });
  if (error) console.error(`error: could not run npm: ${error.message}`);
  if (status !== 0) process.exit(1);
}
