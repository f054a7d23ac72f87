// Installs the dependencies if any is missing or out of date, so that a fresh clone needs no step before `npm start`.
import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, mkdirSync, readFileSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

const ROOT = new URL("..", import.meta.url);

function readJson(path) {
  const file = new URL(path, ROOT);
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
}

/**
 * `npm install --global GIT_URL` prepares a temporary clone with another `npm install`, which inherits --global. That
 * one installs nothing in the clone, and puts a link to it where the package belongs. The package would be unpacked
 * through the link and deleted with the clone, so the directory is put back.
 */
function undoGlobalLink(name) {
  const { _PACOTE_NO_PREPARE_: preparingClone, npm_config_global_prefix: prefix } = process.env;
  if (!preparingClone || !prefix) return;
  const path = join(prefix, "lib", "node_modules", name);
  if (!existsSync(path) || !lstatSync(path).isSymbolicLink() || realpathSync(path) !== realpathSync(ROOT)) return;
  unlinkSync(path);
  mkdirSync(path, { recursive: true });
}

const { name: packageName, dependencies, devDependencies } = readJson("package.json");
undoGlobalLink(packageName);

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
